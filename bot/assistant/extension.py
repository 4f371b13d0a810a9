"""What the assistant adds to the bot."""

from bot.assistant import facts, wishes
from bot.assistant.reminders import follow_up
from bot.assistant.reminders import tools as reminder_tools
from bot.assistant.reminders import workflows as reminders

MODULES = (facts, wishes, reminders, reminder_tools, follow_up)
"""The tools and workflows in these modules are loaded as a plugin's are."""
