"""Keeps a hand-off's latest messages on its row, for its card and for its line in /pending.

Older messages, and those of a hand-off that has ended, are rows of `HandoffLine`.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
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
MAX_LENGTH = 4096
"""Telegram and WhatsApp allow no longer message."""
PERSON_LENGTH, BOT_LENGTH = 1500, 200
"""A card cuts each line to this length."""
SHOWN_LENGTH = 2500
"""A card shows this many characters of the log, so that it stays one message."""
INFORMATIVE_WORDS = 4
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


def add(tx: Tx, handoff: Handoff, *lines: Line) -> None:
    new = (replace(x, text=clipped(x.text, MAX_LENGTH)) for x in lines if x.text.strip() or x.file)
    log = [*read(handoff), *new]
    archive(tx, handoff, log[:-KEPT_LINES])
    _write(handoff, log[-KEPT_LINES:])


def expire(handoff: Handoff, before: datetime) -> None:
    lines = read(handoff)
    if any(line.at < before for line in lines):
        _write(handoff, (line for line in lines if line.at >= before))
        handoff.note = None


def archive(tx: Tx, handoff: Handoff, lines: Iterable[Line]) -> None:
    """Store the lines that leave the log, because it is full or because the hand-off ends."""
    whose = {"handoff_id": handoff.id, "person_id": handoff.person_id}
    for line in _between_people(lines):
        tx.add(HandoffLine(**whose, from_admin=line.side == "admin", text=line.text, at=line.at))


async def by_handoff(tx: Tx, person_id: int) -> list[list[Line]]:
    """Return what a person and the admins wrote in each of their latest hand-offs, oldest first."""
    found: defaultdict[int, list[Line]] = defaultdict(list)
    theirs = select(HandoffLine).filter_by(person_id=person_id).order_by(HandoffLine.id.desc())
    for row in reversed(list(await tx.scalars(theirs.limit(LINES_SEARCHED)))):
        line = Line("admin" if row.from_admin else "user", row.text, at=row.at)
        found[row.handoff_id].append(line)
    if current := await tx.scalar(select(Handoff).filter_by(person_id=person_id)):
        found[current.id] += _between_people(read(current))
    return list(found.values())


def since_answer(handoff: Handoff) -> list[Line]:
    """Return the lines that follow the last answer from an admin."""
    return [*takewhile(lambda line: line.side != "admin", reversed(read(handoff)))][::-1]


def main_question(handoff: Handoff) -> str:
    """Return the unanswered message that best says what the customer needs: their last question."""
    texts = [x.text for x in reversed(since_answer(handoff)) if x.needs_answer]
    return max(
        (text for text in texts if not phrases.is_small_talk(text)),
        key=lambda text: (len(text.split()) >= INFORMATIVE_WORDS, phrases.is_question(text)),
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
        length = BOT_LENGTH if line.side == "bot" else min(max(room, BOT_LENGTH), PERSON_LENGTH)
        words = quoted(line.text, length)
        parts = ["📎" if line.file else None, words if line.text.strip() else None]
        lines.append(t(f"handoff.{line.side}", words=joined(parts, " ")))
        if (room := room - len(words)) <= 0:
            break
    return lines[::-1]


def _between_people(lines: Iterable[Line]) -> list[Line]:
    """Leave out what the customer and the bot said to each other, and files without words."""
    return [x for x in lines if x.text.strip() and (x.needs_answer or x.side == "admin")]


def _write(handoff: Handoff, lines: Iterable[Line]) -> None:
    handoff.log = _LINES.dump_python([*lines], mode="json")
