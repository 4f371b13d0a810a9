"""The loop reloads a run before each step, so starting a run and resuming one are the same."""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from sqlalchemy.orm import raiseload

from bot.llm.model import ModelCrashed
from bot.locales import Text, t
from bot.runtime import lifecycle, run_log
from bot.runtime.actions import Capped, Decision, Reply
from bot.runtime.agents.schema import Caps
from bot.runtime.policies.base import AttachmentReader
from bot.runtime.policies.select import PolicySelector
from bot.runtime.recovery import error_alerts, set_aside
from bot.runtime.recovery.crash_guard import CrashGuard, KeepsCrashing
from bot.runtime.recovery.failures import explain
from bot.runtime.steps import open_calls, own_steps
from bot.runtime.tools import effects
from bot.runtime.tools.executor import ToolExecutor
from bot.store.database import Database, StoreUnavailable, Tx, pause_after
from bot.store.tables import Run, RunState, StepKind

log = logging.getLogger(__name__)


class Loop:
    def __init__(
        self,
        db: Database,
        selector: PolicySelector,
        executor: ToolExecutor,
        read_attachments: AttachmentReader,
    ) -> None:
        self._db, self._selector = db, selector
        self._executor, self._read_attachments = executor, read_attachments
        self.crash_guard = CrashGuard(db)
        # After the model's process crashes, the affected runs retry one at a time. Only the run
        # that caused the crash then fails twice.
        self._after_crash = asyncio.Lock()

    async def drive(self, run_id: int, loaded: Run | None = None) -> None:
        """Take steps until the run ends or waits. If given, `loaded` is used for the first step."""
        while True:
            try:
                run, loaded = loaded or await self._load(run_id), None
                if not (run and _has_work(run) and self._db.assignment.holds(run.chat.key)):
                    return
                if run.pending_attachments:
                    async with self._watching(run):
                        await self._read_attachments(run)
                elif open_calls(run):
                    async with self._watching(run):
                        await self._executor.advance(run)
                elif not await self._decide(run):
                    return
            except StoreUnavailable as error:
                await pause_after(error)
            except KeepsCrashing as crash:
                change = partial(set_aside.set_aside, run_id=run_id, key=crash.key)
                await self._db.write_with_retry(change)
            except Exception as error:
                if not await self._record_failure(run_id, error):
                    return

    def _watching(self, run: Run) -> AbstractAsyncContextManager[None]:
        if set_aside.is_risky(run, self._selector.registry):
            return self.crash_guard.watching(set_aside.key_of(run))
        return nullcontext()

    async def _load(self, run_id: int) -> Run | None:
        async with self._db.read() as tx:
            return await lifecycle.load(tx, run_id)

    async def _decide(self, run: Run) -> bool:
        """Record the policy's next action. Return whether the run may have more to do."""
        policy = self._selector.of(run)
        if cap := _reached_cap(run, policy.caps):
            decision = Decision(cap)
        else:
            async with self._after_crash if run.crashes else nullcontext(), self._watching(run):
                decision = await policy.decide(run)
        await self._db.write_with_retry(lambda tx: run_log.record(tx, run, decision, policy.tools))
        return not isinstance(decision.action, Reply)

    async def _record_failure(self, run_id: int, error: Exception) -> bool:
        """End the run, or leave it for a retry. Return whether its steps can be read."""
        notice = await explain(self._db, error)
        try:
            await self._db.write_with_retry(lambda tx: self._fail(tx, run_id, error, notice))
        except Exception as unreadable:
            await give_up(self._db, run_id, unreadable)
            return False
        return True

    async def _fail(self, tx: Tx, run_id: int, error: Exception, notice: Text) -> None:
        if (run := await lifecycle.load(tx, run_id)) is None:
            return
        if isinstance(error, ModelCrashed):
            run.crashes += 1
            if run.crashes < 2:
                return
        if _has_work(run):
            tools = effects.tools_of(run, self._selector.agents, self._selector.registry)
            note = effects.note(run, tools, replies=True)
            await lifecycle.end(tx, run, RunState.FAILED, notice=notice, note=note)


async def give_up(db: Database, run_id: int, error: Exception) -> None:
    """End a run that cannot even be read or started, and tell its sender and the admins."""
    log.error("Run %s cannot go on, and is ended.", run_id, exc_info=error)
    await error_alerts.report(db, error)
    await db.write_with_retry(partial(_fail_without_steps, run_id=run_id))


async def _fail_without_steps(tx: Tx, run_id: int) -> None:
    if run := await tx.get(Run, run_id, options=[raiseload(Run.steps)]):
        run.state = RunState.FAILED
        lifecycle.tell(tx, run, t("run.failed"))


def _has_work(run: Run) -> bool:
    return run.state == (RunState.QUEUED if run.pending_attachments else RunState.READY)


def _reached_cap(run: Run, caps: Caps) -> Capped | None:
    if len({step.number for step in own_steps(run) if step.kind != StepKind.READ}) >= caps.steps:
        return Capped("steps", caps.steps)
    if caps.seconds and run.seconds >= caps.seconds:
        return Capped("seconds", caps.seconds)
    if run.tokens >= caps.tokens:
        return Capped("tokens", caps.tokens)
    return None
