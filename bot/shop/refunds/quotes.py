"""Calculating the refund that is due on an order. Every quoted amount comes from this module."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from decimal import Decimal

from bot.api import Text
from bot.locales import joined
from bot.shop.money import money, rounded
from bot.shop.orders.items import listed
from bot.shop.refunds import ledger, terms
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Order, Refund, Status
from bot.shop.texts import t
from bot.store.database import Tx

Items = Mapping[str, int]
"""The quantity of each item, by name. An empty mapping means all that has not been returned."""

DATE_KEPT = timedelta(days=30)
"""For this long, a new request can keep the date of an expired, cancelled or delayed one."""


def keeps_goods(refund: Refund) -> bool:
    """Return whether a refund is a discount, or a claim that an admin has lowered to one."""
    is_lowered_claim = refund.claim and ledger.latest(refund, "lowered") is not None
    return refund.is_discount or (is_lowered_claim and not ledger.latest(refund, "goods_received"))


@dataclass(frozen=True)
class Quote:
    amount: Decimal
    currency: str
    why: Text
    """The rule behind the amount, in words that suit both the customer and the admins."""
    percent: Decimal
    with_shipping: bool
    counted_on: date
    claimable: bool
    """If true, some of the order is not yet refunded, so the customer can report faulty goods."""
    returnable: dict[str, int]
    """The items that can be returned separately. Empty if the order can only be returned whole."""
    contested: bool = False
    """Another account has asked for a refund of this order, so the customer may need a person."""
    items: dict[str, int] = field(default_factory=dict)
    """The items that the amount is for: those asked for, less any that the policy excludes."""
    fee: Decimal = Decimal(0)
    withdrawal: bool = False
    unsent: bool = False
    """If true, none of the goods that the amount is for has left the shop."""
    held_back: dict[str, int] = field(default_factory=dict)
    """The items of a partly shipped order that are still in the shop, and can be cancelled."""
    left: dict[str, int] = field(default_factory=dict)
    """How many of each item bought are neither refunded nor replaced, if their prices are known."""
    reported: dict[str, int] | None = None
    """The items of the customer's waiting request for a replacement or a part, if there is one."""
    missed: bool = False
    """If true, the customer has reported the parcel lost, and none has been delivered since."""
    stoppable: bool = False
    """If true, goods are unsent and still ordered, so the customer can ask to cancel them."""
    under_way: Text | None = None
    """The status of the customer's approved returns on this order, and how to send their goods."""
    advice: Text | None = None
    """Only the customer reads this, as in "You pay the return postage"."""

    @property
    def for_customer(self) -> Text:
        return joined([self.why, self.advice])


