"""This package converts documents, photos and voice notes into input for a model."""

from typing import Literal

Reason = Literal["damaged", "long", "large", "pages", "locked", "empty", "kind", "slow", "memory"]


class Unreadable(Exception):
    """A file cannot be used. The `reason` selects the message that the user gets."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason
