"""This module constrains generation with an llguidance grammar."""

from collections.abc import Callable

import numpy as np
from llguidance import LLMatcher

from bot.llm.model import ModelError
from bot.llm.worker.llama import Floats
from bot.llm.worker.vocabulary import Vocabulary


class Grammar:
    def __init__(self, lark: str, vocabulary: Vocabulary) -> None:
        self.done = False
        self._vocabulary = vocabulary
        self._matcher = LLMatcher(vocabulary.guidance, lark, log_level=0)
        self._written = b""
        self._check()

    @property
    def text(self) -> str:
        return self._written.decode(errors="replace")

    def begin(self, written: bytes) -> bool:
        """Feed the grammar the bytes generated so far, and return whether it accepts them."""
        self._written = written
        tokens = self._vocabulary.guidance.tokenize_bytes(written, parse_special=True)
        return self._matcher.consume_tokens(tokens)

    def advance(self, logits: Floats, pick: Callable[[Floats], int]) -> list[int]:
        """Pick one allowed token, and return it with any tokens that must follow it."""
        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)
        self._check()
        logits[allowed[: len(logits)] == 0] = -np.inf
        token = pick(logits)
        if token in self._vocabulary.ends:
            self.done = True
            return []
        return self._take([token]) + self.forced()

    def forced(self) -> list[int]:
        """Return the tokens that the grammar forces next, so that one batch can evaluate them."""
        return [] if self.done else self._take(self._matcher.compute_ff_tokens())

    def _take(self, tokens: list[int]) -> list[int]:
        self._matcher.consume_tokens(tokens)
        self._check()
        self._written += b"".join(map(self._vocabulary.piece, tokens))
        self.done = self._matcher.is_stopped()
        return tokens

    def _check(self) -> None:
        # The matcher's own error message is not used, because it quotes the reply.
        if self._matcher.is_error():
            raise ModelError("The reply's grammar failed. Check the schemas of the agent's tools.")
