"""What the assistant adds to the bot."""

from bot.assistant import facts, wishes

MODULES = (facts, wishes)
"""The tools and workflows in these modules are loaded as a plugin's are."""
