"""The shop's public API: the parts from which its own flows are made. See docs/tools.md."""

from bot.shop.cases.conditions import OrderFacts, find_order
from bot.shop.cases.items import pick_items
from bot.shop.cases.request import ask_admins

__all__ = ["OrderFacts", "ask_admins", "find_order", "pick_items"]
