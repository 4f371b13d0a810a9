"""What must be true of an order when a case is opened, and again when it is approved."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from bot.api import Context, Flow, Refused, Text, tool
from bot.shop.cases.table import Case
from bot.shop.orders import lookup
from bot.shop.orders.identify import identify
from bot.shop.orders.ownership import own_order
from bot.shop.parcels import Progress
from bot.shop.refunds import policy_file
from bot.shop.refunds.quotes import OrderBalance
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store.database import Tx


@dataclass(frozen=True)
class Conditions:
    unshipped: bool = False
    """Nothing of the order has left the shop, and it is not cancelled."""
    undelivered: bool = False
    """The order has not been delivered since the request. An earlier delivery may be disputed.

    With `replaces`, the delivery of any parcel that may hold the items counts.
    """
    replaces: bool = False
    """The items are neither refunded nor replaced. After approval, they cannot be refunded."""


@dataclass(frozen=True)
class OrderState:
    balance: OrderBalance
    today: date

    @classmethod
    async def of(cls, tx: Tx, home: Path, order: Order) -> "OrderState":
        return cls(await OrderBalance.read(tx, order.id), policy_file.today(home))

    @property
    def progress(self) -> Progress:
        return self.balance.order.progress(self.today)

    @property
    def closed(self) -> Text | None:
        """Why the customer has nothing left of this order to ask about, if that is so."""
        order = self.balance.order
        if order.cancelled:
            return t("case.order_cancelled", order=order.id)
        return t("case.all_settled", order=order.id) if self.balance.is_settled else None

    def record_in(self, case: Case, conditions: Conditions) -> None:
        case.order_id = self.balance.order.id
        case.external_refunded = self.balance.external_refunded
        if conditions.replaces and not case.items:
            case.items = dict(self.balance.kept)
        case.parcels_delivered = self.balance.order.parcels_delivered(case.items, self.today)

    def obstacle(self, conditions: Conditions, case: Case) -> Text | None:
        """Return which of the conditions does not hold, in words for both sides."""
        number = self.balance.order.id
        if (conditions.unshipped or conditions.replaces) and self.closed:
            return self.closed
        if conditions.unshipped and self.progress != Progress.UNSHIPPED:
            return t("case.too_late", order=number)
        delivered = self.balance.order.parcels_delivered(case.items, self.today)
        matters = conditions.replaces or self.progress == Progress.DELIVERED
        if conditions.undelivered and matters and delivered > case.parcels_delivered:
            return t("case.arrived", order=number)
        if conditions.replaces and not Counter(case.items) <= self.balance.kept:
            return t("case.items_settled")
        if conditions.replaces and self.balance.external_refunded > case.external_refunded:
            return t("case.refunded_since", order=number)
        return None

    def require(self, conditions: Conditions, case: Case) -> None:
        if obstacle := self.obstacle(conditions, case):
            raise Refused(obstacle)


@dataclass(frozen=True)
class OrderFacts:
    """A workflow chooses its questions by these facts."""

    number: str
    progress: Progress
    items: dict[str, int]
    """The quantity of each item that is neither refunded nor replaced, by name."""
    closed: Text | None
    """Why nothing is left to ask about, if the order is cancelled, refunded or replaced."""
    paid: bool
    held_back: dict[str, int] = field(default_factory=dict)
    """The items of a partly shipped order that are still in the shop."""


@tool(repeatable=True, timeout=180)
async def order_facts(ctx: Context, order: str) -> OrderFacts:
    """Return how far one of the customer's orders has come, and which items they still have."""
    await lookup.refresh(ctx, order)
    async with ctx.read() as tx:
        found = await own_order(tx, ctx, order)
        state = await OrderState.of(tx, ctx.home, found)
    paid = found.total > 0 and not found.unpaid
    kept, held_back = dict(state.balance.kept), dict(state.balance.held_back(state.today))
    return OrderFacts(found.id, state.progress, kept, state.closed, paid, held_back)


def find_order(flow: Flow) -> OrderFacts | None:
    """Return the order that the customer has proved theirs, or None after a hand-off."""
    number = identify(flow)
    return None if number is None else flow.call(order_facts, order=number)
