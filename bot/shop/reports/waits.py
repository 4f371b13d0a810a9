"""How long customers waited for a person, by what they waited for."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from sqlalchemy import case, func, select

from bot.shop.cases.table import Case
from bot.shop.reports.periods import Period
from bot.shop.reports.turns import IS_CUSTOMER
from bot.shop.tables import DISCOUNT, Refund, RefundEvent, Status
from bot.store.database import Tx
from bot.store.tables import HandoffWait, Person, Verdict


@dataclass(frozen=True)
class Waits:
    answered: int
    unanswered: int
    """These still wait, or have ended without an answer. They are not in the times."""
    median_seconds: int | None
    longest_seconds: int | None

    @classmethod
    def of(cls, spans: Iterable[tuple[datetime, datetime | None]]) -> "Waits":
        waited = [end - start if end else None for start, end in spans]
        known = [max(each.total_seconds(), 0) for each in waited if each is not None]
        times = (round(median(known)), round(max(known))) if known else (None, None)
        return cls(len(known), len(waited) - len(known), *times)


async def begun_in(tx: Tx, period: Period) -> dict[str, Waits]:
    """Return the waits for a first answer or a decision. A withdrawn request does not count."""
    customers = select(Person.id).where(IS_CUSTOMER)
    handoffs = select(HandoffWait.began_at, HandoffWait.answered_at).where(
        period.holds(HandoffWait.began_at), HandoffWait.person_id.in_(customers)
    )
    decision = select(func.min(RefundEvent.at)).where(
        RefundEvent.refund_id == Refund.id,
        RefundEvent.event.in_([Status.APPROVED, Status.REJECTED]),
    )
    decided_at = decision.scalar_subquery()
    refunds = select(Refund.requested_at, decided_at).where(
        period.holds(Refund.requested_at),
        Refund.person_id.in_(customers),
        ~Refund.automatic,
        ~Refund.events.any(RefundEvent.note == DISCOUNT),  # The customer waited for its case.
        decided_at.is_not(None) | (Refund.status != Status.CANCELLED),
    )
    closed_at = case((Case.status != Verdict.EXPIRED, Case.closed_at))
    cases = select(Case.requested_at, closed_at).where(
        period.holds(Case.requested_at),
        Case.person_id.in_(customers),
        Case.status != Verdict.CANCELLED,
    )
    queries = {"handoffs": handoffs, "refunds": refunds, "other_requests": cases}
    return {name: Waits.of(await tx.execute(query)) for name, query in queries.items()}
