"""The name and the opening hours of the business that runs the bot.

Like the catalogue of texts, these hold for the whole process. The shop supplies them, so that the
layers below it can use them without importing it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from bot.business.opening_hours import OpeningHours


@dataclass(frozen=True)
class Business:
    name: str = ""
    hours: OpeningHours = field(default_factory=OpeningHours)


_current: Callable[[], Business] = Business


def use(current: Callable[[], Business]) -> None:
    """`current` is called at each use, because the owner can change either while the bot runs."""
    global _current
    _current = current


def name() -> str:
    return _current().name


def hours() -> OpeningHours:
    return _current().hours
