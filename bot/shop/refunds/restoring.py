"""Bringing a restored ledger up to date from the database that it replaces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import delete, insert, select, update

from bot.runtime.approvals import cards
from bot.shop.mail import outbox as mail_outbox
from bot.shop.mail.table import Email, Kind
from bot.shop.refunds import ledger, runs
from bot.shop.refunds.follow_up import settle_refund
from bot.shop.tables import Refund, RefundEvent, Status
from bot.store import people
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.tables import (
    Approval,
    Outgoing,
    Person,
    Run,
    RunState,
    Step,
    StepState,
    Verdict,
)

Row = TypeVar("Row", bound=Base)

_ORDERS = Base.metadata.tables["orders"]
_BATCH = 1000


@dataclass(frozen=True)
class Ledger:
    """The replaced database's refunds and orders, and the runs of its undecided requests."""

    refunds: Sequence[Refund]
    orders: Sequence[Mapping[Any, Any]]
    """Every order, as a plain row."""
    requests: Mapping[str, tuple[Run, Approval]]
    """The undecided requests, by their refund's key."""
    receipts: Sequence[Email]
    """The receipts that have not been sent."""

    @classmethod
    async def read(cls, tx: Tx) -> "Ledger":
        refunds = (await tx.scalars(select(Refund).order_by(Refund.id))).all()
        orders = (await tx.execute(select(_ORDERS))).mappings().all()
        waiting = await tx.scalars(select(Approval).filter_by(verdict=Verdict.PENDING))
        requests = {
            each.step.key: (await tx.get_one(Run, each.step.run_id), each) for each in waiting
        }
        receipts = (await tx.scalars(select(Email).filter_by(kind=Kind.RECEIPT))).all()
        return cls(refunds, orders, requests, receipts)


async def carry_over(tx: Tx, replaced: Ledger, *, is_newer: bool) -> int:
    """Copy the orders and refunds that changed after the backup. Return how many refunds did.

    Every customer of those refunds must already be in the restored database.
    """
    known = {refund.key: refund for refund in await tx.scalars(select(Refund))}
    further = [each for each in replaced.refunds if _has_later_state(each, known, is_newer)]
    await _copy_orders(tx, replaced.orders, is_newer, {each.order_id for each in further})
    for refund in further:
        await _close_runs(tx, refund)
        await _copy_refund(tx, refund, known.get(refund.key))
        if request := replaced.requests.get(refund.key):
            await _copy_request(tx, *request)
    if is_newer:
        await tx.execute(delete(Email).filter_by(kind=Kind.RECEIPT))
        tx.add_all(_copy_of(each) for each in replaced.receipts)
    return len(further)


async def resume(tx: Tx) -> None:
    """Start `settle_refund` for each refund that is owed and has no run, so that it gets a card."""
    await mail_outbox.after_restore(tx)
    for refund in list(await tx.scalars(select(Refund).where(Refund.status.in_(ledger.OWED)))):
        if not await runs.unfinished(tx, refund):
            request = select(Approval.id).join(Step).where(Step.key == refund.key)
            await runs.follow_up(tx, refund, settle_refund.name, await tx.scalar(request) or 0)


def _has_later_state(refund: Refund, known: Mapping[str, Refund], is_newer: bool) -> bool:
    """Return whether the replaced database has a later state of this refund than the backup has.

    A payment, a payment attempt or a decision is never undone, whichever database is newer.
    """
    if (ours := known.get(refund.key)) is None:
        return True
    if _progress(refund) != _progress(ours):
        return _progress(refund) > _progress(ours)
    return is_newer and refund.events[-1].at != ours.events[-1].at


def _progress(refund: Refund) -> tuple[bool, int, bool]:
    return refund.status == Status.PAID, refund.attempts, refund.status != Status.PENDING


async def _copy_orders(
    tx: Tx, orders: Sequence[Mapping[Any, Any]], is_newer: bool, with_newer_refunds: set[str]
) -> None:
    """Copy each order that the backup lacks, or whose data is newer than the backup's."""

    def supersedes(order: Mapping[Any, Any], ours: Mapping[Any, Any] | None) -> bool:
        if ours is None or order["as_of"] > ours["as_of"]:
            return True
        # A check at the gateway, or an import's held-back row, changes an order but not `as_of`.
        changed = order["as_of"] == ours["as_of"] and dict(order) != dict(ours)
        return changed and (is_newer or order["id"] in with_newer_refunds)

    for start in range(0, len(orders), _BATCH):
        batch = orders[start : start + _BATCH]
        same_ids = select(_ORDERS).where(_ORDERS.c.id.in_([order["id"] for order in batch]))
        known = {order["id"]: order for order in (await tx.execute(same_ids)).mappings()}
        if newer := [dict(order) for order in batch if supersedes(order, known.get(order["id"]))]:
            await tx.execute(delete(_ORDERS).where(_ORDERS.c.id.in_([row["id"] for row in newer])))
            await tx.execute(insert(_ORDERS), newer)


async def _copy_refund(tx: Tx, refund: Refund, ours: Refund | None) -> None:
    copy = _copy_of(refund, "id")
    if ours:
        copy.id = ours.id
        await tx.execute(delete(RefundEvent).filter_by(refund_id=ours.id))
        await tx.execute(delete(Refund).filter_by(id=ours.id))
    elif await tx.get(Refund, refund.id) is None:
        copy.id = refund.id  # Receipts and exports show this id.
    copy.events = [_copy_of(event, "id", "refund_id") for event in refund.events]
    tx.add(copy)
    await tx.flush()


async def _copy_request(tx: Tx, run: Run, approval: Approval) -> None:
    copy = _copy_of(run, "id", "chat_id", "conversation_id")
    copy.chat = await people.private_chat(tx, await tx.get_one(Person, run.person_id))
    steps = {step.id: _copy_of(step, "id", "run_id") for step in run.steps}
    copy.steps = list(steps.values())
    request = _copy_of(approval, "id", "step_id")
    request.step = steps[approval.step_id]
    tx.add_all([copy, request])
    await tx.flush()


async def _close_runs(tx: Tx, refund: Refund) -> None:
    """End the backup's runs for a refund. Its cards in the chat already show what was decided."""
    for run in await runs.unfinished(tx, refund):
        run.state = RunState.STOPPED
    for approval in list(await tx.scalars(runs.cards([refund.key]))):
        if approval.verdict == Verdict.PENDING:
            approved = refund.status in ledger.RESERVING and not approval.card["choices"]
            approval.verdict = Verdict.APPROVED if approved else Verdict.CANCELLED
            approval.step.state = StepState.DECLINED
        for tag in cards.tag(approval), cards.requester_tag(approval):
            await tx.execute(delete(Outgoing).filter_by(tag=tag, remote_id=None))
            sent = update(Outgoing).filter_by(tag=tag)
            await tx.execute(sent.values(tag=f"{tag}:old", pending=False, buttons=[]))


def _copy_of(row: Row, *without: str) -> Row:
    names = (name for name in row.__table__.c.keys() if name not in without)  # noqa: SIM118
    return type(row)(**{name: getattr(row, name) for name in names})
