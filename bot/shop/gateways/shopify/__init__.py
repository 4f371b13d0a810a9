"""Orders, refunds, products and policies through Shopify's Admin GraphQL API."""

from bot.shop.gateways.shopify.api import AppKeys
from bot.shop.gateways.shopify.shop import Shopify

__all__ = ["AppKeys", "Shopify"]
