"""Orders, their tracking, refunds and products through WooCommerce's REST API, version 3."""

from bot.shop.gateways.woocommerce.shop import WooCommerce

__all__ = ["WooCommerce"]
