"""Keeps a hand-off's latest messages on its row, for its card and for its line in /pending."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby, takewhile
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy import select

from bot.clock import now
from bot.locales import Text, clipped, joined, quoted, t
from bot.runtime.dialogue import phrases
from bot.store.database import Tx
from bot.store.outbox import OutgoingFile
from bot.store.tables import Handoff, HandoffLine

KEPT_LINES = 20
LINES_SEARCHED = 200
MAX_LENGTH, BOT_LENGTH = 1500, 200
SHOWN_LENGTH = 2500
"""A card shows this many characters of the log, so that it stays one message."""
TELLING_WORDS = 4
"""A shorter message, such as "is anyone there?", rarely says what a person needs."""

Side = Literal["user", "bot", "admin"]


@dataclass(frozen=True)
class Line:
    side: Side
    text: str
    file: OutgoingFile | None = None
    needs_answer: bool = False
    """The line is the customer's, and the bot has not dealt with it."""
    at: datetime = field(default_factory=now)


_LINES = TypeAdapter(list[Line])


def read(handoff: Handoff) -> list[Line]:
    return _LINES.validate_python(handoff.log or [])


def add(handoff: Handoff, *lines: Line) -> None:
    new = (replace(x, text=clipped(x.text, MAX_LENGTH)) for x in lines if x.text.strip() or x.file)
    _write(handoff, [*read(handoff), *new][-KEPT_LINES:])


def expire(handoff: Handoff, before: datetime) -> None:
    lines = read(handoff)
    if any(line.at < before for line in lines):
        _write(handoff, (line for line in lines if line.at >= before))
        handoff.note = None


def between_people(handoff: Handoff) -> list[Line]:
    """Return the words that the customer and the admins wrote to each other."""
    return [x for x in read(handoff) if x.text.strip() and (x.needs_answer or x.side == "admin")]


def keep(tx: Tx, handoff: Handoff) -> None:
    """Store the words of a hand-off that is ending."""
    whose = {"handoff_id": handoff.id, "person_id": handoff.person_id}
    for line in between_people(handoff):
        tx.add(HandoffLine(**whose, from_admin=line.side == "admin", text=line.text, at=line.at))


async def of_ended(tx: Tx, person_id: int) -> list[list[Line]]:
    """Return the lines of each of the person's latest ended hand-offs, oldest first."""
    theirs = select(HandoffLine).filter_by(person_id=person_id).order_by(HandoffLine.id.desc())
    rows = reversed(list(await tx.scalars(theirs.limit(LINES_SEARCHED))))
    return [
        [Line("admin" if x.from_admin else "user", x.text, at=x.at) for x in its]
        for _, its in groupby(rows, lambda row: row.handoff_id)
    ]


def since_answer(handoff: Handoff) -> list[Line]:
    """Return the lines that follow the last answer from an admin."""
    return [*takewhile(lambda line: line.side != "admin", reversed(read(handoff)))][::-1]


def matter(handoff: Handoff) -> str:
    """Return the unanswered message that best says what the customer needs: their last question."""
    texts = [x.text for x in reversed(since_answer(handoff)) if x.needs_answer]
    return max(
        (text for text in texts if not phrases.is_small_talk(text)),
        key=lambda text: (len(text.split()) >= TELLING_WORDS, phrases.is_question(text)),
        default="",
    )


def last_words(handoff: Handoff) -> str:
    own = (x.text for x in reversed(read(handoff)) if x.side == "user")
    return next((text for text in own if text.strip() and not text.startswith("/")), "")


def shown(handoff: Handoff) -> list[Text]:
    """Return the lines for a card. The newest get the most room."""
    lines: list[Text] = []
    room = SHOWN_LENGTH
    for line in reversed(read(handoff)):
        words = quoted(line.text, BOT_LENGTH if line.side == "bot" else max(room, BOT_LENGTH))
        parts = ["📎" if line.file else None, words if line.text.strip() else None]
        lines.append(t(f"handoff.{line.side}", words=joined(parts, " ")))
        if (room := room - len(words)) <= 0:
            break
    return lines[::-1]


def _write(handoff: Handoff, lines: Iterable[Line]) -> None:
    handoff.log = _LINES.dump_python([*lines], mode="json")
