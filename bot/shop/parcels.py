"""An order's parcels, and how far each has come."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum, auto
from typing import Any

TRACKING = ("carrier", "tracking_number", "tracking_url")
DATES = ("shipped_on", "expected_on", "delivered_on")
LINK = re.compile(r"(?i)https?://[^\s<>\"\x00-\x1f]{4,1000}")


class Progress(StrEnum):
    UNSHIPPED = auto()
    PARTLY_SHIPPED = auto()
    """Some parcels of an order have left the shop, and others have not."""
    SHIPPED = auto()
    DELIVERED = auto()


@dataclass(frozen=True)
class Parcel:
    """A part of an order that travels together. It may still be in the shop."""

    carrier: str | None = None
    tracking_number: str | None = None
    tracking_url: str | None = None
    shipped_on: date | None = None
    expected_on: date | None = None
    delivered_on: date | None = None
    items: dict[str, int] = field(default_factory=dict)
    """The quantity of each item, by name. It is empty if the shop does not say."""
    sent: bool = False
    """If true, the shop says that the parcel has left, with or without a date."""
    arrived: bool = False
    """If true, the shop says that the parcel was delivered, with or without a date."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Parcel":
        values = stored.copy()
        values.update((name, date.fromisoformat(stored[name])) for name in DATES if name in stored)
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        values = vars(self).items()
        return {name: str(value) if name in DATES else value for name, value in values if value}

    def progress(self, today: date) -> Progress:
        """A date after today is only a plan. Tracking without any date means shipped."""
        if self.arrived or (self.delivered_on and self.delivered_on <= today):
            return Progress.DELIVERED
        tracked = self.tracking_number or self.tracking_url
        has_left = self.shipped_on <= today if self.shipped_on else tracked
        return Progress.SHIPPED if self.sent or has_left else Progress.UNSHIPPED

    @property
    def is_dispatched(self) -> bool:
        """Whether the parcel has left, or has a date on which it will."""
        return self.progress(date.max) != Progress.UNSHIPPED

    @property
    def due_on(self) -> date | None:
        """The day on which the parcel should arrive, if it has not arrived yet."""
        return self.delivered_on or self.expected_on


def progress_of(parcels: Sequence[Parcel], today: date) -> Progress:
    stages = {parcel.progress(today) for parcel in parcels}
    if len(stages) == 1:
        return stages.pop()
    return Progress.PARTLY_SHIPPED if Progress.UNSHIPPED in stages else Progress.SHIPPED


def order_columns(parcels: Sequence[Parcel]) -> dict[str, Any]:
    """Return the columns of `Order` that describe these parcels.

    A split order has the date of its last parcel, and is delivered only once all parcels are.
    """
    if len(parcels) == 1:
        return {name: getattr(parcels[0], name) for name in (*TRACKING, *DATES)} | {"split": None}
    columns: dict[str, Any] = dict.fromkeys(TRACKING)
    for name in DATES:
        columns[name] = max(filter(None, (getattr(each, name) for each in parcels)), default=None)
    if not all(parcel.delivered_on for parcel in parcels):
        columns["delivered_on"] = None
    return columns | {"split": [parcel.to_json() for parcel in parcels]}
