"""Tells the admins that an outage of the database has begun.

This alert skips the outbox, because the outbox is in the database. The admins'
chats are therefore kept in memory. `outage_alerts.py` reports the end in the usual way.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from bot.chat.alerts import outage_alerts
from bot.locales import localize
from bot.outages import Dependency, Failure
from bot.store import people
from bot.store.chat_key import ChatKey
from bot.store.database import Database
from bot.store.notifications import ADMINS, OUTAGES

Send = Callable[[ChatKey, str], Coroutine[Any, Any, None]]
"""This function sends a text to a chat, and retries until it succeeds or is cancelled."""

REFRESH_SECONDS = 60.0
"""The admins' chats are read again this often, and whenever the admins change."""
CHECK_SECONDS = 1.0


class DatabaseAlert:
    def __init__(self, db: Database, channel: str, send: Send) -> None:
        self._db, self._channel, self._send = db, channel, send
        self._languages: dict[ChatKey, str] = {}
        """Each chat that gets the admins' alerts maps to its language."""

    async def serve(self) -> None:
        """Serve until cancelled. Run this outside `run_for_shards`, which an outage can stop."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._db.run_on(ADMINS, self._read_chats))
            tasks.create_task(self._alert_once_per_outage())

    async def _read_chats(self) -> float:
        async with self._db.read() as tx:
            self._languages = await people.admin_chat_languages(tx)
        return REFRESH_SECONDS

    async def _alert_once_per_outage(self) -> NoReturn:
        await self._wait_for_end()  # An outage from before this start has been reported.
        while True:
            with self._db.hub.subscribe(OUTAGES) as changes:
                while (outage := self._outage()) is None:
                    await changes.wait()
            text = outage_alerts.describe("began", self._db.outages, outage)
            async with asyncio.TaskGroup() as tasks:
                # The processes cannot agree on anything now, so each alerts the chats that it held.
                sending = [
                    tasks.create_task(self._send(chat, localize(text, language)))
                    for chat, language in self._languages.items()
                    if chat.channel == self._channel and self._db.assignment.holds(chat)
                ]
                await self._wait_for_end()
                for task in sending:
                    task.cancel()

    async def _wait_for_end(self) -> None:
        while self._outage():  # noqa: ASYNC110
            await asyncio.sleep(CHECK_SECONDS)

    def _outage(self) -> Failure | None:
        """Return the database's outage, until its end has been reported."""
        outages = self._db.outages.open_outages()
        return next((each for each in outages if each.service == Dependency.DATABASE), None)
