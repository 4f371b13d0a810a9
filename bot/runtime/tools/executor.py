"""Executes the calls that a policy chose, so that no effect happens twice."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from typing import Any

from sqlalchemy import select, update

from bot.locales import Text, t
from bot.runtime import lifecycle, timers
from bot.runtime.approvals import RETRY_TIMER, Approvals, cards
from bot.runtime.plugins.code import PluginFault
from bot.runtime.steps import CallStep, awaits_retry, open_calls
from bot.runtime.tools import outcomes
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Later, Refused, Report, Tool
from bot.runtime.tools.outcomes import Outcome
from bot.runtime.tools.registry import ToolRegistry
from bot.store import people
from bot.store.database import StoreUnavailable, Tx, pause_after
from bot.store.tables import Approval, Run, RunState, Step, StepState

STOPPING_SECONDS = 5.0
"""A bot that is stopping waits this long for a plugin's tool that changes something."""
STORE_ATTEMPTS = 3


async def retry(tx: Tx, run_id: int) -> None:
    """Continue a run that waits for a retry. This handles `RETRY_TIMER`."""
    if (run := await lifecycle.load(tx, run_id)) and awaits_retry(run):
        run.state = RunState.READY


async def abandon(tx: Tx, run: Run) -> Text | None:
    """Give up on a call that waits for a retry.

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
            await self._record(run, {step: Outcome(StepState.UNKNOWN, "A restart interrupted it.")})
        elif tool is None:
            await self._record(run, {step: Outcome(StepState.ERROR, "The tool no longer exists.")})
        elif tool.needs_approval and step.state == StepState.TODO:
            await self._request_approval(run, step, tool)
        elif reads := list(takewhile(self._only_reads, steps)):
            results = await asyncio.gather(*(self._attempt(run, read) for read in reads))
            await self._record(run, dict(zip(reads, results, strict=True)))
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
            failure = outcomes.of_error(tool, error)
            if failure.state != StepState.REFUSED:  # The tool has not run, so nothing is unknown.
                failure = Outcome(StepState.ERROR, failure.result or "No request could be made.")
            await self._record(run, {step: failure})

    async def _execute_effect(self, run: Run, step: Step) -> None:
        async with self.environment.db.write() as tx:
            if not (step_now := _if_unchanged(await tx.get_one(Run, run.id), step)):
                return
            step_now.state = StepState.STARTED
        await self._record(run, {step: await self._attempt(run, step)})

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
                outcome = outcomes.of_error(tool, error)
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

    async def _record(self, run: Run, by_step: dict[Step, Outcome]) -> None:
        by_id = {step.id: outcome for step, outcome in by_step.items()}
        await self.environment.db.write_with_retry(lambda tx: outcomes.record(tx, run.id, by_id))


def _if_unchanged(run: Run, seen: Step) -> Step | None:
    """Return the reloaded step, or None if the run was stopped or another process advanced it."""
    step = next(step for step in run.steps if step.id == seen.id)
    return step if run.state == RunState.READY and step.state == seen.state else None


async def _touch(tx: Tx, step_id: int) -> None:
    """Make a write of the bot's own, which succeeds only once an outage is over."""
    await tx.execute(update(Step).filter_by(id=step_id).values(seconds=Step.seconds + 0.001))


async def _uninterrupted(work: Coroutine[Any, Any, None], seconds: float | None) -> None:
    """Let an effect finish and be recorded, for up to `seconds` after the bot is asked to stop."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await task
        raise
