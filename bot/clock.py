"""The one source of the time of day, which tests can move."""

from datetime import UTC, datetime, timedelta

offset = timedelta()
"""Tests add to this to let time pass. It is zero in a running bot."""


def now() -> datetime:
    return datetime.now(UTC) + offset
