"""Removes what deleted rows leave in the model's cache, the backups and the database's files.

This module also deletes the data that is older than the retention time.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NoReturn

from sqlalchemy import delete, select

from bot.chat.privacy.backups import Backups, BackupsUnavailable
from bot.chat.privacy.one_conversation import progress_tag
from bot.chat.privacy.plugin_data import PluginData
from bot.chat.privacy.purge import purge
from bot.chat.supervisor import Supervisor
from bot.clock import now
from bot.locales import joined, t
from bot.retry import delay
from bot.runtime.agents import edits
from bot.runtime.agents.schema import AgentError
from bot.runtime.policies.select import PolicySelector
from bot.runtime.prompt.warmup import Warmup
from bot.store import outbox, people
from bot.store.chat_key import ChatKey
from bot.store.database import StoreUnavailable, Tx
from bot.store.notifications import ERASURES
from bot.store.tables import Chat, Conversation, Erasure, Example, Person
from bot.store.user_data import ErasureScope

log = logging.getLogger(__name__)

LONGEST_RETRY_SECONDS = 300.0
BATCH = 10_000
RETENTION_INTERVAL = timedelta(hours=6)
PAUSE_FACTOR = 5
"""Writers wait during a VACUUM. Afterwards the worker pauses this many times as long."""


@dataclass(frozen=True)
class Retention:
    days: float | None
    """People's data is erased after this long. None means never."""


