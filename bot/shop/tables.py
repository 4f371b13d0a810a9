"""The shop's tables, except the one in `mail/table.py`. A change here needs a migration."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import JSON, Dialect, ForeignKey, Text, TypeDecorator, delete, select, update
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bot.clock import now
from bot.shop.parcels import DATES, TRACKING, Parcel, Progress, progress_of
from bot.store.base import NEVER_REUSE_IDS, Base
from bot.store.database import Tx
from bot.store.notifications import Notification
from bot.store.user_data import ErasureScope, HoldsUserData

ORDERS = "orders"
"""The notification topic for a change to an order or a refund."""


class Amount(TypeDecorator[Decimal]):
    """This column type stores an amount as text, because SQLite would turn it into a float."""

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
    """The buyer's email address in lower case, or empty if the order has none."""
    phone: Mapped[str | None]
    """The buyer's phone number, as `phones.normalised` writes it. It is never the recipient's."""
    total: Mapped[Decimal] = mapped_column(Amount)
    currency: Mapped[str]
    shipping: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The part of the total that paid for delivery."""
    refunded: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The shop's own refunded sum at `as_of`. The sum may include the ledger's refunds."""
    refunded_at_gateway: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The sum of the gateway's refunds that match no active refund of the ledger, at last check."""
    items: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list)
    """Each item has a `name`, a `quantity` and the `price` paid for one unit, as a string.

    In an order that is partly shipped, an item may also be marked `unshipped`.
    """
    splittable: Mapped[bool] = mapped_column(default=True)
    """If true, the items add up to the total, so each item can be returned alone."""
    returned: Mapped[Decimal] = mapped_column(Amount, default=Decimal(0))
    """The part of `refunded` that paid for goods which the shop has taken out of `items`."""
    replacements: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """The items that were replaced or exchanged, by their case's key. An import keeps them."""
    unclear_status: Mapped[str | None]
    """A status that the bot does not understand, such as `Status: Contestato`."""
    unclear_cell: Mapped[str | None]
    """A cell of an unknown column that may record a refund, such as `Chargeback: yes`."""
    shipped_on: Mapped[date | None]
    expected_on: Mapped[date | None]
    delivered_on: Mapped[date | None]
    carrier: Mapped[str | None]
    tracking_number: Mapped[str | None]
    tracking_url: Mapped[str | None]
    split: Mapped[list[dict[str, Any]] | None] = mapped_column(JSON(none_as_null=True))
    """The parcels of an order that has several. Read them through `parcels`."""
    fulfilled: Mapped[bool] = mapped_column(default=False)
    """If true, the shop says that the order was sent or delivered, with or without a date."""
    partly_shipped: Mapped[bool] = mapped_column(default=False)
    """If true, the shop says that some of the order is still to be sent."""
    arrived: Mapped[bool] = mapped_column(default=False)
    """If true, the shop says that the order was delivered, with or without a date."""
    cancelled: Mapped[bool] = mapped_column(default=False)
    unpaid: Mapped[bool] = mapped_column(default=False)
    """If true, the shop has not received the total, so there is nothing to refund."""
    payment_id: Mapped[str | None]
    """A Stripe charge or PaymentIntent, or the transaction of a WooCommerce order."""
    remote_id: Mapped[str | None]
    """WooCommerce's id for the order, which may differ from the order number."""
    as_of: Mapped[datetime] = mapped_column(default=now)

    @property
    def unclear(self) -> str:
        """The shop's data that a person must read before any money is promised or paid."""
        return "; ".join(filter(None, [self.unclear_status, self.unclear_cell]))

    @property
    def parcels(self) -> list[Parcel]:
        """The order's parcels. There is at least one, and goods still to be sent are one too."""
        if self.split:
            parcels = [self._updated(each, self.split) for each in self.split]
        else:
            columns = {name: getattr(self, name) for name in (*TRACKING, *DATES)}
            sent = bool(self.fulfilled or self.partly_shipped)
            parcels = [Parcel(**columns, sent=sent, arrived=bool(self.arrived))]
        if self.partly_shipped and all(parcel.is_dispatched for parcel in parcels):
            waiting = {x["name"]: x["quantity"] for x in self.items or () if x.get("unshipped")}
            parcels.append(Parcel(items=waiting))
        return parcels

    def _updated(self, stored: dict[str, Any], split: list[dict[str, Any]]) -> Parcel:
        """Return a stored parcel, with what another import has said of the order as a whole."""
        parcel = Parcel.from_json(stored)
        parcel = replace(
            parcel,
            delivered_on=parcel.delivered_on or self.delivered_on,
            sent=parcel.sent or bool(self.fulfilled and not self.partly_shipped),
            arrived=parcel.arrived or bool(self.arrived),
        )
        shared = ("carrier", "shipped_on", "expected_on") if parcel.is_dispatched else ()
        unknown = (name for name in shared if not any(name in each for each in split))
        return replace(parcel, **{name: getattr(self, name) for name in unknown})

    def progress(self, today: date) -> Progress:
        """Return how far the goods have come, whether or not the order is cancelled or paid."""
        return progress_of(self.parcels, today)

    def has_left(self, today: date) -> bool:
        """Return whether any of the goods have left the shop."""
        return self.progress(today) != Progress.UNSHIPPED

    def parcels_delivered(self, items: Collection[str], today: date) -> int:
        """Count the delivered parcels that may hold any of these items. No items means all."""
        delivered = (each for each in self.parcels if each.progress(today) == Progress.DELIVERED)
        return sum(
            not (items and x.items) or not x.items.keys().isdisjoint(items) for x in delivered
        )

    def is_undated(self, today: date) -> bool:
        """Return whether all of the goods have left, and the shop does not say when."""
        all_left = self.progress(today) in (Progress.SHIPPED, Progress.DELIVERED)
        return all_left and not (self.shipped_on or self.delivered_on)

    def notifications(self) -> Iterator[Notification]:
        yield Notification(ORDERS)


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
    def removes_items(self) -> bool:
        """Whether the refund takes some items off an order that is still in the shop."""
        return self.unsent and bool(self.items)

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
        return (
            RefundStage.NEEDS_REVIEW
            if self.needs_review
            else RefundStage.GOODS
            if self.awaits_goods
            else RefundStage.DUE
        )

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


