"""Executes the calls that a policy chose, so that no effect happens twice."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy import select

from bot.locales import Text, quoted, t
from bot.runtime import cards, run_log, timers
from bot.runtime.approvals import RETRY_TIMER, Approvals
from bot.runtime.prompt import history
from bot.runtime.steps import CallStep
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Later, Refused, Report, Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store import people
from bot.store.database import StoreUnavailable, Tx, pause_after
from bot.store.tables import Approval, Run, RunState, Step, StepKind, StepState

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    state: StepState
    result: Any
    seconds: float = 0.0
    report: Report | None = None
    builtin_follow_up: bool = False
    """The report's `then` means the built-in workflow of that name."""
    retry_at: datetime | None = None


def open_calls(run: Run) -> list[Step]:
    calls = (step for step in run.steps if step.kind == StepKind.CALL)
    return [step for step in calls if step.state in history.UNFINISHED]


def is_sleeping(run: Run) -> bool:
    """Return whether the run waits for the next try of a tool that raised `Later`."""
    started = any(step.state == StepState.STARTED for step in run.steps)
    return run.state == RunState.SUSPENDED and started


async def retry(tx: Tx, run_id: int) -> None:
    """Wake a sleeping run. This handles `RETRY_TIMER`."""
    if (run := await run_log.load(tx, run_id)) and is_sleeping(run):
        run.state = RunState.READY


async def abandon(tx: Tx, run: Run) -> Text | None:
    """Give up on a sleeping run's call.

    If the call was approved, tell the admins to check it, and return a notice for the user.
    """
    await timers.cancel(tx, RETRY_TIMER, run.id)
    notice = None
    for step in open_calls(run):
        if step.state == StepState.STARTED:
            step.state, step.result = StepState.UNKNOWN, "The user stopped it before it had ended."
            if approval := await tx.scalar(select(Approval).filter_by(step_id=step.id)):
                # The alert names no person, so /forget does not delete it.
                alert = t("alert.abandoned", id=approval.id, tool=CallStep.of(step).name)
                await cards.close(tx, approval, alert)
                await people.tell_admins(tx, alert)
                notice = t("stop.abandoned", title=approval.card["title"])
    return notice


@dataclass(frozen=True)
class ToolExecutor:
    environment: ToolEnvironment
    registry: ToolRegistry
    approvals: Approvals

    async def advance(self, run: Run) -> None:
        """Execute the run's next open call. Consecutive read-only calls run concurrently."""
        steps = open_calls(run)
        step = steps[0]
        tool = self.registry.tool_of(step)
        if step.state == StepState.STARTED and not (tool and tool.repeatable):
            await self._record_outcomes(
                run, {step: Outcome(StepState.UNKNOWN, "A restart interrupted it.")}
            )
        elif tool is None:
            await self._record_outcomes(
                run, {step: Outcome(StepState.ERROR, "The tool no longer exists.")}
            )
        elif tool.needs_approval and step.state == StepState.TODO:
            await self._request_approval(run, step, tool)
        elif reads := list(takewhile(self._only_reads, steps)):
            outcomes = await asyncio.gather(*(self._attempt(run, read) for read in reads))
            await self._record_outcomes(run, dict(zip(reads, outcomes, strict=True)))
        else:
            await _uninterrupted(self._execute_effect(run, step))

    def _only_reads(self, step: Step) -> bool:
        tool = self.registry.tool_of(step)
        return tool is not None and tool.read_only and not tool.needs_approval

    async def _request_approval(self, run: Run, step: Step, tool: Tool[Any]) -> None:
        try:
            async with self.environment.db.write() as tx:
                fresh = await tx.get_one(Run, run.id)
                if step_now := _if_unchanged(fresh, step):
                    await self.approvals.request_approval(tx, fresh, step_now, tool)
        except StoreUnavailable:
            raise
        except Exception as error:
            await self._record_outcomes(run, {step: _failure(tool, error, 0.0)})

    async def _execute_effect(self, run: Run, step: Step) -> None:
        async with self.environment.db.write() as tx:
            if not (step_now := _if_unchanged(await tx.get_one(Run, run.id), step)):
                return
            step_now.state = StepState.STARTED
        await self._record_outcomes(run, {step: await self._attempt(run, step)})

    async def _attempt(self, run: Run, step: Step) -> Outcome:
        tool = self.registry.tool_of(step)
        assert tool
        started = time.monotonic()
        try:
            async with asyncio.timeout(tool.timeout):
                arguments = tool.signature.parse(CallStep.of(step).arguments)
                value = await tool.run(self.environment.context(run, step), arguments)
            report = value if isinstance(value, Report) else None
            seconds = time.monotonic() - started
            owners = report and self.registry.workflow(report.then or "", builtin=False)
            builtin = tool.builtin or not owners
            return Outcome(StepState.OK, tool.signature.dump(value), seconds, report, builtin)
        except TimeoutError as error:
            state = StepState.ERROR if tool.read_only else StepState.UNKNOWN
            why = str(error) or f"It timed out after {tool.timeout:g} s."
            return Outcome(state, why, time.monotonic() - started)
        except Exception as error:
            if isinstance(error, Later) and tool.repeatable:
                return Outcome(StepState.STARTED, None, retry_at=error.retry_at)
            if isinstance(error, StoreUnavailable) and tool.repeatable:
                await pause_after(error)
                return await self._attempt(run, step)
            return _failure(tool, error, time.monotonic() - started)

    async def _record_outcomes(self, run: Run, outcomes: dict[Step, Outcome]) -> None:
        by_id = {step.id: outcome for step, outcome in outcomes.items()}
        await self.environment.db.write_with_retry(partial(_record, run_id=run.id, outcomes=by_id))


