"""Sets up the log, which must never contain the text of anyone's messages."""

import logging
import re
import traceback
from copy import copy
from typing import Any


class RedactingFormatter(logging.Formatter):
    """This formatter logs an exception's type and traceback, but not its message.

    The message might quote what a user wrote.
    """

    def format(self, record: logging.LogRecord) -> str:
        record = copy(record)
        record.exc_text = None  # Another formatter may have stored the message here.
        if record.name == "asyncio":  # It goes on to print arguments and the exception's message.
            record.msg, record.args = re.split(r"[\n(]", record.getMessage())[0], None
        return super().format(record)

    def formatException(self, ei: Any) -> str:
        return "\n".join(["Traceback (most recent call last):", *_lines(ei[1], set())])


def _lines(error: BaseException | None, seen: set[int]) -> list[str]:
    if error is None or id(error) in seen:
        return []
    seen.add(id(error))
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    earlier = [line for each in inner for line in _lines(each, seen)]
    return [
        *earlier,
        *map(str.rstrip, traceback.format_tb(error.__traceback__)),
        type(error).__name__,
    ]


def start() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        RedactingFormatter("%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    )
    logging.basicConfig(handlers=[handler])