class Notice(Base):
    """The admins have been sent the message of this name, which is sent only once."""

    __tablename__ = "notices"

    name: Mapped[str] = mapped_column(primary_key=True)


class CustomerEmail(Base, HoldsUserData):
    """An email address that a person has given, with one of its orders."""

    __tablename__ = "customers"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    email: Mapped[str] = mapped_column(primary_key=True)
    proof: Mapped[str]
    """`code` proves every order of the address. With `email` or `phone`, each order needs a
    `ProvedOrder`.
    """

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
    """The order's address, or else its phone number. The proof ends if an import changes it."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        theirs = select(cls.order_id).filter_by(person_id=person_id)
        return {"orders": list(await tx.scalars(theirs))}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        theirs = select(cls.order_id).filter_by(person_id=scope.person_id)
        for order_id in list(await tx.scalars(theirs)):
            await tx.merge(ErasedProof(order_id=order_id))
        await tx.execute(delete(cls).filter_by(person_id=scope.person_id))


class ErasedProof(Base):
    """Somebody proved this order and then used /forget. The row does not say who."""

    __tablename__ = "erased_proofs"

    order_id: Mapped[str] = mapped_column(primary_key=True)


class DelayedRequest(Base, HoldsUserData):
    """This row keeps the date on which a buyer asked for a refund that the bot could not quote."""

    __tablename__ = "delayed_requests"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    order_id: Mapped[str] = mapped_column(primary_key=True)
    asked_at: Mapped[datetime]
    unlocked_at: Mapped[datetime | None]
    """The time at which an admin exempted this person from the order's limit on attempts."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        """Export nothing, because a row would tell a guesser that their attempt had matched."""
        return {}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).where(scope.covers(cls.person_id, cls.asked_at)))


class VerificationAttempt(Base):
    """An attempt to prove ownership of an order that has not succeeded yet.

    The row is kept for a day, even after /forget. Otherwise /forget would reset a guesser's limit.
    """

    __tablename__ = "ownership_attempts"

    key: Mapped[str] = mapped_column(primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    order_id: Mapped[str] = mapped_column(index=True)
    """The number as typed, in lower case. An order that does not exist has the same limit."""
    code: Mapped[str | None]
    """The code that was emailed, if the address was right."""
    at: Mapped[datetime] = mapped_column(default=now, index=True)