def _if_unchanged(run: Run, seen: Step) -> Step | None:
    """Return the reloaded step, or None if the run was stopped or another process advanced it."""
    step = next(step for step in run.steps if step.id == seen.id)
    return step if run.state == RunState.READY and step.state == seen.state else None


def _failure(tool: Tool[Any], error: Exception, seconds: float) -> Outcome:
    if isinstance(error, Refused):
        return Outcome(StepState.REFUSED, error.text, seconds)
    log.warning("The tool %s raised %s; the trace has more.", tool.name, type(error).__name__)
    return Outcome(StepState.ERROR, f"{type(error).__name__}: {error}", seconds)


async def _record(tx: Tx, run_id: int, outcomes: dict[int, Outcome]) -> None:
    if (run := await run_log.load(tx, run_id)) is None:
        return  # /forget erased the run while a tool was reading.
    run.seconds += max(outcome.seconds for outcome in outcomes.values())
    for step in run.steps:
        if (outcome := outcomes.get(step.id)) and step.state in history.UNFINISHED:
            step.state, step.result = outcome.state, outcome.result
            step.seconds += outcome.seconds
            if outcome.retry_at is None:
                await _report(tx, run, step, outcome)
            elif run.state != RunState.STOPPED:
                await _postpone(tx, run, step, outcome.retry_at)


async def _postpone(tx: Tx, run: Run, step: Step, retry_at: datetime) -> None:
    """Suspend the run until its call's next try. The user hears of the wait once."""
    run.state = RunState.SUSPENDED
    await run_log.clear_status(tx, run)
    await timers.schedule(tx, RETRY_TIMER, run.id, retry_at)
    if run.parent_approval_id is None and not any(
        CallStep.of(call).postponed for call in open_calls(run)
    ):
        CallStep.update(step, postponed=True)
        approval = await tx.scalar(select(Approval).filter_by(step_id=step.id))
        approved = approval and t("approval.under_way", title=approval.card["title"])
        run_log.tell(tx, run, approved or t("run.postponed"))


async def _report(tx: Tx, run: Run, step: Step, outcome: Outcome) -> None:
    """Tell both sides how an approved call ended, and alert the admins to an unknown outcome."""
    approval = await tx.scalar(select(Approval).filter_by(step_id=step.id))
    title: Text = approval.card["title"] if approval else CallStep.of(step).name
    detail = outcome.result if outcome.state == StepState.REFUSED else quoted(str(outcome.result))
    if approval:
        report = outcome.report or Report(
            t(f"outcome.{outcome.state}", title=title, why=detail),
            t(f"card_outcome.{outcome.state}", detail=detail),
        )
        await _deliver_report(tx, run, report, approval, builtin=outcome.builtin_follow_up)
    if (
        outcome.report
        and outcome.report.user
        and run.parent_approval_id is not None
        and not approval
    ):
        run_log.tell(tx, run, outcome.report.user)
    if outcome.report and run.parent_approval_id:
        await cards.close(
            tx, await tx.get_one(Approval, run.parent_approval_id), outcome.report.admins
        )
    if outcome.state == StepState.UNKNOWN or (approval and outcome.state == StepState.ERROR):
        who = people.named(run.person)
        alert = t(f"alert.{outcome.state}", title=title, who=who, detail=detail, run=run.id)
        await people.tell_admins(tx, alert, data_subject=run.person_id)


async def _deliver_report(
    tx: Tx, run: Run, report: Report, approval: Approval, *, builtin: bool
) -> None:
    if report.user:
        run_log.tell(tx, run, report.user)
    await cards.close(tx, approval, report.admins)
    if report.then:
        follow_up = Run(
            chat=run.chat, person=run.person, workflow=report.then, parent_approval_id=approval.id
        )
        follow_up.state, follow_up.input_text = RunState.READY, approval.step.key
        follow_up.builtin_workflow = builtin
        tx.add(follow_up)


async def _uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Let an effect finish and be recorded, even if the bot is asked to stop meanwhile."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
