"""Names a piece of the owner's code, and describes its faults without quoting any user."""

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from sqlalchemy.exc import DBAPIError

from bot.errors import first_error
from bot.store.database import StoreUnavailable

Position = tuple[FrameType, int]
"""A position is a frame and a line number in it."""

_MISSING_IN_SQL = re.compile(r'no such \w+: [\w.]+|(relation|column) "[\w.]+" does not exist')


class UsageError(TypeError):
    """A plugin has used the API wrongly. The message is the bot's own, and quotes nobody."""


class PluginFault(Exception):
    """The owner's code has failed. The message names the file and line, and is safe to log."""

    def __init__(self, message: str, error: BaseException | None = None) -> None:
        super().__init__(message)
        self.error = error
        """What the code raised. It is None if the bot stopped the code or did not start it."""


class LimitExceeded(PluginFault):
    """The bot stopped the code, which may have done part of its work."""

    def __init__(self, message: str, *, blocked_others: bool) -> None:
        super().__init__(message)
        self.blocked_others = blocked_others


@dataclass(frozen=True)
class PluginCode:
    """This identifies a tool, a hook, a workflow, an `available` function or a file to import."""

    label: str
    """The label is the subject of a sentence about the code, such as "the tool count"."""
    file: Path
    line: int
    never_paused: bool = False
    """The code is called even if it has just blocked the bot."""

    @classmethod
    def of(
        cls, function: Callable[..., Any], label: str, *, never_paused: bool = False
    ) -> "PluginCode | None":
        """Describe a function of the owner's. Return None for one of the bot's own."""
        if is_builtin(function):
            return None
        inner = inspect.unwrap(getattr(function, "func", function))
        compiled = getattr(inner, "__code__", None)
        if compiled is None:
            return cls(label, Path("plugins"), 1, never_paused)
        return cls(label, Path(compiled.co_filename), compiled.co_firstlineno, never_paused)

    def describe(self, what: str, stack: Iterable[Position] = ()) -> str:
        """Return a sentence about this code, at the stack's innermost line in the code's folder."""
        file, line = self.file, self.line
        for frame, number in stack:
            if (path := Path(frame.f_code.co_filename)).parent == self.file.parent:
                file, line = path, number
        return f"{Path(*file.parts[-2:])}, line {line}: {self.label} {what}."

    def fault_from(self, error: BaseException) -> PluginFault:
        error = first_error(error)
        if isinstance(error, PluginFault):
            return error
        stack = [*stack_of(error.__cause__), *stack_of(error)]
        return PluginFault(self.describe(_safe_summary(error), stack), error)


def is_builtin(function: Callable[..., Any]) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] == "bot"


def check_text(value: object, what: str, *, optional: bool = False) -> None:
    """Raise `UsageError` at the plugin's own line, since a wrong value would fail later on."""
    parts = list(value.values()) if isinstance(value, Mapping) else [value]
    if not (all(isinstance(part, str) for part in parts) or (optional and value is None)):
        raise UsageError(f"{what} must be a text, and its type is {type(value).__name__}")


def check_recipient(user_id: object, text: object) -> None:
    if not isinstance(user_id, int):
        raise UsageError(f"a user's id must be an int, and its type is {type(user_id).__name__}")
    check_text(text, "the message")
    if not text:
        raise UsageError("the message is empty")


def check_choices(choices: object) -> None:
    if not (isinstance(choices, Mapping) and all(isinstance(key, str) for key in choices)):
        raise UsageError("choices must be a dict whose keys are strings")
    for label in choices.values():
        check_text(label, "a button's label")


def stack_of(error: BaseException | None) -> list[Position]:
    return list(traceback.walk_tb(error.__traceback__)) if error else []


def type_and_message(error: BaseException) -> str:
    """Return an exception's type and message. The message may quote a user."""
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # The owner's exception class has a broken `__str__`.
        return type(error).__name__


def _safe_summary(error: BaseException) -> str:
    """Describe an exception, with its message only where that comes from the code alone."""
    raised = f"raised {type(error).__name__}"
    match error:
        case UsageError():
            return f"failed: {error}"
        case NameError(name=str(name)) | ModuleNotFoundError(name=str(name)):
            return f"{raised} ({name})"
        case re.error():
            return "has an invalid regular expression"
        case StoreUnavailable():
            return f"failed in the database ({error.orig})"
        case DBAPIError() if missing := _MISSING_IN_SQL.search(str(error.orig)):
            return f"{raised} ({missing[0]})"
    return raised
