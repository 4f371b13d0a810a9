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


class BadValue(ValueError):
    """A cell cannot be read. `Table.errors_in` adds the row and raises `ImportRefused`."""

    def __init__(self, value: object, cause: str, option: str | None = None) -> None:
        super().__init__(f"{quoted(str(value), 60)} {cause}" if value != "" else cause)
        self.option, self.value = option, str(value)


class ImportRefused(OperatorError):
    def __init__(self, where: str, cause: str, option: str | None = None, value: str = "") -> None:
        super().__init__(f"{where}: {cause} Nothing was imported.")
        self.where, self.value = where, value
        self.option = option
        """The field of `Options` that would make the file readable, if there is one."""
        self.has_header = True
        """If false, nothing in the file looks like a table of orders."""
        self._reason: tuple[str, float] | None = None

    @classmethod
    def because(cls, where: str, reason: str, limit: float) -> "ImportRefused":
        """Return the refusal for a key of `[import_refused]`, with a text in each language."""
        refusal = cls(where, _cause(reason, limit)["en"])
        refusal._reason = reason, limit
        return refusal

    @property
    def text(self) -> Text:
        """The text is looked up here, because the parser's process lacks the owner's texts."""
        if self._reason is None:
            return str(self)
        return t("import_refused.message", where=self.where, cause=_cause(*self._reason))

    def __reduce__(self) -> tuple[Any, ...]:
        """Let the refusal be pickled, to leave the parser's process."""
        return ImportRefused, (self.where, ""), {**vars(self), "args": self.args}


def _cause(reason: str, limit: float) -> dict[str, str]:
    return t(f"import_refused.{reason}", limit=written(limit))
