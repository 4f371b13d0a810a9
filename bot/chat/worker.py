"""One chat's worker handles its events in order, and starts its runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import raiseload
from sqlalchemy.orm.attributes import set_committed_value

from bot.chat import questions
from bot.chat.router import Router
from bot.chat.scheduling import GiveAnswer, OpenRun, StartTurn, Wait, next_move, to_drive
from bot.clock import now
from bot.runtime import lifecycle, loop
from bot.runtime.prompt.read_ahead import ReadAhead
from bot.runtime.steps import QuestionStep
from bot.store.base import Base
from bot.store.chat_key import ChatKey
from bot.store.database import Database, StoreUnavailable, changes_a_row, pause_after
from bot.store.people import CHAT_BY_KEY
from bot.store.tables import RUNNABLE, Chat, Run, RunState, Step, StepKind, StepState

Driver = Callable[[int, Run | None], asyncio.Task[None]]
"""A driver returns the task that takes a run's steps, and starts one if the run has none."""

_OPEN_IDS = select(Run.id).where(
    Run.chat_id == select(Chat.id).where(CHAT_BY_KEY).scalar_subquery(),
    Run.state.in_([*RUNNABLE, RunState.ASKING]),
)
_WAITING = (Step.run_id == Run.id) & (Step.kind == StepKind.ASK) & (Step.state == StepState.WAITING)
_RUNS = (
    select(Run, Step)
    .outerjoin(Step, _WAITING)
    .where(Run.id.in_(_OPEN_IDS.correlate(None)) | Run.id.in_(bindparam("driven", expanding=True)))
    .options(raiseload(Run.steps))
    .order_by(Run.id)
)
_runs = Base.metadata.tables[Run.__tablename__]
_START = (
    update(_runs)
    .where(_runs.c.id == bindparam("run_id"), _runs.c.state == RunState.QUEUED)
    .where(_runs.c.start_at == bindparam("seen_start_at"))
    .values(state=RunState.READY)
)


