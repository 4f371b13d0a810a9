"""The results that a check can report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    text: str
    remedy: str | None = None
    """The remedy tells the owner how to fix the problem. A finding with a remedy is a failure."""


class Skipped(Exception):
    """A check cannot run, because another check that it depends on has failed."""
