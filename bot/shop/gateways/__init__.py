"""The payment services that pay refunds. `Gateways.for_order` picks the one for an order."""

from bot.shop.gateways.gateway import Gateway, GatewayError, Outcome, Payout
from bot.shop.gateways.settings import Gateways, load

__all__ = ["Gateway", "GatewayError", "Gateways", "Outcome", "Payout", "load"]
