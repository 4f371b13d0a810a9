"""The payment services that pay refunds. `Gateways.for_order` picks the one for an order."""

from bot.shop.gateways.gateway import TITLES, Breakdown, Gateway, GatewayError, Outcome, Payout
from bot.shop.gateways.settings import Gateways, load

__all__ = [
    "TITLES",
    "Breakdown",
    "Gateway",
    "GatewayError",
    "Gateways",
    "Outcome",
    "Payout",
    "load",
]
