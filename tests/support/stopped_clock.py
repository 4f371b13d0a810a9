"""Stopping the bot's clock, for a test whose steps must all fall within one of the bot's waits."""

from contextlib import contextmanager
from datetime import UTC
from types import SimpleNamespace
from unittest.mock import patch

from bot import clock


@contextmanager
def stopped_clock():
    """No debounce ends during the block, so its messages come together however slow the machine.

    Waiting inside the block for the reply to those messages would never end.
    """
    moment = clock.datetime.now(UTC)
    with patch.object(clock, "datetime", SimpleNamespace(now=lambda _zone: moment)):
        yield
