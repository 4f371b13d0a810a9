"""Whether an argument was copied from something that was really said, or made up."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal

from sqlalchemy import select

from bot.llm.model import Message
from bot.runtime.prompt import history
from bot.store.database import Tx
from bot.store.tables import HistoryMessage, Run

LINES_SEARCHED = 200
VALUE_WORDS = 3
"""A string of more is a sentence."""
_JSON_TOKEN = re.compile(
    r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"|(?<=[:,\[]) ?-?[\d.]+(?=[,\]}])'
)
_QUOTE = re.compile(r"\A(> .*\n)+\n")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


@dataclass
class Sources:
    """The user's words and the tools' results: never the model's own, nor an error's echo."""

    plain: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    """Sentences inside a structured result, such as an order's note. Anyone may have written
    them, so they vouch for no number."""

    def add(self, message: Message) -> None:
        if message.role == "user":
            self.plain.append(_QUOTE.sub("", message.content))
        elif message.role == "tool" and message.content.startswith(("{", "[")):
            for token in _JSON_TOKEN.findall(message.content):  # It may have been cut short.
                text = json.loads(token) if token.startswith('"') else token
                (self.prose if len(text.split()) > VALUE_WORDS else self.plain).append(text)
        elif message.role == "tool" and not message.content.startswith("Error: "):
            self.plain.append(message.content)

    def contain(self, value: object) -> bool:
        if isinstance(value, list):
            return all(map(self.contain, value))
        words = " ".join(str(value).split())
        if re.fullmatch(r"\d+(\.\d+)?", words):
            # 60, 60.00 and 60,00 are one amount, and 12.50 holds neither 12 nor 50.
            numbers = _NUMBER.findall(" ".join(self.plain))
            return any(n == words or amount_of(n) == Decimal(words) for n in numbers)
        text = " ".join(" ".join([*self.plain, *self.prose]).split())
        return bool(words and re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE))


async def sources(tx: Tx, run: Run) -> Sources:
    """From the stored history, since a summary is the model's own. Documents vouch for nothing."""
    said = (
        select(HistoryMessage)
        .filter_by(conversation_id=run.conversation_id)
        .order_by(HistoryMessage.id.desc())
    )
    earlier = map(history.to_message, await tx.scalars(said.limit(LINES_SEARCHED)))
    found = Sources()
    for message in (*earlier, *history.run_messages(run)):
        found.add(message)
    return found


def amount_of(written: str) -> Decimal:
    """A last mark before one or two digits is the decimal one. The others group thousands."""
    parts = re.split("[.,]", written)
    if len(parts) > 1 and len(parts[-1]) != 3:
        return Decimal(f"{''.join(parts[:-1])}.{parts[-1]}")
    return Decimal("".join(parts))
