"""This module tokenises text so that only the chat template can produce a control token.

Text from users and tools is escaped before the template sees it: the punctuation that control
tokens start with is replaced by private-use characters. `encode` restores the punctuation. Where
escaped text spells a control token, `encode` tokenises it in two parts, so it stays plain text.
"""

import codecs
import ctypes
import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import llama_cpp as lib
from llguidance.llamacpp import lltokenizer_from_vocab

from bot.llm.worker.llama import Weights

_PRIVATE_USE = 0x10F000
_PUNCTUATION = re.compile(r"[^\w\s]")
_RESERVED = lib.LLAMA_TOKEN_ATTR_CONTROL | lib.LLAMA_TOKEN_ATTR_UNKNOWN
_LONG_RUN = re.compile(r"\S{1000}|\s{1000}")
"""Longer runs are split, because they can overflow the stack of llama.cpp's recursive matcher."""


class Vocabulary:
    def __init__(self, weights: Weights) -> None:
        self._pointer = pointer = weights.vocabulary
        self._buffer = ctypes.create_string_buffer(1 << 14)
        every = range(lib.llama_vocab_n_tokens(pointer))
        self.ends = frozenset(token for token in every if lib.llama_vocab_is_eog(pointer, token))
        self.controls = {
            self._token_text(token): token for token in every if self._is_control(token)
        }
        self.bos = self._token_text(lib.llama_vocab_bos(pointer))
        self.eos = self._token_text(lib.llama_vocab_eos(pointer))
        self.needs_bos: bool = lib.llama_vocab_get_add_bos(pointer)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.guidance = lltokenizer_from_vocab(pointer, eos_token=sorted(self.ends))

        spellings = sorted(filter(None, self.controls), key=len, reverse=True)
        self.control_pattern = re.compile("|".join(map(re.escape, spellings)) or "(?!)")
        marks = {(_PUNCTUATION.findall(spelling) or spelling)[0] for spelling in spellings}
        self._escapes = {ord(mark): _PRIVATE_USE + n for n, mark in enumerate(sorted(marks))}
        self._unescapes = {hidden: mark for mark, hidden in self._escapes.items()}

    def escape(self, value: Any) -> Any:
        """Return a copy of a string or JSON value that cannot produce a control token."""
        if isinstance(value, str):
            return value.translate(self._escapes)
        if isinstance(value, Mapping):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.escape(item) for item in value]
        return value

    def encode(self, text: str) -> list[int]:
        plain = text.translate(self._unescapes)
        runs = (run.end() for run in _LONG_RUN.finditer(plain))
        cuts = sorted({0, *self._escaped_controls(text, plain), *runs, len(plain)})
        return [token for a, b in pairwise(cuts) for token in self._tokenise(plain[a:b])]

    def piece(self, token: int) -> bytes:
        size = lib.llama_token_to_piece(
            self._pointer, token, self._buffer, len(self._buffer), 0, True
        )
        return ctypes.string_at(self._buffer, size)

    def _escaped_controls(self, text: str, plain: str) -> Iterator[int]:
        """Yield a position at which to split each control token that escaped text spells."""
        position = 0
        while match := self.control_pattern.search(plain, position):
            position = match.start() + 1
            if match[0] != text[match.start() : match.end()]:
                yield position

    def _tokenise(self, text: str) -> list[int]:
        data = text.encode()
        tokens = (lib.llama_token * (2 * len(data) + 8))()
        count = lib.llama_tokenize(self._pointer, data, len(data), tokens, len(tokens), False, True)
        return list(tokens[:count])

    def _token_text(self, token: int) -> str:
        if token < 0:
            return ""
        return str(lib.llama_vocab_get_text(self._pointer, token).decode(errors="replace"))

    def _is_control(self, token: int) -> bool:
        kind = lib.llama_vocab_get_attr(self._pointer, token)
        if kind & lib.LLAMA_TOKEN_ATTR_USER_DEFINED:
            # `<tool_call>` is often of this kind, but so are runs of spaces and plain words.
            spelling = self._token_text(token).replace("▁", " ")
            return len(spelling) > 1 and bool(_PUNCTUATION.search(spelling))
        return bool(kind & _RESERVED)


def decoded(generated: bytes) -> str:
    """Decode UTF-8, and leave out a last character that is not complete yet."""
    return codecs.getincrementaldecoder("utf-8")("replace").decode(generated)
