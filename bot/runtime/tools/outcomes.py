"""Records how a call ended, and tells the user and the admins of an approved one."""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from bot.locales import Text, quoted, t
from bot.runtime import lifecycle, timers
from bot.runtime.approvals import RETRY_TIMER, cards
from bot.runtime.plugins.code import LimitExceeded, PluginFault, type_and_message
from bot.runtime.steps import OPEN_STATES, CallStep, open_calls
from bot.runtime.tools.definition import Later, Refused, Report, Tool
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Approval, Run, RunState, Step, StepState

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


def of_error(tool: Tool[Any], error: BaseException) -> Outcome:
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


async def record(tx: Tx, run_id: int, outcomes: dict[int, Outcome]) -> None:
    """Store the outcomes, which are given by step id."""
    if (run := await lifecycle.load(tx, run_id)) is None:
        return  # /forget erased the run while a tool was reading.
    run.seconds += max(outcome.seconds for outcome in outcomes.values())
    for step in run.steps:
        if (outcome := outcomes.get(step.id)) and step.state in OPEN_STATES:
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
    report = outcome.report
    if approval and not report:
        report = Report(
            t(f"outcome.{outcome.state}", title=title, why=detail),
            t(f"card_outcome.{outcome.state}", detail=detail),
        )
    if report and report.user and (approval or run.parent_approval_id):
        lifecycle.tell(tx, run, report.user)
    if report and approval:
        await cards.close(tx, approval, report.admins)
        if report.then:
            tx.add(_follow_up(run, approval, report.then, builtin=outcome.builtin_follow_up))
    if outcome.report and run.parent_approval_id:
        parent = await tx.get_one(Approval, run.parent_approval_id)
        await cards.close(tx, parent, outcome.report.admins)
    if outcome.state == StepState.UNKNOWN or (approval and outcome.state == StepState.ERROR):
        who = people.named(run.person)
        alert = t(f"alert.{outcome.state}", title=title, who=who, detail=detail, run=run.id)
        await people.tell_admins(tx, alert, data_subject=run.person_id)


def _follow_up(run: Run, approval: Approval, workflow: str, *, builtin: bool) -> Run:
    return Run(
        chat=run.chat,
        person=run.person,
        state=RunState.READY,
        workflow=workflow,
        builtin_workflow=builtin,
        input_text=approval.step.key,
        parent_approval_id=approval.id,
    )
