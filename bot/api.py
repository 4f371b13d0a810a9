"""The public API: all that an owner's tools and workflows need. See docs/tools.md."""

from bot.chat.handoff import hand_over
from bot.locales import Text, quoted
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
    "Grounded",
    "Later",
    "Refused",
    "Report",
    "Settings",
    "Table",
    "Text",
    "User",
    "Verdict",
    "hand_over",
    "quoted",
    "tool",
    "workflow",
]
