"""The runs that belong to a refund: its request, and those that follow it up after approval."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Select, select

from bot.shop.tables import Refund
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import UNFINISHED, Approval, Person, Run, RunState, Step, Verdict

Keys = Sequence[str] | Select[str]


async def follow_up(tx: Tx, refund: Refund, workflow: str, approval_id: int = 0) -> None:
    """Start one of the shop's workflows for the customer, with the refund's key as its goal."""
    person = await tx.get_one(Person, refund.person_id)
    run = Run(chat=await people.private_chat(tx, person), person=person, state=RunState.READY)
    run.workflow, run.builtin_workflow = workflow, True
    run.input_text, run.parent_approval_id = refund.key, approval_id
    tx.add(run)


def follows_up(keys: Keys) -> ColumnElement[bool]:
    return Run.parent_approval_id.is_not(None) & Run.input_text.in_(keys)


async def unfinished(tx: Tx, refund: Refund) -> list[Run]:
    asking = Run.id.in_(select(Step.run_id).where(Step.key == refund.key))
    its = select(Run).where(asking | follows_up([refund.key]))
    return list(await tx.scalars(its.where(Run.state.in_(UNFINISHED))))


def cards(keys: Keys) -> Select[Approval]:
    """Select the cards of the requests that have these keys, and of the tasks that follow them."""
    every = select(Approval).join(Step).join(Run, Run.id == Step.run_id).order_by(Approval.id)
    return every.where(Step.key.in_(keys) | follows_up(keys))


async def waiting_cards(tx: Tx, keys: Keys) -> list[Approval]:
    return list(await tx.scalars(cards(keys).where(Approval.verdict == Verdict.PENDING)))
