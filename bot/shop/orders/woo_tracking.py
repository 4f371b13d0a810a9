"""Reading parcels from WooCommerce, where tracking belongs to an optional feature or a plugin."""

import html
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Annotated, Any, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    OnErrorOmit,
    TypeAdapter,
    WrapValidator,
)
from pydantic_core import ValidationError

from bot.shop.parcels import LINK, Parcel

T = TypeVar("T")

_ABOUT_TRACKING = re.compile(r"(?i)track|tracci|sendung|suivi|seguimiento")


def _or_none(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


def _by_key(entries: Any) -> dict[str, Any]:
    listed = entries if isinstance(entries, list) else []
    return {str(each.get("key")): each.get("value") for each in listed if isinstance(each, dict)}


Lenient = Annotated[T | None, WrapValidator(_or_none)]
"""Any plugin can write meta data, so a value of the wrong type counts as missing."""
Meta = Annotated[T, BeforeValidator(_by_key)]
"""WooCommerce lists meta data as `{"key": …, "value": …}`. This type reads it into a model."""


class Shipment(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """An entry of the Shipment Tracking extension, or of a plugin that stores the same."""

    tracking_number: Lenient[str] = None
    tracking_provider: Lenient[str] = None
    custom_tracking_provider: Lenient[str] = None
    tracking_link: Lenient[str] = None
    custom_tracking_link: Lenient[str] = None
    date_shipped: Lenient[datetime] = None

    def parcel(self) -> Parcel:
        return Parcel(
            carrier=_carrier(self.custom_tracking_provider or self.tracking_provider),
            tracking_number=self.tracking_number or None,
            tracking_url=_link(self.custom_tracking_link or self.tracking_link),
            shipped_on=_day(self.date_shipped),
            sent=True,
        )


SHIPMENTS = TypeAdapter(list[Shipment])


class OrderMeta(BaseModel):
    shipments: Lenient[list[OnErrorOmit[Shipment]]] = Field(
        None, alias="_wc_shipment_tracking_items"
    )


class Packed(BaseModel):
    item_id: int
    qty: int


class FulfilmentMeta(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    number: Lenient[str] = Field(None, alias="_tracking_number")
    url: Lenient[str] = Field(None, alias="_tracking_url")
    provider: Lenient[str] = Field(
        None, validation_alias=AliasChoices("_shipment_provider", "_shipping_provider")
    )
    at: Lenient[datetime] = Field(None, alias="_date_fulfilled")
    items: Lenient[list[Packed]] = Field(None, alias="_items")


class Fulfilment(BaseModel):
    is_fulfilled: bool = False
    meta_data: Meta[FulfilmentMeta] = FulfilmentMeta.model_construct()

    def parcel(self, names: Mapping[int, str]) -> Parcel:
        """`names` has the name of each of the order's items, by its id."""
        meta = self.meta_data
        return Parcel(
            carrier=_carrier(meta.provider),
            tracking_number=meta.number or None,
            tracking_url=_link(meta.url),
            shipped_on=_day(meta.at),
            items={names[x.item_id]: x.qty for x in meta.items or () if x.item_id in names},
            sent=True,
        )


class Note(BaseModel):
    note: str
    customer_note: bool = False


def parcels_in(notes: Sequence[Note]) -> list[Parcel]:
    """Return a parcel for the latest link in the notes that told the customer about tracking."""
    for each in notes:
        about_tracking = each.customer_note and _ABOUT_TRACKING.search(each.note)
        if about_tracking and (link := _link(html.unescape(each.note))):
            return [Parcel(tracking_url=link.rstrip(".,;)'"), sent=True)]
    return []


def _carrier(name: str | None) -> str | None:
    """Turn a slug, such as `royal-mail` or `dhl`, into a name."""
    if not (name and re.fullmatch("[a-z-]+", name)):
        return name or None
    return " ".join(x.upper() if len(x) <= 3 else x.title() for x in name.split("-"))


def _link(text: str | None) -> str | None:
    return found[0] if (found := LINK.search(text or "")) else None


def _day(moment: datetime | None) -> date | None:
    """A plugin stores 0 for no date, which reads as 1970."""
    return moment.date() if moment and moment.year > 1970 else None
