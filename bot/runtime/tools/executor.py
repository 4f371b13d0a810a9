"""Making the calls that a policy chose, so that no effect happens twice."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy import select, update

from bot.clock import now
from bot.locales import Text, quoted, t
from bot.runtime import cards, run_log
from bot.runtime.approvals import Approvals
from bot.runtime.prompt import history
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Later, Refused, Report, Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store import people
from bot.store.database import StoreUnavailable, Tx, pause_after
from bot.store.tables import Approval, Run, RunState, Step, StepState

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    state: StepState
    result: Any
    seconds: float = 0.0
    report: Report | None = None
    again_in: float | None = None


def open_calls(run: Run) -> list[Step]:
    return [step for step in run.steps if step.kind == "call" and step.state in history.UNFINISHED]


@dataclass(frozen=True)
class ToolExecutor:
    environment: ToolEnvironment
    registry: ToolRegistry
    approvals: Approvals

    async def advance(self, run: Run) -> None:
        """Deal with the next open call, or with all the next ones that only read."""
        steps = open_calls(run)
        step = steps[0]
        tool = self.registry.tools.get(step.payload["name"])
        if step.state == StepState.STARTED and not (tool and tool.repeatable):
            await self._settle(run, {step: Outcome(StepState.UNKNOWN, "A restart interrupted it.")})
        elif tool is None:
            await self._settle(run, {step: Outcome(StepState.ERROR, "The tool no longer exists.")})
        elif tool.needs_approval and step.state == StepState.TODO:
            await self._request_approval(run, step, tool)
        elif reads := list(takewhile(self._only_reads, steps)):
            outcomes = await asyncio.gather(*(self._attempt(run, read) for read in reads))
            await self._settle(run, dict(zip(reads, outcomes, strict=True)))
        else:
            await _to_the_end(self._take_effect(run, step))

    async def wake(self) -> float | None:
        """Go on with the runs whose tool said `Later`. Returns when to look again."""
        if (wait := await self.environment.db.seconds_until(Run.wake_at)) != 0:
            return wait
        async with self.environment.db.write() as tx:
            due = update(Run).where(Run.wake_at <= now())
            await tx.execute(due.filter_by(state=RunState.SUSPENDED).values(state=RunState.READY))
            await tx.execute(due.values(wake_at=None))
        return None

    def _only_reads(self, step: Step) -> bool:
        tool = self.registry.tools.get(step.payload["name"])
        return tool is not None and tool.read_only and not tool.needs_approval

    async def _request_approval(self, run: Run, step: Step, tool: Tool[Any]) -> None:
        try:
            async with self.environment.db.write() as tx:
                fresh = await tx.get_one(Run, run.id)
                if step_now := _unmoved(fresh, step):
                    await self.approvals.request_approval(tx, fresh, step_now, tool)
        except StoreUnavailable:
            raise
        except Exception as error:
            await self._settle(run, {step: _failure(tool, error, 0.0)})

    async def _take_effect(self, run: Run, step: Step) -> None:
        async with self.environment.db.write() as tx:
            if not (step_now := _unmoved(await tx.get_one(Run, run.id), step)):
                return
            step_now.state = StepState.STARTED
        await self._settle(run, {step: await self._attempt(run, step)})

    async def _attempt(self, run: Run, step: Step) -> Outcome:
        tool = self.registry.tools[step.payload["name"]]
        started = time.monotonic()
        try:
            async with asyncio.timeout(tool.timeout):
                arguments = tool.signature.parse(step.payload["arguments"])
                value = await tool.run(self.environment.context(run, step), arguments)
            report = value if isinstance(value, Report) else None
            seconds = time.monotonic() - started
            return Outcome(StepState.OK, tool.signature.dump(value), seconds, report)
        except TimeoutError as error:
            state = StepState.ERROR if tool.read_only else StepState.UNKNOWN
            why = str(error) or f"It timed out after {tool.timeout:g} s."
            return Outcome(state, why, time.monotonic() - started)
        except Exception as error:
            if isinstance(error, Later) and tool.repeatable:
                return Outcome(StepState.STARTED, None, again_in=error.seconds)
            if isinstance(error, StoreUnavailable) and tool.repeatable:
                await pause_after(error)
                return await self._attempt(run, step)
            return _failure(tool, error, time.monotonic() - started)

    async def _settle(self, run: Run, outcomes: dict[Step, Outcome]) -> None:
        by_id = {step.id: outcome for step, outcome in outcomes.items()}
        await self.environment.db.write_with_retry(partial(_record, run_id=run.id, outcomes=by_id))


def _unmoved(run: Run, seen: Step) -> Step | None:
    """The step as it is now, unless the run was stopped or another process has taken it further."""
    step = next(step for step in run.steps if step.id == seen.id)
    return step if run.state == RunState.READY and step.state == seen.state else None


def _failure(tool: Tool[Any], error: Exception, seconds: float) -> Outcome:
    if isinstance(error, Refused):
        return Outcome(StepState.REFUSED, error.text, seconds)
    log.warning("The tool %s raised %s; the trace has more.", tool.name, type(error).__name__)
    return Outcome(StepState.ERROR, f"{type(error).__name__}: {error}", seconds)


async def _record(tx: Tx, run_id: int, outcomes: dict[int, Outcome]) -> None:
    run = await tx.get_one(Run, run_id)
    run.seconds += max(outcome.seconds for outcome in outcomes.values())
    for step in run.steps:
        if (outcome := outcomes.get(step.id)) and step.state in history.UNFINISHED:
            step.state, step.result = outcome.state, outcome.result
            step.seconds += outcome.seconds
            if outcome.again_in is None:
                await _report(tx, run, step, outcome)
            elif run.state != RunState.STOPPED:
                run.state, run.wake_at = (
                    RunState.SUSPENDED,
                    now() + timedelta(seconds=outcome.again_in),
                )


async def _report(tx: Tx, run: Run, step: Step, outcome: Outcome) -> None:
    """Tell both sides how an approved call ended, and the admins of any that is in doubt."""
    approval = await tx.scalar(select(Approval).filter_by(step_id=step.id))
    title: Text = approval.card["title"] if approval else step.payload["name"]
    detail = outcome.result if outcome.state == StepState.REFUSED else quoted(str(outcome.result))
    if approval:
        report = outcome.report or Report(
            t(f"outcome.{outcome.state}", title=title, why=detail),
            t(f"card_outcome.{outcome.state}", detail=detail),
        )
        await _deliver(tx, run, report, approval)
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


async def _deliver(tx: Tx, run: Run, report: Report, approval: Approval) -> None:
    if report.user:
        run_log.tell(tx, run, report.user)
    await cards.close(tx, approval, report.admins)
    if report.then:
        follow_up = Run(
            chat=run.chat, person=run.person, workflow=report.then, parent_approval_id=approval.id
        )
        follow_up.state, follow_up.input_text = RunState.READY, approval.step.key
        tx.add(follow_up)


async def _to_the_end(work: Coroutine[Any, Any, None]) -> None:
    """Let an effect finish and be recorded, even if the bot is asked to stop meanwhile."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
