"""Telling a customer where an order is, parcel by parcel, and whether it is late."""

from datetime import date, timedelta
from enum import IntEnum, auto

from bot.api import Text
from bot.locales import joined
from bot.shop.orders.items import listed
from bot.shop.parcels import Parcel, Progress
from bot.shop.tables import Order
from bot.shop.texts import t

MAX_PARCELS_SHOWN = 10


class Lateness(IntEnum):
    """How much reason there is to think that goods are missing. An order has its parcels' most."""

    CLOSED = auto()
    """Nothing is owed, because the order is cancelled, refunded, replaced or not paid."""
    UNSHIPPED = auto()
    DELIVERED = auto()
    """The shop's record says delivered, which the customer may dispute."""
    NOT_DUE = auto()
    UNSURE = auto()
    """The parcel has left, the shop expects no date, and the usual days in transit are over."""
    LATE = auto()
    """The date that the shop expected has passed."""


class Whereabouts:
    def __init__(self, order: Order, today: date, transit_days: int) -> None:
        self._order, self._today, self._transit = order, today, timedelta(transit_days)
        self._parcels = order.parcels

    @property
    def lateness(self) -> Lateness:
        return Lateness.CLOSED if self._why_closed() else max(map(self._lateness, self._parcels))

    def text(self) -> Text:
        order, parcels = self._order, self._parcels
        if closed := self._why_closed():
            return closed
        if len(parcels) == 1:
            return self._block(parcels[0], "order", order=order.id)
        blocks = [
            self._block(parcel, "parcel", number=number)
            for number, parcel in enumerate(parcels[:MAX_PARCELS_SHOWN], start=1)
        ]
        hidden = len(parcels) - len(blocks)
        more = t("order.more_parcels", count=hidden) if hidden else None
        return joined([t("order.split", order=order.id), *blocks, more], "\n\n")

    def _why_closed(self) -> Text | None:
        order = self._order
        if order.cancelled:
            return t("order.cancelled", order=order.id)
        if order.progress(self._today) != Progress.UNSHIPPED:
            return None  # With cash on delivery, an unpaid order is on its way too.
        if order.unclear_status:
            return t("order.unclear", order=order.id)
        if order.refunded >= order.total > 0:
            return t("order.refunded", order=order.id)
        return t("order.unpaid", order=order.id) if order.unpaid else None

    def _block(self, parcel: Parcel, subject: str, **name: object) -> Text:
        """Describe a parcel. `subject` names the table of texts: `order` or `parcel`."""
        progress = parcel.progress(self._today)
        state, day = self._state(parcel)
        is_tracked = parcel.tracking_number or parcel.tracking_url
        lines = [
            t(f"{subject}.{state}", date=day, **name),
            listed(parcel.items) if parcel.items else None,
            None if progress == Progress.DELIVERED else self._arrival(parcel),
            t("order.carrier", carrier=parcel.carrier) if parcel.carrier else None,
            t("order.number", number=parcel.tracking_number) if parcel.tracking_number else None,
            parcel.tracking_url,
            t("order.untracked") if progress == Progress.SHIPPED and not is_tracked else None,
        ]
        return joined(lines)

    def _state(self, parcel: Parcel) -> tuple[str, date | None]:
        match parcel.progress(self._today):
            case Progress.DELIVERED:
                day, dated, undated = parcel.delivered_on, "delivered", "arrived"
            case Progress.SHIPPED:
                day, dated, undated = parcel.shipped_on, "shipped", "undated"
            case _:
                day, dated, undated = parcel.shipped_on, "planned", "waiting"
        return dated if day else undated, day

    def _arrival(self, parcel: Parcel) -> Text | None:
        if day := parcel.due_on:
            return t("order.expected" if day >= self._today else "order.overdue", date=day)
        if day := self._estimate(parcel):
            return t("order.estimate" if day >= self._today else "order.estimate_past", date=day)
        return None

    def _estimate(self, parcel: Parcel) -> date | None:
        return parcel.shipped_on + self._transit if parcel.shipped_on else None

    def _lateness(self, parcel: Parcel) -> Lateness:
        progress = parcel.progress(self._today)
        if progress == Progress.DELIVERED:
            return Lateness.DELIVERED
        if parcel.due_on and parcel.due_on < self._today:
            return Lateness.LATE
        if progress == Progress.UNSHIPPED:
            return Lateness.UNSHIPPED
        day = parcel.due_on or self._estimate(parcel)
        return Lateness.NOT_DUE if day and day >= self._today else Lateness.UNSURE
