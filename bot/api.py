"""The public API: what tools and workflows need, with `bot.shop.api`. See docs/tools.md."""

from bot.chat.handoff.handing_over import hand_over
from bot.locales import Text, joined, quoted
from bot.runtime.plugins.settings import Settings
from bot.runtime.plugins.tables import Table
from bot.runtime.time_zones import ask_zone, user_zone
from bot.runtime.tools.context import Context, User
from bot.runtime.tools.definition import Amendment, Card, Later, Refused, Report, tool
from bot.runtime.tools.signature import Grounded
from bot.runtime.workflows.definition import Button, Offer, workflow
from bot.runtime.workflows.flow import Declined, Failed, Flow
from bot.runtime.workflows.gathering import Gathered, gather
from bot.store.tables import Verdict

__all__ = [
    "Amendment",
    "Button",
    "Card",
    "Context",
    "Declined",
    "Failed",
    "Flow",
    "Gathered",
    "Grounded",
    "Later",
    "Offer",
    "Refused",
    "Report",
    "Settings",
    "Table",
    "Text",
    "User",
    "Verdict",
    "ask_zone",
    "gather",
    "hand_over",
    "joined",
    "quoted",
    "tool",
    "user_zone",
    "workflow",
]