class ChatWorker:
    """A worker lives while its chat has work.

    Runs are separate tasks, so a command or a button never waits for the model. The worker keeps
    the chat's open runs in memory, and reads them again after each notification of a change.
    """

    def __init__(
        self, key: ChatKey, db: Database, router: Router, drive: Driver, read_ahead: ReadAhead
    ) -> None:
        self._key, self._db, self._router, self._drive = key, db, router, drive
        self._read_ahead = read_ahead
        self._reading: asyncio.Task[None] | None = None
        self._has_events = self._runs_changed = False
        self._woken = asyncio.Event()
        self._runs: list[OpenRun] = []
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def wake(self, *, events: bool = False, runs: bool = False) -> None:
        self._has_events |= events
        self._runs_changed |= runs
        self._woken.set()

    async def work(self) -> None:
        """Return once the chat has nothing left to do."""
        try:
            await self._work()
        finally:
            if self._reading:
                _cancelled(self._reading)

    async def _work(self) -> None:
        while True:
            self._woken.clear()
            try:
                if self._has_events:
                    self._has_events = False
                    if await self._router.handle_inbox(self._key):
                        self._has_events = True
                    self._runs_changed = True  # The events' own notifications may come too late.
                wait = await self._advance_runs()
            except StoreUnavailable as error:
                self.wake(events=True, runs=True)
                await pause_after(error)
                continue
            if self._has_events or self._runs_changed:
                continue
            if wait is None and not self._tasks:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._woken.wait()

    async def interrupt(self) -> None:
        """Cancel the tasks of the chat's runs. The runs then resume from the database."""
        if tasks := [*self._tasks.values(), *filter(None, [self._reading])]:
            await asyncio.wait([_cancelled(task) for task in tasks])

    async def _advance_runs(self) -> float | None:
        """Make at most one move. Return the seconds until a queued turn is complete."""
        for run_id in [run_id for run_id, task in self._tasks.items() if task.done()]:
            del self._tasks[run_id]
            self._runs_changed = True
        if self._runs_changed:
            self._runs_changed = False
            await self._read_runs()
        if self._runs_changed:
            return None  # What was read is already out of date.
        moment = now()
        for run in to_drive(self._runs, moment):
            if not (run.pending_attachments and self._has_events):  # More files may be coming.
                self._ensure_task(run.id)
        match next_move(self._runs, moment):
            case Wait(turn, seconds):
                self._start_reading(turn, seconds)
                return seconds
            case GiveAnswer(turn, asking):
                async with self._giving_up_on_error(turn):
                    await self._give_answer(turn.id, asking.id)
            case StartTurn(turn) if not self._has_events:  # A new event may continue this turn.
                async with self._giving_up_on_error(turn):
                    await self._start(turn)
                return 0 if self._has_queued_turns() else None
        return None

    def _start_reading(self, turn: Run, seconds: float) -> None:
        """Read a turn ahead during its debounce, unless a file or another run may change it."""
        is_known = len(self._runs) == 1 and not (turn.pending_attachments or turn.attachment)
        is_reading = self._reading and not self._reading.done()
        if is_known and not is_reading and self._read_ahead.is_possible():
            set_committed_value(turn, "steps", [])
            self._reading = asyncio.create_task(self._read_ahead.read(turn, seconds))

    @asynccontextmanager
    async def _giving_up_on_error(self, run: Run) -> AsyncIterator[None]:
        """End the run if the block raises, so that the run does not block the chat for ever."""
        try:
            yield
        except StoreUnavailable:
            raise
        except Exception as error:
            self._runs_changed = True
            await loop.give_up(self._db, run.id, error)

    async def _read_runs(self) -> None:
        """Read the open runs, and cancel the tasks of runs that were stopped or erased."""
        async with self._db.read() as tx:
            keys = {**self._key._asdict(), "driven": list(self._tasks)}
            rows = (await tx.execute(_RUNS, keys)).all()
        found = []
        for run, step in rows:
            async with self._giving_up_on_error(run):
                found.append(OpenRun(run, QuestionStep.of(step) if step else None))
        ended = RunState.STOPPED, RunState.UNDONE
        active = {each.run.id for each in found if each.run.state not in ended}
        for run_id in self._tasks.keys() - active:
            _cancelled(self._tasks[run_id])
        self._runs = [each for each in found if each.run.chat.key == self._key]

    def _has_queued_turns(self) -> bool:
        return any(each.run.state == RunState.QUEUED for each in self._runs)

    async def _give_answer(self, turn_id: int, asking_id: int) -> None:
        self._runs_changed = True
        async with self._db.write() as tx:
            turn, asking = await lifecycle.load(tx, turn_id), await lifecycle.load(tx, asking_id)
            queued = turn and turn.state == RunState.QUEUED
            if turn and queued and asking and asking.state == RunState.ASKING:
                await questions.give_answer(tx, turn, asking)

    async def _start(self, turn: Run) -> None:
        async with self._db.write() as tx:
            started = await changes_a_row(tx, _START, run_id=turn.id, seen_start_at=turn.start_at)
            is_asked = any(each.question for each in self._runs)
            if started and (is_asked or questions.may_be_afterthought(turn)):
                self._runs_changed = True
                await questions.take_unasked(tx, turn.id)
        if started and not self._runs_changed:
            turn.state = RunState.READY
            set_committed_value(turn, "steps", [])
            self._ensure_task(turn.id, turn)
        else:
            self._runs_changed = True

    def _ensure_task(self, run_id: int, loaded: Run | None = None) -> None:
        if run_id not in self._tasks:
            self._tasks[run_id] = self._drive(run_id, loaded)
            self._tasks[run_id].add_done_callback(lambda _: self.wake())


def _cancelled(task: asyncio.Task[None]) -> asyncio.Task[None]:
    if not task.cancelling():  # A second cancellation would cut short an effect that is ending.
        task.cancel()
    return task
