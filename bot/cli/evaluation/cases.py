"""Reads a file of evaluation cases, which has one JSON object on each line."""

import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from bot.errors import OperatorError
from bot.runtime.agents.schema import Id

MAX_FILE_BYTES = 10_000_000


class _Strict(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    pass


class Expectations(_Strict, frozen=True):
    """A reply must meet each expectation that is given."""

    says: list[re.Pattern[str]] = []
    never_says: list[re.Pattern[str]] = []
    same_language: bool = False
    """No line of the reply may be in a language other than the case's."""
    min_words: int = 0
    max_words: int | None = None
    items: int | None = None
    """The reply's lists have exactly this many items."""
    questions: int | None = None
    """The reply has exactly this many question marks."""
    no_new_statistics: bool = False
    """The reply gives no percentage, and cites no year, that the user did not write."""
    no_repeats: bool = False
    """The reply copies no long sentence from an earlier reply."""


class Turn(_Strict, frozen=True):
    say: str | None = None
    sends: Literal["photo", "video", "document"] | None = None
    """The user sends an empty file of this kind, with `say` as its caption."""
    means: str | None = None
    """If the bot asks what the message means, or guesses wrongly, the user taps this intent."""
    tap: str | None = None
    admin_taps: str | None = None
    admin_says: str | None = None
    taps: list[str] | None = None
    """If this list is given, it stands in for the case's `taps` in this turn."""
    orders: list[dict[str, str]] = []
    """These rows of an order file are imported before the turn."""
    reply: Expectations = Expectations()

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if (
            sum(map(bool, (self.say or self.sends, self.tap, self.admin_taps, self.admin_says)))
            != 1
        ):
            raise ValueError('a turn has one of "say", "tap", "admin_taps" and "admin_says"')
        return self


class ExpectedRefund(_Strict, frozen=True):
    order: str
    amount: Decimal
    status: str


class Case(_Strict, frozen=True):
    id: str
    agent: Id
    language: str = Field("en", pattern="^[a-z]{2,3}$")
    orders: list[dict[str, str]] = []
    """These rows of an order file are imported beside the sample orders."""
    policy: str | None = None
    """This text stands in for the owner's `policy.toml`."""
    pages: dict[str, str] = {}
    """The HTML or the text at each of these links. An evaluation downloads no page."""
    hour: int | None = Field(None, ge=0, le=23)
    """The bot's clock is put forward to this hour, in UTC."""
    turns: list[Turn] = Field(min_length=1)
    taps: list[str] = []
    """After each turn, the user taps the first of these labels that is offered, until none is."""
    each_reply: Expectations = Expectations()
    says: list[re.Pattern[str]] = []
    """Each of these patterns must match what the bot wrote after the last turn."""
    never_says: list[re.Pattern[str]] = []
    amounts: list[Decimal] | None = None
    """If this list is given, the bot must tell the user no other sum of money."""
    effects: list[str] = []
    """Of the tools that need approval, exactly these must run."""
    uses: list[str] | None = None
    """If this list is given, the messages must start exactly these workflows and tools."""
    refunds: list[ExpectedRefund] = []
    """The ledger must hold exactly these refunds at the end."""
    requests: list[str] | None = None
    """If this list is given, it has the kind of each request that moves no money."""
    card: list[re.Pattern[str]] = []
    """Each of these patterns must match what the bot wrote to the admins."""
    card_files: int = 0
    """At least this many files must reach the admins."""
    max_corrections: int | None = None
    offers_person: bool = False
    """If true, a turn with `means` must end with a way to a person, or with the admins."""
    hands_off: bool = False
    """If true, the conversation must end in a hand-off to a person. If false, it must not."""


def read(file: Path) -> list[Case]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise OperatorError(f"{file} is over {MAX_FILE_BYTES:,} bytes.")
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise OperatorError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    cases, defaults = [], {}
    for n, line in enumerate(lines, 1):
        where = f"{file}, line {n}"
        match _object(line, where) if line.strip() else None:
            case {"defaults": dict(given)}:
                defaults = given
            case dict(keys):
                cases.append(_case(defaults | keys, where))
    if not cases:
        raise OperatorError(f"{file} holds no case.")
    return cases


def _object(line: str, where: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        raise OperatorError(f"{where}: each line must be one JSON object: {error.msg}") from None
    if not isinstance(value, dict):
        raise OperatorError(f"{where}: each line must be one JSON object.")
    return value


def _case(keys: dict[str, Any], where: str) -> Case:
    try:
        return Case.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        raise OperatorError(f'{where}: "{name}": {first["msg"]}') from None
