"""Remembers the latest albums and long pastes, of which only one part mentions the bot."""

from collections import deque
from dataclasses import dataclass, field
from datetime import timedelta

from bot.chat.events import MessageReceived
from bot.chat.scheduling import SPLIT_LENGTH

REMEMBERED = 100
PASTE_GAP = timedelta(seconds=2)
"""The dates of two consecutive parts of a paste are at most this far apart."""


@dataclass(frozen=True)
class _Part:
    message: MessageReceived
    passed_on: bool

    def is_followed_by(self, later: MessageReceived) -> bool:
        earlier = self.message
        same = (earlier.chat_key, earlier.author.id) == (later.chat_key, later.author.id)
        return same and later.at - earlier.at <= PASTE_GAP


@dataclass
class Recent:
    albums: deque[str] = field(default_factory=lambda: deque(maxlen=REMEMBERED))
    """These albums were addressed to the bot."""
    _parts: deque[_Part] = field(default_factory=lambda: deque(maxlen=REMEMBERED))

    def for_the_bot(self, message: MessageReceived, *, addressed: bool) -> list[MessageReceived]:
        """Return the messages to pass on, given a group's next message.

        A client splits a long paste. If any part is addressed to the bot, all of them are.
        """
        earlier: list[_Part] = []
        for part in reversed(list(self._parts)):
            if part.is_followed_by(earlier[0].message if earlier else message):
                earlier.insert(0, part)
                self._parts.remove(part)
        addressed = addressed or any(part.passed_on for part in earlier)
        held = [part.message for part in earlier if not part.passed_on]
        if len(message.text) >= SPLIT_LENGTH:
            unfinished = [message] if addressed else [*held, message]
            self._parts.extend(_Part(each, addressed) for each in unfinished)
        return [*held, message] if addressed else []
