"""Keeps one task driving each run that has work."""

import asyncio
from functools import partial

from sqlalchemy import select

from bot.chat import scheduling
from bot.runtime.loop import Loop
from bot.store.database import Database
from bot.store.tables import Incoming, Run, RunState

REST_SECONDS = 0.0005
"""For each run in the plan. A look reads them all, so in a crowd it is taken less often."""


class Scheduler:
    def __init__(self, db: Database, loop: Loop) -> None:
        self._db, self._loop = db, loop
        self._driving: dict[int, tuple[int, asyncio.Task[None]]] = {}
        """By run: its chat, and its task."""

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            await self._db.follow(partial(self._look, tasks), Run, Incoming)

    async def interrupt(self, chat_id: int) -> None:
        """Have this chat's runs let go of what they have read. They go on from their rows."""
        if tasks := [task for chat, task in self._driving.values() if chat == chat_id]:
            await asyncio.wait([*map(_cancelled, tasks)])

    async def _look(self, tasks: asyncio.TaskGroup) -> float | None:
        async with self._db.read() as tx:
            plan = await scheduling.plan(tx, self._db.assignment)
            if ended := self._driving.keys() - plan.ready.keys():
                well = select(Run.id).where(Run.id.in_(ended), Run.state != RunState.STOPPED)
                for run_id in (ended - set(await tx.scalars(well))) & self._driving.keys():
                    _cancelled(self._driving[run_id][1])
        for run_id in sorted(plan.ready.keys() - self._driving.keys()):
            task = tasks.create_task(self._loop.drive(run_id))
            task.add_done_callback(partial(self._finished, run_id))
            self._driving[run_id] = plan.ready[run_id], task
        if plan.start or plan.answers:
            async with self._db.write() as tx:
                await scheduling.carry_out(tx, await scheduling.plan(tx, self._db.assignment))
        await asyncio.sleep(plan.size * REST_SECONDS)
        return plan.wake_in

    def _finished(self, run_id: int, _task: object) -> None:
        del self._driving[run_id]
        # It may have become ready again just as its task was ending.
        self._db.changed.notify(Run.__tablename__)


def _cancelled(task: asyncio.Task[None]) -> asyncio.Task[None]:
    if not task.cancelling():  # A second time would cut short an effect that is ending.
        task.cancel()
    return task
