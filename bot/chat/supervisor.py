"""The supervisor starts a worker for each chat that has work."""

import asyncio
import logging
from time import monotonic
from typing import NoReturn

from sqlalchemy import select

from bot.chat.router import Router
from bot.chat.worker import ChatWorker
from bot.runtime.loop import Loop
from bot.runtime.prompt.read_ahead import ReadAhead
from bot.runtime.recovery import error_alerts
from bot.store.chat_key import PUBLIC_CHANNELS, ChatKey
from bot.store.database import Database, StoreUnavailable, pause_after
from bot.store.notifications import IDLE, INBOX, RUNS
from bot.store.tables import RUNNABLE, Chat, Incoming, Run

log = logging.getLogger(__name__)

RECOVERY_SECONDS = 60.0
"""The supervisor searches the database this often, so a lost notification is only a delay."""

_WITH_EVENTS = select(Incoming.channel, Incoming.external_id, Incoming.topic).filter_by(
    handled=False
)
_WITH_RUNS = select(Chat.channel, Chat.external_id, Chat.topic).where(
    Chat.id.in_(select(Run.chat_id).where(Run.state.in_(RUNNABLE)))
)


class Supervisor:
    def __init__(self, db: Database, router: Router, loop: Loop, read_ahead: ReadAhead) -> None:
        self._db, self._router, self._loop, self._read_ahead = db, router, loop, read_ahead
        self._workers: dict[ChatKey, ChatWorker] = {}
        self._driving: dict[int, asyncio.Task[None]] = {}
        """Each run's task is kept here, because a run can move from one chat to another."""
        self._admission = asyncio.Lock()

    async def serve(self) -> NoReturn:
        with self._db.hub.subscribe(INBOX, RUNS) as subscription:
            async with asyncio.TaskGroup() as self._tasks:
                recover_at = monotonic()
                while True:
                    for topic, key in await subscription.wait(recover_at - monotonic()):
                        if key:
                            self._wake(ChatKey.parse(key), topic)
                        else:
                            recover_at = monotonic()
                    if recover_at <= monotonic() and await self._recover():
                        recover_at = monotonic() + RECOVERY_SECONDS

    async def interrupt(self, chat: ChatKey) -> None:
        """Cancel the tasks of this chat's runs. The runs then resume from the database."""
        if worker := self._workers.get(chat):
            await worker.interrupt()

    async def _recover(self) -> bool:
        """Wake each chat that has unfinished rows. Start-up and crash recovery need no more."""
        try:
            async with self._db.read() as tx:
                for topic, query in (INBOX, _WITH_EVENTS.distinct()), (RUNS, _WITH_RUNS):
                    for row in await tx.execute(query):
                        self._wake(ChatKey(*row), topic)
        except StoreUnavailable as error:
            await pause_after(error)
            return False
        return True

    def _wake(self, chat: ChatKey, topic: str) -> None:
        if not self._db.assignment.holds(chat):
            return
        if chat not in self._workers:
            self._workers[chat] = ChatWorker(
                chat, self._db, self._router, self._drive, self._read_ahead
            )
            self._tasks.create_task(self._work(chat))
        self._workers[chat].wake(events=topic == INBOX, runs=topic == RUNS)

    async def _work(self, chat: ChatKey) -> None:
        try:
            if chat.channel in PUBLIC_CHANNELS:
                await self._admit()
            await self._workers[chat].work()
        except Exception as error:
            log.exception("The worker of chat %s failed. The next recovery starts another.", chat)
            await error_alerts.report(self._db, error)
        finally:
            del self._workers[chat]
            self._db.hub.publish(IDLE)

    async def _admit(self) -> None:
        """Let one worker start in each round of the database's writers.

        A crowd of customers then waits in the inbox. Otherwise all their runs would advance
        together, in memory, and an admin's tap would queue behind them. A run that waits for the
        model or the network is not writing, so it holds nobody up.
        """
        async with self._admission:
            await self._db.wait_for_writers()

    async def _take_steps(self, run_id: int, loaded: Run | None) -> None:
        try:
            await self._loop.drive(run_id, loaded)
        except Exception as error:
            log.exception("Run %s can be neither continued nor ended.", run_id)
            await error_alerts.report(self._db, error)
            await asyncio.sleep(RECOVERY_SECONDS)  # Its worker starts it again when this task ends.

    def _drive(self, run_id: int, loaded: Run | None) -> asyncio.Task[None]:
        def forget(task: asyncio.Task[None]) -> None:
            if self._driving.get(run_id) is task:
                del self._driving[run_id]

        if (task := self._driving.get(run_id)) is None or task.done():
            task = self._driving[run_id] = self._tasks.create_task(self._take_steps(run_id, loaded))
            task.add_done_callback(forget)
        return task
