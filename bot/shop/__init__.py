"""The shop: orders, refunds and payment gateways, built on `bot.api`."""
