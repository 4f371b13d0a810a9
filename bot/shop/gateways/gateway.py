"""What the ledger needs of a payment service."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto
from typing import Protocol

from bot.errors import OperatorError
from bot.shop.tables import Order

TIMEOUT_SECONDS = 60.0


class GatewayError(OperatorError):
    """A question went unanswered. No money moved, and it is safe to ask again."""


class Outcome(StrEnum):
    PAID = auto()
    PENDING = auto()
    """Accepted, and may still fail. `refunds` tells later."""
    REFUSED = auto()
    """Surely not paid."""
    UNKNOWN = auto()
    """Perhaps paid. Look for it in `refunds`; never just pay again."""


@dataclass(frozen=True)
class Payout:
    """A refund as the service sees it."""

    outcome: Outcome
    amount: Decimal
    reference: str | None
    """Ours. A refund made in the shop's dashboard has none."""
    id: str | None = None
    """The service's."""
    detail: str = ""
    """Why it is not paid, for an admin. It may quote the service, but never a secret."""


class Gateway(Protocol):
    name: str

    def handles(self, order: Order) -> bool: ...

    async def refunds(self, order: Order) -> list[Payout]:
        """All of the order's, whoever made them and however they ended, or a GatewayError."""
        ...

    async def pay(self, order: Order, amount: Decimal, reference: str) -> Payout:
        """Ask once, and return what happened rather than raise.

        `reference` names this refund for ever, even across a restored backup, in letters,
        digits, `-` and `_`. The outcome speaks of this call alone, so look in `refunds` first.
        """
        ...


def without(secrets: tuple[str, ...], words: str) -> str:
    """A service's words, which may echo what it was sent, made fit for a log or a card."""
    for secret in secrets:
        words = words.replace(secret, "…")
    return " ".join(words.split())[:300]
