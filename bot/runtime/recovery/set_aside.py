"""Says which work could kill the process, and sets aside the work that keeps doing so."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlalchemy import select

from bot.clock import now
from bot.locales import Text, joined, t
from bot.runtime import lifecycle, timers
from bot.runtime.approvals import RETRY_TIMER
from bot.runtime.plugins.code import PluginFault
from bot.runtime.plugins.runner import PluginRunner
from bot.runtime.recovery import crash_guard
from bot.runtime.recovery.crash_guard import CrashGuard, KeepsCrashing
from bot.runtime.steps import CallStep, awaits_retry, open_calls
from bot.runtime.tools.definition import Refused
from bot.runtime.tools.registry import ToolRegistry
from bot.runtime.workflows.definition import Workflow
from bot.store import outbox, people
from bot.store.database import Database, Tx, retrying
from bot.store.outbox import Button
from bot.store.tables import RUNNABLE, Person, RiskyWork, Run, RunState, StepState, Timer

log = logging.getLogger(__name__)

FIRST_RETRY, LATER_RETRIES = timedelta(minutes=1), timedelta(days=1)
"""An approved call is never given up. Its first retry is soon, in case it was not the cause."""


@dataclass(frozen=True)
class SetAside:
    text: Text
    is_retried: bool
    """If true, the work must still be done, and the bot keeps trying it by itself."""


def key_of(run: Run) -> str:
    """Name the run's next piece of work: its files, an open call, or a decision."""
    if run.pending_attachments:
        return f"run:{run.id}:files"
    if calls := open_calls(run):
        return f"run:{run.id}:call:{calls[0].id}"
    return f"run:{run.id}:after:{len(run.steps)}"


def is_risky(run: Run, registry: ToolRegistry) -> bool:
    """Return whether the run's next piece of work reads a file or runs a plugin's code."""
    if run.pending_attachments:
        return True
    if not (calls := open_calls(run)):
        return bool(run.workflow) and not run.builtin_workflow
    first = registry.tool_of(calls[0])
    if calls[0].state == StepState.STARTED and not (first and first.repeatable):
        return False  # The call is reported as unknown, and does not run again.
    if run.attachment or (lifecycle.is_prompt(run) and has_decision_hooks(registry)):
        return True
    return not all(CallStep.of(step).builtin for step in calls)


def has_decision_hooks(registry: ToolRegistry) -> bool:
    """Return whether deciding a request may run a plugin's code."""
    tools = registry.tools.values()
    return any(not tool.builtin and (tool.decision_hook or tool.amend_hook) for tool in tools)


async def try_availability_checks(
    db: Database, guard: CrashGuard, registry: ToolRegistry, plugins: PluginRunner
) -> None:
    """At start-up, call each plugin's `available` function, and disable one that keeps crashing.

    The menus and most messages call these functions, so such a crash would recur at every start.
    """

    async def check(workflow: Workflow) -> None:
        async with db.read() as tx:
            await workflow.is_open(tx, plugins)

    version = plugins.changed_at.timestamp()  # A changed plugin gets a new chance.
    for workflow in registry.workflows.values():
        if code := workflow.available_code:
            try:
                async with guard.watching(f"available:{workflow.name}:{version}"):
                    await retrying(partial(check, workflow))
            except KeepsCrashing:
                cause = code.describe("crashed the bot twice, so the workflow is hidden")
                plugins.breaker(code).disable(PluginFault(cause))


async def set_aside(tx: Tx, run_id: int, key: str) -> None:
    """Take the run off the queue, and give its sender and the admins a button to try it again."""
    crashes, run = await crash_guard.allow_retry(tx, key), await lifecycle.load(tx, run_id)
    if run is None or run.state not in RUNNABLE:
        return
    calls = open_calls(run)
    if calls and calls[0].state == StepState.APPROVED:
        return  # The call has not begun, so it did not cause the crashes.
    what = _describe(run)
    log.error("Run %s is set aside: the bot died %s times while working on it.", run.id, crashes)
    await lifecycle.clear_status(tx, run)
    await outbox.edit_tagged(tx, key)
    buttons = [[Button(t("set_aside.try_again"), ("try_again", run.id, key))]]
    facts = {"what": what, "who": people.named(run.person), "count": crashes, "run": run.id}
    if _is_approved_and_begun(run):
        run.state = RunState.SUSPENDED
        soon = crashes == crash_guard.CRASHES_ALONE
        due_at = now() + (FIRST_RETRY if soon else LATER_RETRIES)
        await timers.schedule(tx, RETRY_TIMER, run.id, due_at)
        lifecycle.tell(tx, run, t("set_aside.approved"))
        when = t("set_aside.soon" if soon else "set_aside.later")
        alert = t("set_aside.approved_alert", when=when, **facts)
    else:
        run.state, alert = RunState.FAILED, t("set_aside.run_alert", **facts)
        if any(step.state == StepState.STARTED for step in calls):
            alert = joined([alert, t("set_aside.partly")])
        if run.parent_approval_id is None:
            lifecycle.tell(tx, run, t("set_aside.run"), buttons, tag=key)
    await people.tell_admins(tx, alert, buttons, tag=key, data_subject=run.person_id, staff=False)


async def try_again(tx: Tx, person: Person, run_id: int, key: str) -> None:
    """Put a run that was set aside back in the queue, or raise `Refused`."""
    run = await lifecycle.load(tx, run_id)
    work = await tx.get(RiskyWork, key)
    if not (run and work and _is_stopped_at(run, key)):
        raise Refused(t("tap.stale"))
    if not (person.is_admin or person.id == run.person_id):
        raise Refused(t("tap.not_yours"))
    run.state = RunState.QUEUED if run.pending_attachments else RunState.READY
    await timers.cancel(tx, RETRY_TIMER, run.id)
    await outbox.edit_tagged(tx, key)


async def unfinished(tx: Tx) -> list[SetAside]:
    """Return the runs and timers that were set aside, and have not succeeded since.

    A run that waits only for a tap on "Try again" is left out once it is old.
    """
    found = []
    crashed = select(RiskyWork).where(RiskyWork.crashes >= crash_guard.CRASHES_ALONE)
    for work in await tx.scalars(crashed.order_by(RiskyWork.created_at)):
        match work.key.split(":"):
            case ["timer", kind, subject_id] if await tx.get(Timer, (kind, int(subject_id))):
                text = t("set_aside.timer_status", count=work.crashes, timer=work.key)
                found.append(SetAside(text, is_retried=True))
            case ["run", run_id, *_] if run := await lifecycle.load(tx, int(run_id)):
                is_recent = now() - work.created_at < crash_guard.KEPT
                if _is_stopped_at(run, work.key) and (is_recent or awaits_retry(run)):
                    facts = {"count": work.crashes, "what": _describe(run), "run": run.id}
                    found.append(SetAside(t("set_aside.run_status", **facts), awaits_retry(run)))
    return found


def _is_stopped_at(run: Run, key: str) -> bool:
    return key_of(run) == key and (run.state == RunState.FAILED or awaits_retry(run))


def _describe(run: Run) -> Text:
    """Name the run's next piece of work for the admins."""
    name = CallStep.of(calls[0]).name if (calls := open_calls(run)) else run.workflow
    return t("set_aside.file") if run.pending_attachments or not name else name


def _is_approved_and_begun(run: Run) -> bool:
    follows_approval = run.parent_approval_id is not None
    return any(
        step.state == StepState.STARTED and (follows_approval or CallStep.of(step).needed_approval)
        for step in open_calls(run)
    )
