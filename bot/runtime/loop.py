"""The loop. It keeps nothing between steps, so starting a run and resuming one are the same."""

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
from bot.store.tables import Run, RunState

log = logging.getLogger(__name__)


class Loop:
    def __init__(
        self,
        db: Database,
        selector: PolicySelector,
        executor: ToolExecutor,
        read_attachments: AttachmentReader,
    ) -> None:
        self._db, self._selector, self._executor, self._read_attachments = (
            db,
            selector,
            executor,
            read_attachments,
        )
        # Runs that a crash of the worker caught try again singly, so that only its cause is
        # caught twice.
        self._suspects = asyncio.Lock()

    async def drive(self, run_id: int) -> None:
        """Take steps until the run ends, or waits for a person."""
        while True:
            try:
                async with self._db.read() as tx:
                    run = await tx.get(Run, run_id)
                if not (run and _has_work(run) and self._db.assignment.holds(run.chat.address)):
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
                await self._db.write_with_retry(
                    partial(_fail, selector=self._selector, run_id=run_id, error=error)
                )

    async def _decide(self, run: Run) -> bool:
        """Returns whether the run may have more to do."""
        policy = self._selector.of(run)
        if cap := _reached(run, policy.caps):
            decision = Decision(cap)
        else:
            async with self._suspects if run.crashes else nullcontext():
                decision = await policy.decide(run)
        await self._db.write_with_retry(lambda tx: run_log.record(tx, run, decision, policy.tools))
        return not isinstance(decision.action, Reply)


def _has_work(run: Run) -> bool:
    return run.state == (RunState.QUEUED if run.pending_attachments else RunState.READY)


def _reached(run: Run, caps: Caps) -> Capped | None:
    if len({step.number for step in own_steps(run) if step.kind != "read"}) >= caps.steps:
        return Capped("steps", caps.steps)
    if caps.seconds and run.seconds >= caps.seconds:
        return Capped("seconds", caps.seconds)
    if run.tokens >= caps.tokens:
        return Capped("tokens", caps.tokens)
    return None


async def _fail(tx: Tx, selector: PolicySelector, run_id: int, error: Exception) -> None:
    if (run := await tx.get(Run, run_id)) is None:
        return
    if isinstance(error, ModelCrashed):
        run.crashes += 1
        if run.crashes < 2:
            return
    if _has_work(run):
        note = effects.note(
            run, effects.tools_of(run, selector.agents, selector.registry), replies=True
        )
        await run_log.end(tx, run, RunState.FAILED, notice=explained(error), note=note)


def explained(error: Exception) -> Text:
    """What the user is told. What only the owner can mend goes to the log."""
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
