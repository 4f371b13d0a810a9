"""/forget and the retention time, applied to the bot's own copies in `backups/`."""

import asyncio
import logging
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import select

from bot.chat.privacy import old_copies
from bot.runtime.agents.schema import AgentError
from bot.runtime.approvals import Approvals
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.registry import ToolRegistry
from bot.store import copies
from bot.store.database import AlreadyRunning, Database, Tx
from bot.store.migrate import BACKUPS
from bot.store.sqlite import locked
from bot.store.tables import Example

log = logging.getLogger(__name__)


class Unfinished(Exception):
    """A copy cannot be changed now, but a later try may succeed."""


class Backups:
    """Each method returns the copies that cannot be opened. Those are never deleted."""

    def __init__(self, home: Path, db: Database, registry: ToolRegistry) -> None:
        self._home, self._db, self._registry = home, db, registry
        self._turn = asyncio.Lock()

    async def forget(
        self, person_ids: Collection[int], remove_example: Callable[[Example], None]
    ) -> list[Path]:
        """Erase these people. `remove_example` edits the agents that are in use."""
        broken: set[Path] = set()

        def remove(examples: Sequence[Example]) -> None:
            texts = {each.text for each in examples}
            for folder in copies.set_aside(self._home):
                broken.update(old_copies.remove_examples(folder / "agents", texts))

        async def change(db: Database, tx: Tx) -> None:
            for person_id in person_ids:
                # The files go first: after a crash, only the rows say which examples are theirs.
                remove(examples := await old_copies.forget(tx, self._requests(db), person_id))
                for each in examples:
                    remove_example(each)

        async with self._db.read() as tx:
            theirs = select(Example).where(Example.accepted, Example.person_id.in_(person_ids))
            accepted = list(await tx.scalars(theirs))
        unopened = await self._edit(change, first=lambda: remove(accepted))
        return [*unopened, *sorted(broken)]

    async def expire(self, before: datetime) -> list[Path]:
        return await self._edit(lambda db, tx: old_copies.expire(tx, self._requests(db), before))

    def _requests(self, copy: Database) -> Approvals:
        return Approvals(
            ToolEnvironment(self._home, copy, rehearsal=True), self._registry, timedelta()
        )

    async def _edit(
        self, change: copies.Change, first: Callable[[], None] = lambda: None
    ) -> list[Path]:
        if not (copies.find(self._home, self._db) or copies.set_aside(self._home)):
            return []
        try:
            async with self._turn:
                with locked(self._home / BACKUPS):  # Several processes may share the folder.
                    copies.remove_leftovers(self._home)
                    first()
                    found = copies.find(self._home, self._db)
                    return [path for path in found if not await self._edited(path, change)]
        except AlreadyRunning:
            raise Unfinished("another process is erasing from them") from None
        except (OSError, AgentError) as error:
            raise Unfinished(str(error)) from error

    async def _edited(self, path: Path, change: copies.Change) -> bool:
        try:
            await copies.edit(path, self._home, change)
        except AgentError:
            raise
        except Exception as error:  # A damaged database can fail in any way.
            if copies.may_pass(error):
                raise Unfinished(f"{path}: {getattr(error, 'orig', error)}") from error
            cause = type(error).__name__
            log.error("Nothing can be erased from %s (%s). Delete that copy.", path, cause)
            return False
        return True
