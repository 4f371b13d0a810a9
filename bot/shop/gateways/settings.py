"""Reading the settings of the payment services."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from bot.environment import Environment, checked_address, checked_secret
from bot.errors import MissingExtra, OperatorError
from bot.outages import OutageMonitor
from bot.shop.gateways.gateway import Gateway
from bot.shop.gateways.shopify import AppKeys, Shopify
from bot.shop.gateways.woocommerce import WooCommerce
from bot.shop.orders.shops import Shop
from bot.shop.tables import Order


@dataclass(frozen=True)
class Gateways:
    woocommerce: WooCommerce | None = None
    stripe: Gateway | None = None
    shopify: Shopify | None = None

    def __iter__(self) -> Iterator[Gateway]:
        """Yield the gateways that are set up, the preferred one first.

        A live shop is preferred to Stripe, so that the shop's own records show the refund.
        """
        return filter(None, (self.woocommerce, self.shopify, self.stripe))

    @property
    def shop(self) -> Shop | None:
        """The live shop, if one is set up."""
        return self.woocommerce or self.shopify

    def for_order(self, order: Order) -> Gateway | None:
        """Return the gateway that refunds this order, or None if it must be refunded by hand."""
        return next((gateway for gateway in self if gateway.handles(order)), None)


class Settings(Environment):
    shopify_url: str | None = None
    shopify_token: SecretStr | None = None
    shopify_client_id: SecretStr | None = None
    shopify_client_secret: SecretStr | None = None
    stripe_key: SecretStr | None = None
    stripe_url: str = "https://api.stripe.com"
    woo_url: str | None = None
    woo_key: SecretStr | None = None
    woo_secret: SecretStr | None = None


def load(home: Path, outages: OutageMonitor | None = None) -> Gateways:
    """Build the gateways from the environment and the `.env` files, without contacting them."""
    settings = Settings.read(home)
    woocommerce, shopify = _woocommerce(settings, outages), _shopify(settings, outages)
    if woocommerce and shopify:
        raise OperatorError(
            "SPORTELLO_WOO_URL and SPORTELLO_SHOPIFY_URL are both set. A bot serves one live "
            "shop, because two could have the same order number."
        )
    return Gateways(woocommerce, _stripe(settings, outages), shopify)


def _shopify(settings: Settings, outages: OutageMonitor | None) -> Shopify | None:
    token = settings.shopify_token
    has_app = settings.shopify_client_id or settings.shopify_client_secret
    if not (settings.shopify_url or token or has_app):
        return None
    url = checked_address("SHOPIFY_URL", settings.shopify_url)
    if urlsplit(url).path:
        raise OperatorError(
            "SPORTELLO_SHOPIFY_URL must be the shop's root address, with no path, "
            "such as https://NAME.myshopify.com."
        )
    if bool(token) == bool(has_app):
        raise OperatorError(
            "Shopify needs either SPORTELLO_SHOPIFY_CLIENT_ID and SPORTELLO_SHOPIFY_CLIENT_SECRET, "
            "or SPORTELLO_SHOPIFY_TOKEN, and not both."
        )
    if token:
        return Shopify(url, checked_secret("SHOPIFY_TOKEN", token), outages=outages)
    keys = AppKeys(
        checked_secret("SHOPIFY_CLIENT_ID", settings.shopify_client_id),
        checked_secret("SHOPIFY_CLIENT_SECRET", settings.shopify_client_secret),
    )
    return Shopify(url, keys, outages=outages)


def _woocommerce(settings: Settings, outages: OutageMonitor | None) -> WooCommerce | None:
    if not (settings.woo_url or settings.woo_key or settings.woo_secret):
        return None
    return WooCommerce(
        checked_address("WOO_URL", settings.woo_url),
        checked_secret("WOO_KEY", settings.woo_key),
        checked_secret("WOO_SECRET", settings.woo_secret),
        outages=outages,
    )


def _stripe(settings: Settings, outages: OutageMonitor | None) -> Gateway | None:
    if not settings.stripe_key:
        return None
    try:
        from bot.shop.gateways.stripe import Stripe
    except ModuleNotFoundError:
        raise MissingExtra("SPORTELLO_STRIPE_KEY", "stripe") from None
    return Stripe(
        checked_secret("STRIPE_KEY", settings.stripe_key),
        checked_address("STRIPE_URL", settings.stripe_url),
        outages=outages,
    )
