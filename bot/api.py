"""The public API: what tools and workflows need, with `bot.shop.api`. See docs/tools.md."""

from bot.chat.handing_over import hand_over
from bot.locales import Text, quoted
from bot.runtime.gathering import Gathered, gather
from bot.runtime.plugins.settings import Settings
from bot.runtime.plugins.tables import Table
from bot.runtime.tools.context import Context, User
from bot.runtime.tools.definition import Amendment, Card, Grounded, Later, Refused, Report, tool
from bot.runtime.workflows import Declined, Failed, Flow, workflow
from bot.store.tables import Verdict

__all__ = [
    "Amendment",
    "Card",
    "Context",
    "Declined",
    "Failed",
    "Flow",
    "Gathered",
    "Grounded",
    "Later",
    "Refused",
    "Report",
    "Settings",
    "Table",
    "Text",
    "User",
    "Verdict",
    "gather",
    "hand_over",
    "quoted",
    "tool",
    "workflow",
]
