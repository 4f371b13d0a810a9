"""The interface that every payment service implements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum, auto
from typing import Protocol

from bot.errors import OperatorError
from bot.shop.tables import Order

TIMEOUT_SECONDS = 60.0
SHORT_KEY = 10
TITLES = {"shopify": "Shopify", "stripe": "Stripe", "woocommerce": "WooCommerce"}
"""The admins hear of each gateway's outages under these names."""


class GatewayError(OperatorError):
    """A request to a gateway failed. Outside `pay`, no money moved and a retry is safe."""


class Refusal(GatewayError):
    """The service certainly did not carry out the request. `code` is its own error code."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Unreachable(Refusal):
    """The request was never sent."""


class Outcome(StrEnum):
    PAID = auto()
    PENDING = auto()
    """The service accepted the refund, which may still fail. `Gateway.refunds` tells later."""
    REFUSED = auto()
    """The refund was certainly not paid."""
    UNKNOWN = auto()
    """The refund may have been paid. Look for it in `Gateway.refunds`, and never simply retry."""


@dataclass(frozen=True)
class Payout:
    """A refund as the service sees it."""

    outcome: Outcome
    amount: Decimal
    reference: str | None
    """The bot's reference for the refund, or its `shortened` form. A dashboard's has none."""
    id: str | None = None
    """The service's id for the refund."""
    detail: str = ""
    """The reason why the refund is not paid, for an admin. It never contains a secret."""


@dataclass(frozen=True)
class Breakdown:
    """What a refund pays for. It never changes the amount, which may be below the items' price."""

    items: Mapping[str, int] = field(default_factory=dict)
    """The quantity of each item, by its name in `Order.items`. It is empty if none is known."""
    shipping: Decimal = Decimal(0)
    """The part of the amount that is for delivery, with its tax."""
    keeps_goods: bool = False
    """If true, the refund only lowers the items' price, so none of them counts as returned."""
    restock: bool = False
    """If true, the items never left the shop, so they go back into its stock."""
    returned: bool = False
    """If true, the customer sent the items back with no complaint, and the shop has them."""


@dataclass(frozen=True)
class KeyCheck:
    """What reading with a key has shown, in sentences for the owner."""

    missing: Sequence[str] = ()
    """Each sentence names a permission that the bot needs and the key lacks."""
    notes: Sequence[str] = ()


class Gateway(Protocol):
    name: str
    may_fail_later: bool
    """If true, a paid refund can still fail, so the bot looks it up again for some weeks."""

    def handles(self, order: Order) -> bool: ...

    async def probe(self) -> None:
        """Make one request that changes nothing, so that the end of an outage is noticed."""
        ...

    async def check(self) -> KeyCheck:
        """Try the key, with reads alone.

        Raise `GatewayError` if the service cannot be reached, or does not accept the key at all.
        """
        ...

    async def refunds(self, order: Order) -> list[Payout]:
        """Return all the order's refunds, whoever made them, including the failed ones.

        Raise `GatewayError` if the list cannot be read.
        """
        ...

    async def pay(
        self, order: Order, amount: Decimal, reference: str, breakdown: Breakdown
    ) -> Payout:
        """Send one request to pay a refund. Return the outcome, and do not raise on failure.

        `reference` identifies this attempt for ever, even after a restore. It consists of letters,
        digits, `-` and `_`. The outcome describes this call only, so check `refunds` for earlier
        attempts first.
        """
        ...


def outcome_of(error: GatewayError) -> Outcome:
    """Return the outcome of a request to pay that has raised this error."""
    return Outcome.REFUSED if isinstance(error, Refusal) else Outcome.UNKNOWN


def shortened(reference: str) -> str:
    """Return a form of a reference that a customer can read, and that is unique in its order."""
    key, dash, attempt = reference.rpartition("-")
    return key[:SHORT_KEY] + dash + attempt


def redact(secrets: tuple[str, ...], text: str) -> str:
    """Remove the secrets from a service's message, and shorten it for a log or a card."""
    for secret in secrets:
        text = text.replace(secret, "…")
    return " ".join(text.split())[:300]
