"""Checks whether the model copied a tool argument from the conversation, or made it up."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal

from sqlalchemy import select

from bot.llm.model import Message
from bot.runtime.prompt import history
from bot.store.database import Tx
from bot.store.tables import HistoryMessage, Run

MESSAGES_SEARCHED = 200
MAX_VALUE_WORDS = 3
"""In a tool's JSON result, a string with more words than this counts as prose, not as a value."""
_JSON_TOKEN = re.compile(
    r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"|(?<=[:,\[]) ?-?[\d.]+(?=[,\]}])'
)
_QUOTE = re.compile(r"\A(> .*\n)+\n")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


@dataclass
class Sources:
    """Sources are the texts that an argument may come from: user messages and tool results.

    The model's own text is not a source. Nor is a tool's error, which may repeat the argument.
    """

    plain: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    """Prose is the sentences inside a JSON result, such as an order's note. Anyone may have written
    those sentences, so a number that appears only there is not grounded.
    """

    def add(self, message: Message) -> None:
        if message.role == "user":
            self.plain.append(_QUOTE.sub("", message.content))
        elif message.role == "tool" and message.content.startswith(("{", "[")):
            # The result may be truncated, so scan it for tokens instead of parsing it.
            for token in _JSON_TOKEN.findall(message.content):
                text = json.loads(token) if token.startswith('"') else token
                (self.prose if len(text.split()) > MAX_VALUE_WORDS else self.plain).append(text)
        elif message.role == "tool" and not message.content.startswith("Error: "):
            self.plain.append(message.content)

    def contain(self, value: object) -> bool:
        if isinstance(value, list):
            return all(map(self.contain, value))
        wanted = " ".join(str(value).split())
        if re.fullmatch(r"\d+(\.\d+)?", wanted):
            # 60, 60.00 and 60,00 are the same amount, and 12.50 matches neither 12 nor 50.
            numbers = _NUMBER.findall(" ".join(self.plain))
            return any(n == wanted or amount_of(n) == Decimal(wanted) for n in numbers)
        text = " ".join(" ".join([*self.plain, *self.prose]).split())
        return bool(wanted and re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", text, re.IGNORECASE))


async def sources(tx: Tx, run: Run) -> Sources:
    """Collect a run's sources from its own messages and from the stored history.

    The summary is not a source, because the model wrote it. Documents are not sources either.
    """
    latest = (
        select(HistoryMessage)
        .filter_by(conversation_id=run.conversation_id)
        .order_by(HistoryMessage.id.desc())
    )
    earlier = map(history.to_message, await tx.scalars(latest.limit(MESSAGES_SEARCHED)))
    found = Sources()
    for message in (*earlier, *history.run_messages(run)):
        found.add(message)
    return found


def amount_of(number: str) -> Decimal:
    """Parse a number that may use either `.` or `,` as its decimal separator.

    The last separator is the decimal one, unless exactly three digits follow it. All others group
    thousands. So "1.234,50" is 1234.50, and "1,234" is 1234.
    """
    parts = re.split("[.,]", number)
    if len(parts) > 1 and len(parts[-1]) != 3:
        return Decimal(f"{''.join(parts[:-1])}.{parts[-1]}")
    return Decimal("".join(parts))
