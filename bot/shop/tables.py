"""The shop's tables. A change here needs a migration."""

from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import JSON, Dialect, ForeignKey, Text, TypeDecorator, delete, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.clock import now
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.database import Tx
from bot.store.user_data import ErasureScope, HoldsUserData


class Amount(TypeDecorator[Decimal]):
    """Money as its digits: SQLite would make a float of a number."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value)


class Order(Base):
    """An order as the shop's own system last described it."""

    __tablename__ = "orders"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The number that the customer knows, without its `#`."""
    email: Mapped[str] = mapped_column(index=True)
    """In lower case. Empty if the order has none."""
    total: Mapped[Decimal] = mapped_column(Amount)
    currency: Mapped[str]
    shipping: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The part of the total that paid for delivery."""
    refunded: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """What the shop's system had refunded at `as_of`, which may include the ledger's refunds."""
    refunded_at_gateway: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """What its gateway last listed that the ledger did not send, or has given up."""
    items: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list)
    """Each with a `name`, a `quantity` and, as a string, the `price` that was paid for one."""
    splittable: Mapped[bool] = mapped_column(default=True)
    """The items add up to the total, so each can be valued and returned alone."""
    returned: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The part of `refunded` that paid for goods which the shop has taken out of `items`."""
    unclear_status: Mapped[str | None]
    """A status that the bot does not understand, such as `Status: Contestato`."""
    unclear_cell: Mapped[str | None]
    """A cell of an unknown column that may record a refund, such as `Chargeback: yes`."""
    shipped_on: Mapped[date | None]
    delivered_on: Mapped[date | None]
    fulfilled: Mapped[bool] = mapped_column(default=False)
    """The shop calls it sent or delivered, whether or not it says when."""
    cancelled: Mapped[bool] = mapped_column(default=False)
    unpaid: Mapped[bool] = mapped_column(default=False)
    """The shop has not received the total, so there is nothing to give back."""
    payment_id: Mapped[str | None]
    """A Stripe charge or PaymentIntent, or the transaction of a WooCommerce order."""
    remote_id: Mapped[str | None]
    """WooCommerce's id for it, which need not be its number."""
    as_of: Mapped[datetime] = mapped_column(default=now)

    @property
    def unclear(self) -> str:
        """The shop's data that a person must read before any money is promised or paid."""
        return "; ".join(filter(None, [self.unclear_status, self.unclear_cell]))


class Status(StrEnum):
    PENDING = auto()
    APPROVED = auto()
    PAID = auto()
    REJECTED = auto()
    EXPIRED = auto()
    CANCELLED = auto()
    FAILED = auto()
    """Approved, and surely not paid. It is still owed, until an admin pays or cancels it."""
    UNKNOWN = auto()
    """The gateway was asked to pay, and nobody knows whether it did."""


class RefundStage(StrEnum):
    """A status, with `approved` split by what the refund waits for."""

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
    """A line of the ledger. It names its order without a key, so no import can touch it."""

    __tablename__ = "refunds"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    """That of the call that asked for it."""
    order_id: Mapped[str] = mapped_column(index=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    amount: Mapped[Decimal] = mapped_column(Amount)
    currency: Mapped[str]
    status: Mapped[str] = mapped_column(default=Status.PENDING)
    items: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """How many of each, by name. Empty for the whole order."""
    reason: Mapped[str] = mapped_column(default="")
    claim: Mapped[bool] = mapped_column(default=False)
    """The goods are said to be faulty, wrong or missing, so the tiers don't apply."""
    counted_on: Mapped[date]
    """The day of the first request."""
    percent: Mapped[Decimal] = mapped_column(Amount)
    with_shipping: Mapped[bool]
    """The terms of its quote, which stand even if the policy changes."""
    external_refunded: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """What the order had been refunded outside the ledger, and is known not to be this."""
    needs_review: Mapped[bool] = mapped_column(default=False)
    """The order has changed since, perhaps by this very refund. An admin must say."""
    automatic: Mapped[bool] = mapped_column(default=False)
    awaits_goods: Mapped[bool] = mapped_column(default=False)
    gateway: Mapped[str | None]
    """Set before the gateway is asked to pay: from then on it is only looked up."""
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
        """The books keep the order, the sums, the dates and the asker's id, but not their words."""
        covered = scope.covers(cls.person_id, cls.requested_at)
        await tx.execute(update(cls).where(covered, cls.reason != "").values(reason=""))
        if scope.person_id:
            label = f"id {scope.person_id}"
            asked = RefundEvent.event.in_([Status.PENDING, "withdrawn"])
            theirs = RefundEvent.refund_id.in_(select(cls.id).where(covered))
            await tx.execute(update(RefundEvent).where(asked, theirs).values(by=label))

    @property
    def reference(self) -> str:
        """Our name for the latest attempt to pay, and its idempotency key."""
        return f"{self.key}-{self.attempts}"

    @property
    def stage(self) -> RefundStage:
        if self.status != Status.APPROVED:
            return RefundStage(self.status)
        if self.gateway:
            return RefundStage.PROCESSING
        return (
            RefundStage.NEEDS_REVIEW
            if self.needs_review
            else RefundStage.GOODS
            if self.awaits_goods
            else RefundStage.DUE
        )


class RefundEvent(Base):
    """Who did what to a refund, and when. None is ever removed."""

    __tablename__ = "refund_entries"

    id: Mapped[int] = mapped_column(primary_key=True)
    refund_id: Mapped[int] = mapped_column(ForeignKey("refunds.id"), index=True)
    event: Mapped[str]
    amount: Mapped[Decimal] = mapped_column(Amount)
    by: Mapped[str]
    note: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)


class CustomerEmail(Base, HoldsUserData):
    """An email address that a person has given, with one of its orders."""

    __tablename__ = "customers"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    email: Mapped[str] = mapped_column(primary_key=True)
    proof: Mapped[str]
    """`code` proves every order of the address. `email` proves none: see `ProvedOrder`."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        theirs = select(cls.email).filter_by(person_id=person_id)
        return {"emails": list(await tx.scalars(theirs))}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).filter_by(person_id=scope.person_id))


class ProvedOrder(Base, HoldsUserData):
    """An order whose number and email a person has typed. A parcel label shows both."""

    __tablename__ = "proved_orders"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    order_id: Mapped[str] = mapped_column(primary_key=True, index=True)
    email: Mapped[str]
    """The proof ends if an import gives the number to another address."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        theirs = select(cls.order_id).filter_by(person_id=person_id)
        return {"orders": list(await tx.scalars(theirs))}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).filter_by(person_id=scope.person_id))


class DelayedRequest(Base, HoldsUserData):
    """A buyer gave the right details, but the bot could not go on. Their request keeps its date."""

    __tablename__ = "delayed_requests"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    order_id: Mapped[str] = mapped_column(primary_key=True)
    asked_at: Mapped[datetime]
    unlocked_at: Mapped[datetime | None]
    """When an admin let this person past the order's limit on tries."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        """Export nothing: a row would tell a guesser that their try had matched."""
        return {}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).where(scope.covers(cls.person_id, cls.asked_at)))


class VerificationAttempt(Base):
    """A try at proving an order one's own that has not succeeded.

    It is kept for a day, even after /forget, which would otherwise buy a guesser more tries.
    """

    __tablename__ = "ownership_attempts"

    key: Mapped[str] = mapped_column(primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    order_id: Mapped[str] = mapped_column(index=True)
    """As typed, in lower case: an order that doesn't exist is limited in the same way."""
    code: Mapped[str | None]
    """The one that was emailed, if the address was right."""
    at: Mapped[datetime] = mapped_column(default=now, index=True)
