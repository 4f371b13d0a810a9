"""The ledger of refunds."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import ForeignKey, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.clock import now
from bot.shop.tables.amount import Amount
from bot.shop.tables.orders import ORDERS
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.database import Tx
from bot.store.notifications import Notification
from bot.store.user_data import ErasureScope, HoldsUserData

DISCOUNT = "discount"
"""The kind of a case that asks for a discount, and the note on its refund's first event."""


class Status(StrEnum):
    PENDING = auto()
    APPROVED = auto()
    PAID = auto()
    REJECTED = auto()
    EXPIRED = auto()
    CANCELLED = auto()
    FAILED = auto()
    """The refund is approved and certainly not paid. It is owed until it is paid or cancelled."""
    UNKNOWN = auto()
    """The gateway was asked to pay, and nobody knows whether it did."""


class RefundStage(StrEnum):
    """A refund's stage is its status, with `approved` divided by what the refund waits for."""

    PENDING = auto()
    NEEDS_REVIEW = "doubted"
    """Waiting runs have this value in their recorded steps, so it differs from the name."""
    GOODS = auto()
    DUE = auto()
    PROCESSING = auto()
    PAID = auto()
    REJECTED = auto()
    EXPIRED = auto()
    CANCELLED = auto()
    FAILED = auto()
    UNKNOWN = auto()


class Refund(Base, HoldsUserData):
    """A refund is one row of the ledger. It has no foreign key, so an import cannot delete it."""

    __tablename__ = "refunds"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    """The idempotency key of the `request_refund` call that created the refund."""
    order_id: Mapped[str] = mapped_column(index=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    amount: Mapped[Decimal] = mapped_column(Amount)
    currency: Mapped[str]
    status: Mapped[str] = mapped_column(default=Status.PENDING)
    items: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The quantity returned of each item, by name. Empty means the whole order."""
    reason: Mapped[str] = mapped_column(default="")
    claim: Mapped[bool] = mapped_column(default=False)
    """If true, the customer reports faulty, wrong or missing goods, so the tiers do not apply."""
    counted_on: Mapped[date]
    """The date that selects the policy's tier: the day on which the customer first asked."""
    percent: Mapped[Decimal] = mapped_column(Amount)
    with_shipping: Mapped[bool]
    """This and `percent` are the quote's terms. They apply even if the policy changes later."""
    external_refunded: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The amount refunded outside the ledger that is known to be separate from this refund."""
    needs_review: Mapped[bool] = mapped_column(default=False)
    """If true, the order changed after the request, and an admin must check before payment."""
    automatic: Mapped[bool] = mapped_column(default=False)
    awaits_goods: Mapped[bool] = mapped_column(default=False)
    fee: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The return fee, which is one of the quote's terms and is already taken off `amount`."""
    unsent: Mapped[bool] = mapped_column(default=False)
    """If true, the refund was asked for on the condition that nothing has left the shop."""
    cancels: Mapped[bool] = mapped_column(default=False)
    """If true, the customer asked to cancel the order, so an approval cancels it in the shop."""
    parcels_delivered: Mapped[int | None]
    """Only a refund of goods that never came has this count. A later delivery stops the refund."""
    send_by: Mapped[date | None]
    """The day by which the customer must send the goods, once they have been asked to."""
    pay_by: Mapped[date | None]
    """The day by which the law requires payment. Only a timely withdrawal in the EU has one."""
    gateway: Mapped[str | None]
    """This is set before the gateway is asked to pay. After that, the refund is only looked up."""
    gateway_id: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    requested_at: Mapped[datetime] = mapped_column(default=now)
    approved_at: Mapped[datetime | None] = mapped_column(index=True)

    events: Mapped[list["RefundEvent"]] = relationship(lazy="selectin", order_by="RefundEvent.id")

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        keys = "order_id", "amount", "currency", "status", "items", "reason", "requested_at"
        theirs = await tx.scalars(select(cls).filter_by(person_id=person_id).order_by(cls.id))
        return {"refunds": [{key: getattr(refund, key) for key in keys} for refund in theirs]}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        """Erase the customer's reason and name. Keep the order, amounts, dates and their id."""
        covered = scope.covers(cls.person_id, cls.requested_at)
        await tx.execute(update(cls).where(covered, cls.reason != "").values(reason=""))
        if scope.person_id:
            label = f"id {scope.person_id}"
            asked = RefundEvent.event.in_([Status.PENDING, "withdrawn"])
            theirs = RefundEvent.refund_id.in_(select(cls.id).where(covered))
            await tx.execute(update(RefundEvent).where(asked, theirs).values(by=label))

    @property
    def asked(self) -> Decimal:
        """The amount that was requested, which an admin may have lowered since."""
        return self.events[0].amount

    @property
    def removes_items(self) -> bool:
        """Whether the refund takes some items off an order that is still in the shop."""
        return self.unsent and bool(self.items)

    @property
    def is_discount(self) -> bool:
        """Whether the refund lowers the price of goods that the customer keeps."""
        return bool(self.events) and self.events[0].note == DISCOUNT

    @property
    def is_withdrawal(self) -> bool:
        return self.pay_by is not None

    @property
    def reference(self) -> str:
        """The name of the latest payment attempt, which is also its idempotency key."""
        return f"{self.key}-{self.attempts}"

    @property
    def stage(self) -> RefundStage:
        if self.status != Status.APPROVED:
            return RefundStage(self.status)
        if self.gateway:
            return RefundStage.PROCESSING
        if self.needs_review:
            return RefundStage.NEEDS_REVIEW
        return RefundStage.GOODS if self.awaits_goods else RefundStage.DUE

    def notifications(self) -> Iterator[Notification]:
        yield Notification(ORDERS)


class RefundEvent(Base):
    """An event records who did what to a refund, and when. Events are never deleted."""

    __tablename__ = "refund_entries"

    id: Mapped[int] = mapped_column(primary_key=True)
    refund_id: Mapped[int] = mapped_column(ForeignKey("refunds.id"), index=True)
    event: Mapped[str]
    amount: Mapped[Decimal] = mapped_column(Amount)
    by: Mapped[str]
    note: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