@dataclass(frozen=True)
class OrderBalance:
    """An order, and what has been refunded of it."""

    order: Order
    refunds: Sequence[Refund]
    external_refunded: Decimal

    @classmethod
    async def read(cls, tx: Tx, number: str) -> "OrderBalance":
        return cls.of(await tx.get_one(Order, number), await ledger.of_order(tx, number))

    @classmethod
    def of(cls, order: Order, refunds: Sequence[Refund]) -> "OrderBalance":
        return cls(order, refunds, ledger.external_refunded(order, refunds))

    @property
    def refunded(self) -> Decimal:
        in_ledger = ledger.total(ledger.reserving(self.refunds))
        return min(in_ledger + self.external_refunded, self.order.total)

    @property
    def kept(self) -> Counter[str]:
        """The items that are neither refunded nor replaced, as far as the bot knows."""
        return Counter() if self.is_settled else self._left()

    @property
    def is_settled(self) -> bool:
        """Whether all the goods are refunded or replaced."""
        order, refunded = self.order, self.refunded
        final = [x for x in ledger.reserving(self.refunds) if not keeps_goods(x)]
        parts = [*self._replaced(), *(refund.items for refund in final)]
        paid_back = refunded > 0 and refunded >= order.total - order.shipping
        return paid_back or not all(parts) or bool(order.items and not self._left())

    def held_back(self, today: date) -> Counter[str]:
        """Return the items that are still to be sent, if the rest of the order has left."""
        waiting = self.order.unshipped(today) if self.order.has_left(today) else Counter()
        # The shop's data may still list items that were refunded or removed instead of sent.
        settled = self.order.bought - self.kept
        return Counter() if self.order.cancelled else (waiting - settled) & self.kept

    def quote(
        self,
        policy: RefundPolicy,
        today: date,
        items: Items,
        *,
        claim: bool = False,
        cancel: bool = False,
        first_tried: date | None = None,
    ) -> Quote:
        """Return what is due for these items, with the explanation.

        `first_tried` is an earlier day on which the customer asked and the bot could not quote.
        """
        order, day = self.order, self._first_asked(today, first_tried)
        if obstacle := self._obstacle(items):
            return Quote(Decimal(0), order.currency, obstacle, Decimal(0), False, day, False, {})
        choose = terms.of_claim if claim else terms.of_cancellation if cancel else terms.of_return
        held_back = self.held_back(today)
        is_held_back = cancel and bool(items) and Counter(items) <= held_back
        choose = terms.of_held_back if is_held_back else choose
        chosen, left = choose(policy, order, today if cancel else day), self._left()
        if order.cancelled and not claim and self._refunded_unsent():
            chosen = terms.Terms(terms.NOTHING, t("rule.cancellation_settled"))
        excluded = Counter({name: left[name] for name in left if policy.excludes(name)})
        if claim or cancel or order.cancelled or not chosen.percent:
            excluded.clear()
        asked = Counter(items) or left
        if refused := asked & excluded:
            items = asked - excluded if self._itemised() else {}
            why = t("rule.excluded", items=listed(refused))
            with_why = replace(chosen, why=joined([why, chosen.why]))
            chosen = with_why if items else terms.Terms(terms.NOTHING, why)
        returnable, has_left = left - excluded, order.has_left(today)
        return Quote(
            amount=self.due(chosen.percent, chosen.with_shipping, items, chosen.fee),
            currency=order.currency,
            why=self._explained(chosen, items),
            advice=None if self.refunded == order.total else chosen.advice,
            percent=chosen.percent,
            with_shipping=chosen.with_shipping,
            counted_on=day,
            claimable=self.due(terms.EVERYTHING, True, {}) > 0,
            returnable=dict(returnable) if self._itemised() and returnable.total() > 1 else {},
            items=dict(items),
            left={name: left[name] for name in order.bought} if self._itemised() else {},
            fee=chosen.fee,
            withdrawal=chosen.withdrawal,
            unsent=is_held_back or not has_left,
            held_back=dict(held_back),
            stoppable=bool(held_back) or not (has_left or order.cancelled or self.refunded),
        )

    def due(
        self,
        percent: Decimal,
        with_shipping: bool,
        items: Items,
        fee: Decimal = Decimal(0),
        before: int | None = None,
    ) -> Decimal:
        """Return the amount due on these terms.

        An earlier return of items removes those items from the order, as a replacement does. Any
        other earlier refund is subtracted from the amount due. Of a discount, each item bears its
        share. `before` is the id of the refund in question, which no later discount lowers.
        """
        order, left, itemised = self.order, self._left(), self._itemised()
        if (replaced := self._replaced()) and not itemised:
            return rounded(Decimal(0), order.currency)
        returns = self._returns() if itemised else []
        returned = order.returned if itemised else Decimal(0)
        goods = max(order.total - order.shipping - returned, Decimal(0))
        kept = goods * (self._price_fraction(left) if returns or replaced else 1)
        shipping = order.shipping if with_shipping and (left or not returns) and not replaced else 0
        borne, share = self._discount_shares(items, before) if itemised else (0, 0)
        others = max(self.refunded - ledger.total(returns) - returned - borne, Decimal(0))
        due = (kept + shipping) * percent / 100 - others
        if itemised and items and Counter(items) != left:
            value = goods * self._price_fraction(Counter(items) & left)
            due = min(due, value * percent / 100 - share)
        remaining = Decimal(0) if order.unpaid else order.total - self.refunded
        return rounded(max(min(due - fee, remaining), Decimal(0)), order.currency)

    def allows(self, refund: Refund) -> Decimal:
        """Return the most that a refund can be on its own terms. `refunds` must not include it."""
        if refund.currency != self.order.currency:
            return Decimal(0)
        return self.due(refund.percent, refund.with_shipping, refund.items, refund.fee, refund.id)

    def value(self, items: Items) -> Decimal:
        """Return what was paid for these items, or for all the goods if that is not known."""
        goods = self.order.total - self.order.shipping
        is_known = items and items.keys() <= self.order.bought.keys() and self._itemised()
        share = self._price_fraction(items) if is_known else 1
        return rounded(goods * share, self.order.currency)

    def can_price(self, items: Items) -> bool:
        """Return whether a return of these items has a known value. A whole order always has."""
        whole = Counter(items) == self.order.bought and not self._returns()
        return not items or whole or self._itemised()

    def _discount_shares(self, items: Items, before: int | None) -> tuple[Decimal, Decimal]:
        """Return how much of the discounts earlier returns have borne, and these items' share."""
        left, borne, rest = self.order.bought, Decimal(0), Decimal(0)

        def share_of(some: Items) -> Decimal:
            part, whole = self._price_fraction(Counter(some) & left), self._price_fraction(left)
            return rounded(rest * part / whole, self.order.currency) if whole else Decimal(0)

        for refund in ledger.reserving(self.refunds):
            if refund.is_discount and (before is None or refund.id < before):
                rest += refund.amount
            elif refund.items:
                share = share_of(refund.items)
                borne, rest, left = borne + share, rest - share, left - Counter(refund.items)
        return borne, share_of(items)

    def _explained(self, chosen: terms.Terms, items: Items) -> Text:
        order, notes = self.order, [chosen.why]
        if chosen.percent and order.shipping and not chosen.with_shipping:
            notes.append(t("rule.less_shipping", amount=money(order.shipping, order.currency)))
        if chosen.percent and chosen.fee:
            notes.append(t("rule.less_fee", amount=money(chosen.fee, order.currency)))
        if self.refunded and self.refunded == order.total:
            notes = [t("rule.all_refunded")]
        if self.refunded:
            notes.append(t("rule.less_earlier", amount=money(self.refunded, order.currency)))
        if self._replaced():
            notes.append(t("rule.less_replaced"))
        if not items and self._itemised() and order.bought != self.kept and self.kept:
            notes.append(t("rule.what_is_left", items=listed(self.kept)))
        if items and not self._price_fraction(items):
            notes.append(t("rule.free"))
        return joined(notes)

    def _obstacle(self, items: Items) -> Text | None:
        """Return why code cannot work out an amount, if it cannot."""
        if self.order.unclear:
            return t("rule.unclear")
        if ledger.unmatched(self.order, self.refunds):
            return t("rule.unmatched")
        if self._replaced() and not (self._itemised() and self._left()):
            return t("rule.replaced")
        return t("rule.whole_only") if items and not self._itemised() else None

    def _first_asked(self, today: date, first_tried: date | None) -> date:
        """Return the date that selects the tier.

        A request that expired, or that the bot cancelled, passes its date to the next request for
        `DATE_KEPT`, unless another refund has been approved since.
        """
        day = first_tried if first_tried and today - first_tried <= DATE_KEPT else today
        for refund in reversed(self.refunds):
            if refund.approved_at:
                break
            lapsed = refund.status in (Status.EXPIRED, Status.CANCELLED)
            recent = today - refund.counted_on <= DATE_KEPT
            if lapsed and recent and not ledger.latest(refund, "withdrawn"):
                day = min(day, refund.counted_on)
        # With a date before its arrival, an order that has since arrived would seem undelivered.
        arrived = self.order.delivered_on or self.order.shipped_on
        return max(day, arrived) if arrived and arrived <= today else day

    def _refunded_unsent(self) -> bool:
        """Return whether the whole order was refunded before shipping, and so cancelled."""
        return any(each.unsent and not each.items for each in ledger.reserving(self.refunds))

    def _returns(self) -> list[Refund]:
        return [refund for refund in ledger.reserving(self.refunds) if refund.items]

    def _replaced(self) -> list[Items]:
        return list((self.order.replacements or {}).values())

    def _itemised(self) -> bool:
        """Return whether code knows which items are left, and what was paid for each."""
        order, names = self.order, self.order.bought
        known = all(name in names for refund in self._returns() for name in refund.items)
        if order.returned:  # The shop's own returns may be the ledger's, unless it paid those.
            are_apart = all(each.gateway in ledger.SHOP_GATEWAYS for each in self._returns())
            known &= order.returned <= order.refunded and are_apart
        known &= all(items and items.keys() <= names.keys() for items in self._replaced())
        return known and order.splittable and self._price_fraction(names) > 0

    def _left(self) -> Counter[str]:
        left = self.order.bought
        for refund in self._returns():
            left -= Counter(refund.items)
        for items in self._replaced():
            left -= Counter(items)
        return left

    def _price_fraction(self, items: Items) -> Decimal:
        """Return the items' share of the price of all the goods, from 0 to 1.

        Valuing items by this share spreads a discount or a tax on the whole order over them.
        """
        prices = {line["name"]: Decimal(line["price"]) for line in self.order.items}
        whole = sum(prices[name] * count for name, count in self.order.bought.items())
        part = sum(prices.get(name, Decimal(0)) * count for name, count in items.items())
        return Decimal(part) / whole if whole else Decimal(0)
