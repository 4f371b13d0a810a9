"""Bounds the size of a prompt, whose true number of tokens only the server knows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from string import ascii_letters

from bot.llm.model import Request

IMAGE_TOKENS = 1400
"""An image is counted as this many tokens, although models differ.

At the common rate of one token for 28 by 28 pixels, this covers an image of 1024 by 1024.
"""
MOST_CHARACTERS = 8
"""Over a whole text, a token is taken to hold at most this many characters."""
REMEMBERED_PROMPTS = 2000
_LETTERS_TO_A = bytes.maketrans(ascii_letters.encode(), b"a" * len(ascii_letters))


def estimate(request: Request) -> int:
    """Return a high estimate of the prompt's tokens: one per three letters or per other byte."""
    texts = [request.prefill, *request.choices, *(each.content for each in request.messages)]
    structured = [*(call for each in request.messages for call in each.calls), *request.tools]
    texts += [json.dumps(vars(each), ensure_ascii=False) for each in structured]
    text = "".join(texts).encode(errors="replace").translate(_LETTERS_TO_A)
    # Each group of up to three letters shrinks to one byte. A space before a word costs nothing.
    tokens = len(text.replace(b"aaa", b"b").replace(b"aa", b"b")) - text.count(b" a")
    template = 32 + 8 * len(texts) + (160 if request.tools else 0)
    images = sum(len(message.images) for message in request.messages)
    return tokens + template + images * IMAGE_TOKENS


def fewest(request: Request) -> int:
    """Return a lower bound on the prompt's tokens: each word takes one, and a long word more."""
    words = (word for message in request.messages for word in message.content.split())
    return sum(max(1, len(word) // MOST_CHARACTERS) for word in words)


@dataclass
class Counter:
    """The counter lowers an estimate by what the server has reported for the prompt's start.

    A conversation's next prompt starts with its last one, so only the new turn is estimated.
    """

    _excess: dict[int, int] = field(default_factory=dict)
    """This maps a prompt's hash to the number of tokens by which its estimate was too high."""

    def count(self, request: Request) -> int:
        known = [self._excess[key] for key in _hashes(request) if key in self._excess]
        return estimate(request) - (known[-1] if known else 0)

    def record(self, request: Request, reported: int) -> None:
        if request.messages and reported >= fewest(request):
            *_, key = _hashes(request)
            self._excess[key] = estimate(request) - reported
            if len(self._excess) > REMEMBERED_PROMPTS:
                del self._excess[next(iter(self._excess))]


def _hashes(request: Request) -> Iterator[int]:
    """Yield a hash of the first message, then of the first two, and so on."""
    key = hash(tuple(tool.name for tool in request.tools))
    for message in request.messages:
        key = hash((key, message.role, message.content, len(message.images)))
        yield key
