"""What the assistant adds to the bot."""

from types import ModuleType

MODULES: tuple[ModuleType, ...] = ()
"""The tools and workflows in these modules are loaded as a plugin's are."""
