"""The loop reloads a run before each step, so starting a run and resuming one are the same."""

import asyncio
import logging
from contextlib import nullcontext
from functools import partial

from bot.llm.model import ModelCrashed, ModelError, PromptTooLong, QueueFull
from bot.locales import Text, quoted, t
from bot.runtime import effects, run_log
from bot.runtime.actions import Capped, Decision, Reply
from bot.runtime.agents.schema import AgentError, Caps, NoSuchAgent
from bot.runtime.policies.base import AttachmentReader
from bot.runtime.policies.select import PolicySelector
from bot.runtime.policies.workflow import own_steps
from bot.runtime.prompt.context_window import DoesNotFit
from bot.runtime.tools.executor import ToolExecutor, open_calls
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
                    await self._read_attachments(run)
                elif open_calls(run):
                    await self._executor.advance(run)
                elif not await self._decide(run):
                    return
            except StoreUnavailable as error:
                await pause_after(error)
            except Exception as error:
                await self._record_failure(run_id, error)

    async def _load(self, run_id: int) -> Run | None:
        async with self._db.read() as tx:
            return await run_log.load(tx, run_id)

    async def _decide(self, run: Run) -> bool:
        """Record the policy's next action. Return whether the run may have more to do."""
        policy = self._selector.of(run)
        if cap := _reached_cap(run, policy.caps):
            decision = Decision(cap)
        else:
            async with self._after_crash if run.crashes else nullcontext():
                decision = await policy.decide(run)
        await self._db.write_with_retry(lambda tx: run_log.record(tx, run, decision, policy.tools))
        return not isinstance(decision.action, Reply)

    async def _record_failure(self, run_id: int, error: Exception) -> None:
        try:
            await self._db.write_with_retry(partial(self._fail, run_id=run_id, error=error))
        except Exception:  # A run whose steps cannot be read must not stop the whole bot.
            log.exception("Run %s cannot be ended in the usual way.", run_id)
            await self._db.write_with_retry(partial(_fail_without_steps, run_id=run_id))

    async def _fail(self, tx: Tx, run_id: int, error: Exception) -> None:
        if (run := await run_log.load(tx, run_id)) is None:
            return
        if isinstance(error, ModelCrashed):
            run.crashes += 1
            if run.crashes < 2:
                return
        if _has_work(run):
            tools = effects.tools_of(run, self._selector.agents, self._selector.registry)
            note = effects.note(run, tools, replies=True)
            await run_log.end(tx, run, RunState.FAILED, notice=explained(error), note=note)


async def _fail_without_steps(tx: Tx, run_id: int) -> None:
    if run := await tx.get(Run, run_id):
        run.state = RunState.FAILED
        run_log.tell(tx, run, t("run.failed"))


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


def explained(error: Exception) -> Text:
    """Return what the user is told of an error, and log what only the owner can fix."""
    match error:
        case DoesNotFit():
            return error.text
        case NoSuchAgent():
            return t("agent.missing", id=quoted(error.agent_id, 64))
        case AgentError():
            log.error("%s", error)
            return t("agent.broken", problem=str(error))
        case PromptTooLong():
            return t("context.too_long")
        case QueueFull():
            return t("limit.queue")
        case ModelError():
            log.error("%s", error)
            return t("run.crashed" if isinstance(error, ModelCrashed) else "run.model_down")
    log.error("Something went wrong.", exc_info=error)
    return t("run.failed")
