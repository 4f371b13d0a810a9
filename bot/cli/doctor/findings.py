"""What a check can say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    words: str
    remedy: str | None = None
    """Only a fault has one."""


class Skipped(Exception):
    """The check depends on another, which failed."""
