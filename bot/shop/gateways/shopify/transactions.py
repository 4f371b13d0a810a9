"""Models of Shopify's payments and refunds, and what their statuses mean for the money."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from bot.shop.gateways.gateway import Outcome, Payout
from bot.shop.gateways.shopify.api import Page, Record

_OUTCOMES = {
    "SUCCESS": Outcome.PAID,
    "PENDING": Outcome.PENDING,
    "AWAITING_RESPONSE": Outcome.PENDING,
    "FAILURE": Outcome.REFUSED,
    "ERROR": Outcome.REFUSED,
}


def _presentment(bag: Any) -> Any:
    return (bag.get("presentmentMoney") or {}).get("amount") if isinstance(bag, dict) else bag


Money = Annotated[Decimal, BeforeValidator(_presentment)]


class Node(Record):
    id: str


class Amount(Record):
    amount_set: Money


def total(amounts: Iterable[Amount]) -> Decimal:
    return sum((each.amount_set for each in amounts), Decimal(0))


class Transaction(Node, Amount):
    kind: str
    status: str
    error_code: str | None = None
    gateway: str | None = None
    manual_payment_gateway: bool = False
    parent_transaction: Node | None = None

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES.get(self.status, Outcome.UNKNOWN)

    @property
    def is_payment(self) -> bool:
        return self.kind in ("SALE", "CAPTURE") and self.outcome == Outcome.PAID

    @property
    def is_refund(self) -> bool:
        """Whether this has sent money back, or may yet."""
        return self.kind == "REFUND" and self.outcome != Outcome.REFUSED


def note_for(reference: str) -> str:
    return f"Refund [sportello:{reference}]"


class Noted(Record):
    note: str | None

    @property
    def reference(self) -> str | None:
        tag = re.search(r"\[sportello:([\w-]+)\]", self.note or "")
        return tag[1] if tag else None


class Refund(Node, Noted):
    transactions: Page[Transaction]

    def payout(self) -> Payout:
        """A refund is only a record. Its transactions say whether money has moved."""
        every = [each for each in self.transactions.nodes if each.kind == "REFUND"]
        live = [each for each in every if each.is_refund]
        causes = ", ".join(x.error_code or x.status for x in every if not x.is_refund)
        if every and not live:
            outcome, detail = Outcome.REFUSED, f"Shopify's payment provider refused it ({causes})."
        elif not every:
            outcome, detail = Outcome.UNKNOWN, "Shopify has recorded the refund with no payment."
        elif len(live) < len(every):
            outcome = Outcome.UNKNOWN
            detail = f"Only {total(live)} of {total(every)} went ({causes}). Pay the rest by hand."
        elif any(each.outcome == Outcome.UNKNOWN for each in live):
            outcome, detail = Outcome.UNKNOWN, "Shopify does not know whether the money went."
        else:
            is_paid = all(each.outcome == Outcome.PAID for each in live)
            outcome, detail = Outcome.PAID if is_paid else Outcome.PENDING, ""
        return Payout(outcome, total(live or every), self.reference, self.id, detail)
