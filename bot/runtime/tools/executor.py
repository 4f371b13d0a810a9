"""Executes the calls that a policy chose, so that no effect happens twice."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import count, takewhile
from typing import Any

from sqlalchemy import select, update

from bot.locales import Text, quoted, t
from bot.runtime import lifecycle, timers
from bot.runtime.approvals import RETRY_TIMER, Approvals, cards
from bot.runtime.plugins.code import LimitExceeded, PluginFault, type_and_message
from bot.runtime.prompt import history
from bot.runtime.steps import CallStep
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Later, Refused, Report, Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store import people
from bot.store.database import StoreUnavailable, Tx, pause_after
from bot.store.tables import Approval, Run, RunState, Step, StepKind, StepState

log = logging.getLogger(__name__)

STOPPING_SECONDS = 5.0
"""A bot that is stopping waits this long for a plugin's tool that changes something."""
STORE_ATTEMPTS = 3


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
    if (run := await lifecycle.load(tx, run_id)) and is_sleeping(run):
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
                await people.tell_admins(tx, alert, staff=False)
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
            grace = STOPPING_SECONDS if tool.code else None
            await _uninterrupted(self._execute_effect(run, step), grace)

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
            failure = _failure(tool, error)
            if failure.state != StepState.REFUSED:  # The tool has not run, so nothing is unknown.
                failure = Outcome(StepState.ERROR, failure.result or "No request could be made.")
            await self._record_outcomes(run, {step: failure})

    async def _execute_effect(self, run: Run, step: Step) -> None:
        async with self.environment.db.write() as tx:
            if not (step_now := _if_unchanged(await tx.get_one(Run, run.id), step)):
                return
            step_now.state = StepState.STARTED
        await self._record_outcomes(run, {step: await self._attempt(run, step)})

    async def _attempt(self, run: Run, step: Step) -> Outcome:
        tool = self.registry.tool_of(step)
        assert tool
        for attempt in count(1):
            # A tool is retried through an outage, but not for ever if only its own statement fails.
            retries = tool.repeatable and (tool.code is None or attempt < STORE_ATTEMPTS)
            expected = Refused, *[Later] * tool.repeatable, *[StoreUnavailable] * retries
            started, call = time.monotonic(), partial(self._call, run, step, tool)
            try:
                # The runner keeps the time for the owner's tools.
                async with asyncio.timeout(None if tool.code else tool.timeout):
                    outcome = await self.environment.plugins.call(
                        tool.code, call, tool.timeout, expected
                    )
            except Exception as error:
                if isinstance(error, StoreUnavailable) and retries:
                    await pause_after(error)
                    await self.environment.db.write_with_retry(partial(_touch, step_id=step.id))
                    continue
                outcome = _failure(tool, error)
            break
        return self._with_follow_up(tool, replace(outcome, seconds=time.monotonic() - started))

    async def _call(self, run: Run, step: Step, tool: Tool[Any]) -> Outcome:
        arguments = tool.signature.parse(CallStep.of(step).arguments)
        value = await tool.run(self.environment.context(run, step), arguments)
        report = value if isinstance(value, Report) else None
        return Outcome(StepState.OK, tool.signature.dump(value), report=report)

    def _with_follow_up(self, tool: Tool[Any], outcome: Outcome) -> Outcome:
        """Find the workflow that a report names. If there is none, the call still stands."""
        if not (outcome.report and (then := outcome.report.then)):
            return outcome
        if tool.code and then not in self.registry.workflows:
            problem = tool.code.describe("ran, but the then= of its Report names no workflow")
            self.environment.plugins.breaker(tool.code).failed(PluginFault(problem))
            return replace(outcome, report=replace(outcome.report, then=None))
        builtin = tool.builtin or not self.registry.workflow(then, builtin=False)
        return replace(outcome, builtin_follow_up=builtin)

    async def _record_outcomes(self, run: Run, outcomes: dict[Step, Outcome]) -> None:
        by_id = {step.id: outcome for step, outcome in outcomes.items()}
        await self.environment.db.write_with_retry(partial(_record, run_id=run.id, outcomes=by_id))


def _if_unchanged(run: Run, seen: Step) -> Step | None:
    """Return the reloaded step, or None if the run was stopped or another process advanced it."""
    step = next(step for step in run.steps if step.id == seen.id)
    return step if run.state == RunState.READY and step.state == seen.state else None


def _failure(tool: Tool[Any], error: BaseException) -> Outcome:
    unfinished = StepState.ERROR if tool.read_only else StepState.UNKNOWN
    match error:
        case Refused():
            return Outcome(StepState.REFUSED, error.text)
        case Later() if tool.repeatable:
            return Outcome(StepState.STARTED, None, retry_at=error.retry_at)
        case TimeoutError():
            return Outcome(unfinished, str(error) or f"It timed out after {tool.timeout:g} s.")
        case LimitExceeded(blocked_others=False):
            return Outcome(unfinished, f"It timed out after {tool.timeout:g} s.")
        case LimitExceeded():
            return Outcome(unfinished, "It was stopped, because it blocked the bot.")
        case PluginFault(error=None):
            return Outcome(StepState.ERROR, "It is out of order.")
        case PluginFault(error=BaseException() as raised):
            timed_out = isinstance(raised, TimeoutError)
            return Outcome(unfinished if timed_out else StepState.ERROR, type_and_message(raised))
    log.warning("The tool %s raised %s; the trace has more.", tool.name, type(error).__name__)
    return Outcome(StepState.ERROR, type_and_message(error))


async def _touch(tx: Tx, step_id: int) -> None:
    """Make a write of the bot's own, which succeeds only once an outage is over."""
    await tx.execute(update(Step).filter_by(id=step_id).values(seconds=Step.seconds + 0.001))


async def _record(tx: Tx, run_id: int, outcomes: dict[int, Outcome]) -> None:
    if (run := await lifecycle.load(tx, run_id)) is None:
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
    await lifecycle.clear_status(tx, run)
    await timers.schedule(tx, RETRY_TIMER, run.id, retry_at)
    if run.parent_approval_id is None and not any(
        CallStep.of(call).postponed for call in open_calls(run)
    ):
        CallStep.update(step, postponed=True)
        approval = await tx.scalar(select(Approval).filter_by(step_id=step.id))
        approved = approval and t("approval.under_way", title=approval.card["title"])
        lifecycle.tell(tx, run, approved or t("run.postponed"))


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
        lifecycle.tell(tx, run, outcome.report.user)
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
        lifecycle.tell(tx, run, report.user)
    await cards.close(tx, approval, report.admins)
    if report.then:
        follow_up = Run(
            chat=run.chat, person=run.person, workflow=report.then, parent_approval_id=approval.id
        )
        follow_up.state, follow_up.input_text = RunState.READY, approval.step.key
        follow_up.builtin_workflow = builtin
        tx.add(follow_up)


async def _uninterrupted(work: Coroutine[Any, Any, None], seconds: float | None) -> None:
    """Let an effect finish and be recorded, for up to `seconds` after the bot is asked to stop."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(TimeoutError):
            await asyncio.wait_for(task, seconds)
        raise
