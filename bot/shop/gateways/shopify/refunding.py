"""Working out the input of `refundCreate`: which lines come back, and which payments pay."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pydantic import AliasPath, Field

from bot.shop.gateways.gateway import Breakdown, Refusal
from bot.shop.gateways.shopify import queries
from bot.shop.gateways.shopify.api import Api, Record
from bot.shop.gateways.shopify.orders import ShopifyOrder, Units
from bot.shop.gateways.shopify.transactions import Amount, Money, Node, note_for, total
from bot.shop.money import rounded

_CREDIT = ("gift_card", "shopify_store_credit")


class _SuggestedLine(Units):
    location: Node | None = None


class _Suggestion(Record):
    maximum_refundable_set: Money
    shipping: Amount
    """This is what is left of the shipping's price, which may be without its tax."""
    refund_line_items: list[_SuggestedLine]


class _Suggested(Record):
    suggestion: _Suggestion = Field(validation_alias=AliasPath("order", "suggestedRefund"))


async def refund_input(
    api: Api,
    order: ShopifyOrder,
    amount: Decimal,
    reference: str,
    breakdown: Breakdown,
    *,
    sees_locations: bool,
) -> dict[str, Any]:
    """Build the input with reads alone. The ledger's amount is paid, whatever Shopify suggests."""
    currency = order.presentment_currency_code
    restocks = sees_locations and (breakdown.restock or breakdown.returned)
    lines = [] if breakdown.keeps_goods else list(_lines(order, reference, breakdown, restocks))
    asked = await api.run(
        _Suggested, queries.SUGGEST_REFUND, id=order.id, lines=lines, restocks=restocks
    )
    suggestion = asked.suggestion
    if not 0 < amount <= (most := suggestion.maximum_refundable_set):
        raise Refusal(f"Shopify can refund at most {most} {currency} of this order, not {amount}.")
    places = {x.line_item.id: x.location.id for x in suggestion.refund_line_items if x.location}
    for line in lines:
        if line["restockType"] != "NO_RESTOCK" and line["lineItemId"] in places:
            line["locationId"] = places[line["lineItemId"]]
        else:
            line["restockType"] = "NO_RESTOCK"
    share = min(breakdown.shipping, order.shipping) / (order.shipping or 1)
    shipping = rounded(suggestion.shipping.amount_set * share, currency)
    return {
        "orderId": order.id,
        "currency": currency,
        "note": note_for(reference),
        "notify": False,  # Shopify would write before the money has gone. The desk writes after.
        "refundLineItems": lines,
        "transactions": _transactions(order, amount),
        **({"shipping": {"amount": f"{shipping:f}"}} if shipping else {}),
    }


def _lines(
    order: ShopifyOrder, reference: str, breakdown: Breakdown, restocks: bool
) -> Iterator[dict[str, Any]]:
    """Yield the refund's lines, less any units that a failed attempt has booked already."""
    wanted, booked = Counter(breakdown.items), order.units_booked(reference)
    for name, item in order.named_lines():
        wanted -= Counter({name: booked[item.id]})
    for name, item in order.named_lines():
        count = min(wanted[name], item.refundable_quantity)
        wanted[name] -= count
        if restocks and item.restockable:
            unsent = min(count, item.unfulfilled_quantity) if breakdown.restock else 0
            sent = item.refundable_quantity - item.unfulfilled_quantity
            back = min(count - unsent, max(sent, 0)) if breakdown.returned else 0
            parts = {"CANCEL": unsent, "RETURN": back, "NO_RESTOCK": count - unsent - back}
        else:
            parts = {"NO_RESTOCK": count}
        for kind, quantity in parts.items():
            if quantity:
                yield {"lineItemId": item.id, "quantity": quantity, "restockType": kind}


def _transactions(order: ShopifyOrder, amount: Decimal) -> list[dict[str, Any]]:
    """Spread an amount over the payments. Gift cards come first, so that they never become cash."""
    refunds = [each for each in order.transactions if each.is_refund]
    transactions = []
    for payment in sorted(order.payments, key=lambda each: each.gateway not in _CREDIT):
        earlier = (x for x in refunds if x.parent_transaction == Node(id=payment.id))
        if (part := min(amount, payment.amount_set - total(earlier))) > 0:
            amount -= part
            transactions.append(
                {
                    "orderId": order.id,
                    "parentId": payment.id,
                    "gateway": payment.gateway,
                    "kind": "REFUND",
                    "amount": f"{part:f}",
                }
            )
    if amount:
        raise Refusal("Shopify has no payment to which it can send all of this refund.")
    return transactions
