"""This package converts documents, web pages, photos and voice notes into a model's input."""

from typing import Literal

from bot.locales import Text, in_each_language, t
from bot.locales.catalogue import locale_of

Limit = Literal[
    "large", "long", "pages", "characters", "pixels", "side", "memory", "slow", "result"
]
FaqReason = Literal[
    "faq_kind", "old_workbook", "columns", "ambiguous", "quotes", "unanswered", "drafts"
]
LinkRefusal = Literal["not_public", "port", "password", "redirects"]
LinkFailure = Literal["unreachable", "late", "gone", "denied", "status", "no_article"]
CardReason = Literal["no_card", "bare_picture", "card_syntax", "card_field", "long_card"]
FileReason = Literal["damaged", "locked", "empty", "kind", "interrupted"]
Reason = Limit | FaqReason | LinkRefusal | LinkFailure | CardReason | FileReason


class Unreadable(Exception):
    """A file or a page cannot be used. `limit` is the number that the reason's text names."""

    def __init__(self, reason: Reason, limit: float = 0, **details: Text) -> None:
        super().__init__(reason, limit)
        self.reason, self.limit, self.details = reason, limit, details

    @property
    def text(self) -> dict[str, str]:
        return t(f"unreadable.{self.reason}", limit=written(self.limit), **self.details)


def written(number: float) -> dict[str, str]:
    """Return the number as each language writes it, such as 65,535 and 65.535."""
    from babel.numbers import format_decimal

    return in_each_language(lambda language: format_decimal(number, locale=locale_of(language)))
