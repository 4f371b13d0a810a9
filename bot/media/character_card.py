"""Parses a character card of version 1, 2 or 3, from JSON or from a PNG picture."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from bot.media import Unreadable, documents, isolation, photos

SUFFIXES = ".json", ".png"
_PNG = b"\x89PNG"
_SIGN = re.compile(rb'(?i)[tzi][et]xt(chara|ccv3)|"(first_mes|char_persona|chara_card_v\d)"')
_OLDER_NAMES = {
    "char_name": "name",
    "char_persona": "description",
    "world_scenario": "scenario",
    "char_greeting": "first_mes",
    "example_dialogue": "mes_example",
    "creatorcomment": "creator_notes",
}
"""Some editors still write these names, which are older than version 1."""


def _tidied(text: str) -> str:
    return "\n".join(text.replace("\0", "").encode(errors="replace").decode().splitlines()).strip()


Words = Annotated[str, AfterValidator(_tidied)]


class _Part(BaseModel, extra="allow", coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _without_empty_values(cls, given: Any) -> Any:
        """Editors write null, "" or [] for any field that is not filled in, whatever its type."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value or value is False}


class LoreEntry(_Part):
    content: Words = ""
    enabled: bool = True
    disable: bool = False
    constant: bool = False
    """If true, the entry always applies. Any other applies when a keyword is mentioned."""


def _listed(entries: Any) -> Any:
    """SillyTavern's own lorebooks have their entries under numbers."""
    return list(entries.values()) if isinstance(entries, dict) else entries


class Lorebook(_Part):
    entries: Annotated[list[LoreEntry], BeforeValidator(_listed)] = []


class Asset(_Part):
    type: str = ""
    uri: str = ""


class Fields(_Part):
    name: Words
    nickname: Words = ""
    description: Words = ""
    personality: Words = ""
    scenario: Words = ""
    first_mes: Words = ""
    mes_example: Words = ""
    system_prompt: Words = ""
    post_history_instructions: Words = ""
    creator_notes: Words = ""
    alternate_greetings: list[Words] = []
    group_only_greetings: list[Words] = []
    character_book: Lorebook = Field(default_factory=Lorebook)
    assets: list[Asset] = []
    """These are the pictures and sounds that the card names, apart from its avatar."""
    extensions: dict[str, Any] = {}


@dataclass(frozen=True)
class Card:
    fields: Fields
    avatar: bytes | None
    """The avatar is a JPEG."""


def is_card(data: bytes) -> bool:
    """Return whether a file is meant to be a card, without parsing it."""
    return bool(_SIGN.search(data.replace(b"\0", b"")))  # UTF-16 has a zero after each letter.


async def read(data: bytes, sender: int | None = None) -> Card:
    """Return the card in a file, or raise `Unreadable`. Nothing that it links to is downloaded."""
    documents.check_size(len(data))
    return await isolation.parse(partial(_parsed, data), photos.LIMITS, sender)


def _parsed(data: bytes) -> Card:
    if data.startswith(_PNG):
        avatar = photos.converted(data)
        return Card(_fields(_embedded(data)), avatar)
    fields = _fields(data)
    for asset in fields.assets:
        if asset.type == "icon" and asset.uri.startswith("data:"):
            with suppress(ValueError, OSError, Unreadable):  # It is then reported as left out.
                avatar = photos.converted(base64.b64decode(asset.uri.partition(",")[2]))
                fields.assets.remove(asset)
                return Card(fields, avatar)
    return Card(fields, None)


def _embedded(png: bytes) -> bytes:
    from PIL.PngImagePlugin import PngImageFile

    chunks = {name.lower(): text for name, text in PngImageFile(BytesIO(png)).text.items()}
    if not (encoded := chunks.get("ccv3") or chunks.get("chara")):
        raise Unreadable("bare_picture")
    return base64.b64decode(f"{encoded}==")  # Some editors leave the padding out.


def _fields(source: bytes) -> Fields:
    try:
        card = json.loads(source, strict=False)
    except ValueError as error:
        if is_card(source) and isinstance(error, json.JSONDecodeError):
            raise Unreadable("card_syntax", line=str(error.lineno)) from None
        raise Unreadable("damaged" if is_card(source) else "no_card") from None
    values = card.get("data", card) if isinstance(card, dict) else None
    telling = {"first_mes", "personality", "mes_example", "char_persona"}
    if not (isinstance(values, dict) and (telling & values.keys() or is_card(source))):
        raise Unreadable("no_card")
    older = {new: values.pop(old) for old, new in _OLDER_NAMES.items() if old in values}
    try:
        fields = Fields.model_validate(older | {key: x for key, x in values.items() if x})
    except ValidationError as error:
        raise Unreadable("card_field", field=str(error.errors()[0]["loc"][0])) from None
    if not fields.name:
        raise Unreadable("card_field", field="name")
    fields.assets = [each for each in fields.assets if each.uri != "ccdefault:"]
    return fields