class ErasureWorker:
    def __init__(
        self, selector: PolicySelector, supervisor: Supervisor, warmup: Warmup, home: Path
    ) -> None:
        self._backups = Backups(home, selector.db, selector.registry)
        self._selector, self._supervisor, self._warmup = selector, supervisor, warmup
        self._db, self._model = selector.db, selector.window.model
        self._caches_cleared: set[int] = set()
        """The KV caches of these erasures are already deleted, so a retry interrupts no chat."""
        self._backups_erased: dict[int, list[Path]] = {}
        """These erasures are done in the backups. Each maps to the copies that did not open."""
        self._failures = 0

    async def serve(self) -> None:
        await self._db.run_on(ERASURES, self._process_erasures)

    async def expire(self, days: float) -> NoReturn:
        """Keep deleting what is older than the owner's retention time."""
        plugin_data = PluginData(self._selector.registry.tables, self._selector.plugins)
        while True:
            before = now() - timedelta(days=days)
            await self._db.write_with_retry(partial(plugin_data.expire, before=before))
            await self._db.write_with_retry(partial(purge, scope=ErasureScope(before=before)))
            try:
                await self._backups.expire(before)
            except BackupsUnavailable as error:
                log.error("Old messages are still in the backups (%s).", error)
            await asyncio.sleep(RETENTION_INTERVAL.total_seconds())

    async def _process_erasures(self) -> float | None:
        """Finish a batch of erasures. Return the seconds until the next try, if one is needed."""
        async with self._db.read() as tx:
            rows = await tx.execute(select(Erasure, Chat).join(Chat))
            ours = {each: chat.key for each, chat in rows if self._db.assignment.holds(chat.key)}
        erasures = list(ours)[:BATCH]
        await self._clear_caches({x: ours[x] for x in erasures if x.id not in self._caches_cleared})
        backups_done = await self._erase_from_backups(
            [x for x in erasures if x.id not in self._backups_erased]
        )
        # Accepted examples keep their rows until the examples are removed from the backups.
        person_ids = {each.person_id for each in erasures if each.person_id}
        stuck = {x for x in person_ids if not (backups_done and await self._remove_examples(x))}
        ready = [
            each
            for each in erasures
            if each.person_id not in stuck and (backups_done or not each.conversation_id)
        ]
        if (ready and not await self._finish(ready)) or not backups_done:
            self._failures += 1
            return delay(self._failures, LONGEST_RETRY_SECONDS)
        if ready and len(ours) > BATCH:
            return 0
        return LONGEST_RETRY_SECONDS if stuck else None

    async def _finish(self, erasures: list[Erasure]) -> bool:
        """Clear the database's files, and tell the people. Return False if a retry is needed."""
        started = time.monotonic()
        try:
            await self._db.vacuum()
        except StoreUnavailable as error:
            log.error("Erased text is still in the database's files (%s).", error.orig)
            return False
        unopened = {each.id: self._backups_erased.get(each.id, []) for each in erasures}
        await self._db.write_with_retry(
            partial(_mark_finished, erasures=erasures, unopened=unopened)
        )
        for each in erasures:
            self._backups_erased.pop(each.id, None)
            self._caches_cleared.discard(each.id)
        self._failures = 0
        await asyncio.sleep((time.monotonic() - started) * PAUSE_FACTOR)
        return True

    async def _erase_from_backups(self, erasures: list[Erasure]) -> bool:
        """Erase people and deleted conversations there. Return False if a retry is needed."""
        try:
            if person_ids := {each.person_id for each in erasures if each.person_id}:
                unopened = await self._backups.forget(person_ids, self._remove_example)
                self._backups_erased |= {each.id: unopened for each in erasures if each.person_id}
            if ids := {each.id: each.conversation_id for each in erasures if each.conversation_id}:
                async with self._db.read() as tx:
                    query = select(Conversation).where(Conversation.id.in_(ids.values()))
                    deleted = list(await tx.scalars(query))
                self._backups_erased |= dict.fromkeys(ids, await self._backups.delete(deleted))
        except BackupsUnavailable as error:
            log.error("Erased text is still in the backups (%s).", error)
            return False
        return True

    def _remove_example(self, example: Example) -> None:
        edits.remove_example(self._selector.agents, example.agent, example.text)
        self._selector.classifier.forget(example.text)

    async def _remove_examples(self, person_id: int) -> bool:
        """Delete a person's accepted examples, with their vectors. Return False on failure."""
        try:
            async with self._db.write() as tx:
                theirs = select(Example).filter_by(person_id=person_id, accepted=True)
                for each in list(await tx.scalars(theirs)):
                    self._remove_example(each)
                    await tx.delete(each)
        except (AgentError, OSError) as error:
            log.error("An example of person %s cannot be erased yet: %s", person_id, error)
            return False
        return True

    async def _clear_caches(self, erasures: Mapping[Erasure, ChatKey]) -> None:
        if not erasures:
            return
        # Work that began before the rows were deleted would write the KV cache again.
        await self._warmup.interrupt()
        for chat_id, key in {each.chat_id: key for each, key in erasures.items()}.items():
            await self._supervisor.interrupt(key)
            await self._model.forget(str(chat_id))
        self._caches_cleared |= {each.id for each in erasures}


async def _mark_finished(
    tx: Tx, erasures: list[Erasure], unopened: Mapping[int, list[Path]]
) -> None:
    """Delete finished erasures, and tell each person whose last one has finished."""
    await tx.execute(delete(Erasure).where(Erasure.id.in_([each.id for each in erasures])))
    for person_id, paths in {x.person_id: unopened[x.id] for x in erasures if x.person_id}.items():
        if not await tx.scalar(select(Erasure.id).filter_by(person_id=person_id).limit(1)):
            chat = await people.private_chat(tx, await tx.get_one(Person, person_id))
            lines = [t("forget.done"), t("forget.remains"), t("forget.unopened") if paths else None]
            outbox.send(tx, chat, joined(lines, "\n\n"))
    for each in erasures:
        if each.conversation_id:
            lines = [t("chats.deleted"), t("forget.unopened") if unopened[each.id] else None]
            await outbox.edit_tagged(tx, progress_tag(each.conversation_id), joined(lines, "\n\n"))
    if files := sorted({str(path) for paths in unopened.values() for path in paths}):
        await people.tell_admins(tx, t("forget.delete_copies", files="\n".join(files)), staff=False)
