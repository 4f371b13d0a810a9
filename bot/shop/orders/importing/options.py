"""The options that resolve an ambiguous file, and the errors that refuse a file."""

from dataclasses import dataclass
from typing import Any, Literal

from bot.errors import OperatorError
from bot.locales import Text, quoted
from bot.media import written
from bot.shop.texts import t


@dataclass(frozen=True)
class Options:
    dates: Literal["dmy", "mdy"] | None = None
    decimal: Literal["comma", "point"] | None = None
    currency: str | None = None
    """The currency of the orders that name none."""


class Phrase:
    """A phrase is a key of `[shop.import_refused]` with its placeholders. `str` gives its English.

    The text is looked up when it is read, because the parser's process lacks the owner's texts.
    """

    def __init__(self, key: str, /, **values: object) -> None:
        self._key, self._values = key, values

    @property
    def text(self) -> dict[str, str]:
        values = {name: x.text if isinstance(x, Phrase) else x for name, x in self._values.items()}
        return t(f"import_refused.{self._key}", **values)

    def __str__(self) -> str:
        return self.text["en"]


Place = str | Phrase
"""A place is a file's name, or a phrase that adds the sheet or the row."""


def translated(place: Place) -> Text:
    return place.text if isinstance(place, Phrase) else place


def row_of(sheet: Place, number: int) -> Phrase:
    return Phrase("row_of", sheet=sheet, row=number)


class BadValue(ValueError):
    """A cell cannot be read. `Table.errors_in` adds the row and raises `ImportRefused`."""

    def __init__(
        self, value: object, key: str, option: str | None = None, **values: object
    ) -> None:
        self.option, self.value = option, str(value)
        self.cause = Phrase(key, value=quoted(self.value, 60), **values)


class ImportRefused(OperatorError):
    def __init__(
        self, where: Place, cause: Phrase, option: str | None = None, value: str = ""
    ) -> None:
        self.where, self.cause, self.value = where, cause, value
        self.option = option
        """The field of `Options` that would make the file readable, if there is one."""
        self.has_header = True
        """If false, nothing in the file looks like a table of orders."""

    @classmethod
    def because(cls, where: Place, reason: str, limit: float) -> "ImportRefused":
        return cls(where, Phrase(reason, limit=written(limit)))

    @property
    def text(self) -> dict[str, str]:
        return Phrase("message", where=self.where, cause=self.cause).text

    def __str__(self) -> str:
        return self.text["en"]

    def __reduce__(self) -> tuple[Any, ...]:
        """Let the refusal be pickled, to leave the parser's process."""
        return ImportRefused, (self.where, self.cause), vars(self)
