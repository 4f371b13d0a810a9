"""Applies /forget and the retention time to the bot's own database copies in `backups/`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import ExitStack, asynccontextmanager
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import select

from bot.chat.privacy import old_copies
from bot.retry import Backoff
from bot.runtime.agents.schema import AgentError
from bot.runtime.approvals import Approvals, pending
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.registry import ToolRegistry
from bot.store.backups import copies
from bot.store.backups.copies import Copy
from bot.store.database import AlreadyRunning, Database, Tx
from bot.store.migrate import BACKUPS
from bot.store.sqlite import locked
from bot.store.tables import Conversation, Example

log = logging.getLogger(__name__)


class BackupsUnavailable(Exception):
    """A copy cannot be changed now, but a later try may succeed."""


class Backups:
    """This class erases data from the copies.

    Each public method returns the paths of the copies that it could not open. Those copies are
    never deleted.
    """

    def __init__(self, home: Path, db: Database, registry: ToolRegistry) -> None:
        self._home, self._db, self._registry = home, db, registry
        self._lock = asyncio.Lock()

    async def forget(
        self, person_ids: Collection[int], remove_example: Callable[[Example], None]
    ) -> list[Path]:
        """Erase these people. `remove_example` removes an example from the live agents' files."""
        broken: set[Path] = set()

        def remove(examples: Sequence[Example]) -> None:
            texts = {each.text for each in examples}
            for folder in copies.set_aside(self._home):
                broken.update(old_copies.remove_examples(folder / "agents", texts))

        async def change(copy: Copy, tx: Tx) -> None:
            for person_id in person_ids:
                # Only the rows say whose the examples are, so edit the files before the commit.
                examples = await old_copies.forget(tx, self._approvals_for(copy), person_id)
                remove(examples)
                if old_copies.remove_examples(copy.files / "agents", {x.text for x in examples}):
                    broken.add(copy.path)
                for each in examples:
                    remove_example(each)

        async with self._db.read() as tx:
            theirs = select(Example).where(Example.accepted, Example.person_id.in_(person_ids))
            accepted = list(await tx.scalars(theirs))
        unopened = await self._edit_all(change, first=lambda: remove(accepted))
        return [*unopened, *sorted(broken)]

    async def delete(self, conversations: Collection[Conversation]) -> list[Path]:
        async def change(copy: Copy, tx: Tx) -> None:
            for each in conversations:
                await old_copies.delete_conversation(tx, self._approvals_for(copy), each)

        return await self._edit_all(change)

    async def expire(self, before: datetime) -> list[Path]:
        async with self._db.read() as tx:
            waiting = {each.step.key for each in await pending(tx)}
        return await self._edit_all(
            lambda copy, tx: old_copies.expire(tx, self._approvals_for(copy), before, waiting)
        )

    def _approvals_for(self, copy: Copy) -> Approvals:
        return Approvals(
            ToolEnvironment(self._home, copy.db, rehearsal=True), self._registry, timedelta()
        )

    async def _edit_all(
        self, change: copies.Change, first: Callable[[], None] = lambda: None
    ) -> list[Path]:
        """Call `first`, then apply `change` to every copy. Return those that cannot be opened."""
        if not (self._home / BACKUPS).is_dir():
            return []
        try:
            async with self._folder_lock():
                copies.remove_leftovers(self._home)
                first()
                found = copies.find(self._home, self._db)
                return [path for path in found if not await self._edit_one(path, change)]
        except (OSError, AgentError) as error:
            raise BackupsUnavailable(str(error)) from error

    @asynccontextmanager
    async def _folder_lock(self) -> AsyncIterator[None]:
        """Wait for a daily backup that is being written, and for other processes' erasures."""
        backoff = Backoff()
        async with self._lock:
            with ExitStack() as stack:
                while True:
                    try:
                        stack.enter_context(locked(self._home / BACKUPS))
                        break
                    except AlreadyRunning as error:
                        await asyncio.sleep(backoff.after(error))
                yield

    async def _edit_one(self, path: Path, change: copies.Change) -> bool:
        """Apply `change` to one copy. Return False if the copy cannot be opened."""
        try:
            await copies.edit(path, self._home, change)
        except AgentError:
            raise
        except Exception as error:  # A damaged database can fail in any way.
            if copies.is_transient(error):
                raise BackupsUnavailable(f"{path}: {getattr(error, 'orig', error)}") from error
            cause = type(error).__name__
            log.error("Nothing can be erased from %s (%s). Delete that copy.", path, cause)
            return False
        return True
