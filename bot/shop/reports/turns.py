"""Reading the customers' runs at the desk, each reduced to its topic and how it ended."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import ColumnElement, Text, cast, func, select

from bot.chat.afterthoughts import add_remark, never_mind
from bot.runtime.agents.schema import Agent, Intent
from bot.runtime.policies.intent import small_talk
from bot.runtime.steps import QuestionStep, ReplyStep, RouteStep, is_call_to
from bot.shop.cases.request import join_case
from bot.shop.discounts import DROP
from bot.shop.orders.identify import call_person
from bot.shop.orders.tracking import REPORT_LOST
from bot.shop.reports.periods import Period
from bot.store.database import Tx
from bot.store.tables import (
    RUNNABLE,
    Approval,
    Conversation,
    HandoffWait,
    Person,
    Role,
    Run,
    RunState,
    Step,
    StepKind,
    StepState,
)

BATCH = 200
"""This many runs are read at a time, so that chats are served in between."""
IS_CUSTOMER = ~Person.configured & Person.role.not_in([Role.ADMIN, Role.STAFF])
"""Admins and staff write to the desk only to try it."""
_RUNS = (
    select(Run.id, Run.person_id, Run.created_at, Run.input_text, Run.parts, Run.workflow)
    .add_columns(Run.state, Conversation.agent)
    .outerjoin(Conversation)
    .order_by(Run.person_id, Run.id)
)


class Outcome(StrEnum):
    RESOLVED = auto()
    PASSED_ON = auto()
    ABANDONED = auto()
    OPEN = auto()


@dataclass(frozen=True, slots=True)
class Turn:
    person_id: int
    at: datetime
    text: str
    is_typed: bool
    """If false, the turn began with a tap on a button."""
    topic: Intent | None
    has_workflow: bool
    outcome: Outcome


async def read(
    tx: Tx, desks: Sequence[Agent], period: Period, since: datetime
) -> AsyncIterator[Turn]:
    """Yield the turns from `since` onwards of everyone who wrote in the period, person by person.

    Greetings, thanks and remarks are left out, because they ask for nothing.
    """
    intents = {(desk.id, each.id): each for desk in desks for each in desk.intents}
    # A command has no agent. Its topic is the intent that starts the same workflow.
    commands = {each.workflow: each for each in reversed(intents.values()) if each.workflow}
    of_desks = select(Conversation.id).where(Conversation.agent.in_([desk.id for desk in desks]))
    writers = select(Run.person_id).where(period.holds(Run.created_at)).correlate(None)
    wanted = (
        select(Run.id)
        .join(Run.person)
        .where(
            Run.conversation_id.in_(of_desks)
            | (Run.conversation_id.is_(None) & Run.workflow.in_(commands)),
            func.coalesce(Run.workflow, "").not_in([add_remark.name, never_mind.name]),
            Run.person_id.in_(writers),
            IS_CUSTOMER,
            Run.created_at >= since,
            # /forget leaves an emptied run while its refund is still owed.
            Person.forgotten_at.is_(None) | (Run.created_at > Person.forgotten_at),
            Run.state != RunState.UNDONE,
            Run.parent_approval_id.is_(None),
        )
    )
    ids = (await tx.scalars(wanted.order_by(Run.person_id, Run.id))).all()
    handed_over = set(await tx.scalars(select(HandoffWait.run_id)))
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        passed_on = await _runs_with(tx, batch, _reaches_a_person())
        dead_ends = await _runs_with(tx, batch, _is_dead_end())
        steps = await _route_and_last_steps(tx, batch)
        for run in await tx.execute(_RUNS.where(Run.id.in_(batch))):
            own = steps[run.id]
            route = next((RouteStep.of(x) for x in own if x.kind == StepKind.ROUTE), None)
            topic = intents.get((run.agent, route.intent)) if route else commands.get(run.workflow)
            if run.id in passed_on or run.id in handed_over:
                outcome = Outcome.PASSED_ON
            elif topic and topic.small_talk and small_talk(run.input_text):
                continue
            elif run.id in dead_ends and dead_ends[run.id] >= own[-1].number - 1:
                outcome = Outcome.ABANDONED  # At most a reply followed, to say so.
            else:
                outcome = _without_a_person(run.state, own[-1] if own else None)
            yield Turn(
                person_id=run.person_id,
                at=run.created_at,
                text=run.input_text,
                is_typed=bool(run.parts),
                topic=topic,
                has_workflow=run.workflow is not None,
                outcome=outcome,
            )
        await asyncio.sleep(0)


async def _route_and_last_steps(tx: Tx, ids: Sequence[int]) -> dict[int, list[Step]]:
    last = select(func.max(Step.id)).where(Step.run_id.in_(ids)).group_by(Step.run_id)
    wanted = Step.run_id.in_(ids), (Step.kind == StepKind.ROUTE) | Step.id.in_(last)
    by_run = defaultdict(list)
    for step in await tx.scalars(select(Step).where(*wanted).order_by(Step.id)):
        by_run[step.run_id].append(step)
    return by_run


async def _runs_with(tx: Tx, ids: Sequence[int], step: ColumnElement[bool]) -> dict[int, int]:
    """Return the runs that have such a step, each with the number of its last one."""
    steps = select(Step.run_id, func.max(Step.number)).outerjoin(Approval).group_by(Step.run_id)
    return dict((await tx.execute(steps.where(Step.run_id.in_(ids), step))).all())


def _reaches_a_person() -> ColumnElement[bool]:
    """Match a request that the policy did not approve by itself, and a hand-off."""
    automatic = func.coalesce(Approval.card["automatic"].as_boolean(), False)
    joins_request = is_call_to(join_case.name) & (cast(Step.result, Text) == "true")
    hands_over = is_call_to(call_person.name) & (Step.state == StepState.OK)
    return (Approval.id.is_not(None) & ~automatic) | joins_request | hands_over


def _is_dead_end() -> ColumnElement[bool]:
    """Match a call that failed or was refused, and a "no" to passing a question on."""
    declines = (Step.kind == StepKind.ASK) & (cast(Step.result, Text) == json.dumps(DROP))
    return declines | Step.state.in_([StepState.REFUSED, StepState.ERROR, StepState.UNKNOWN])


def _without_a_person(state: str, last: Step | None) -> Outcome:
    if state in RUNNABLE:
        return Outcome.OPEN
    if last and last.kind == StepKind.ASK:
        question = QuestionStep.of(last)
        is_answer = question.is_offer or [*question.choices] == [REPORT_LOST]
    elif last and last.kind == StepKind.REPLY:
        is_answer = state == RunState.DONE and not ReplyStep.of(last).unanswered
    else:
        is_answer = state == RunState.SUSPENDED  # The run sleeps, or retries an automatic refund.
    return Outcome.RESOLVED if is_answer else Outcome.ABANDONED
