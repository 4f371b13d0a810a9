"""This module generates a reply that follows a form."""

import re

import numpy as np

from bot.llm import markup
from bot.llm.model import Request
from bot.llm.worker.llama import Floats
from bot.llm.worker.sampler import Sampler
from bot.llm.worker.vocabulary import Vocabulary, decoded

_CLOSERS = r"""["”»')*]*"""
_ENDS_A_SENTENCE = re.compile(rf"[.!?…]{_CLOSERS}\s*\Z")
_NEXT_SENTENCE = re.compile(rf"(?<!Mr)(?<!Mrs)(?<!Dr)(?<!Sig)[.!]{_CLOSERS}\s+[^\sa-zà-ÿ\d]")
"""A question is not counted, because the writer may be about to answer it."""
_LONGEST_SENTENCE = 400
"""A slot ends after this many characters for each sentence, even if no sentence has ended."""


class FormReply:
    """Code writes the form's fixed texts, and ends each slot after its number of sentences."""

    calls = ()

    def __init__(self, request: Request, vocabulary: Vocabulary) -> None:
        self.tokens: list[int] = []
        self.done = False
        self._vocabulary, self._sampler = vocabulary, Sampler(request.sampling)
        self._parts = list(request.form)
        """These parts of the form remain. The first is the slot that is being filled."""
        self._banned = [t for t in vocabulary.controls.values() if t not in vocabulary.ends]
        self._finished, self._slot = b"", b""
        if isinstance(self._parts[0], str):
            self._write_fixed("")  # The engine evaluates this text together with the prompt.

    @property
    def text(self) -> str:
        text = decoded(self._finished + self._slot)
        return markup.split(text, (), whole=self.done).text.strip()

    def advance(self, logits: Floats) -> None:
        if self.done:
            return  # The form has no slot.
        logits[self._banned] = -np.inf
        self._sampler.penalise(logits, self.tokens)
        while not self._accept(token := self._sampler.pick(logits), int(self._parts[0])):
            logits[token] = -np.inf

    def _accept(self, token: int, sentences: int) -> bool:
        """Add the token to the slot, or end the slot in its place. Return False to refuse it."""
        is_end = token in self._vocabulary.ends
        piece = b"" if is_end else self._vocabulary.piece(token)
        before, after = decoded(self._slot), decoded(self._slot + piece)
        is_over = len(_NEXT_SENTENCE.findall(after)) >= sentences
        if is_over and _ENDS_A_SENTENCE.search(before) and not _in_quotation(before):
            self._end_slot("")
        elif len(before) > sentences * _LONGEST_SENTENCE:
            self._end_slot("…")
        elif is_end or b"\n" in piece:
            # A slot is one paragraph. The model may not leave it empty, or begin a list in it.
            line = after.partition("\n")[0].rstrip()
            if not (_ENDS_A_SENTENCE.search(line) or (is_end and re.search(r"[^\s:]\Z", line))):
                return False
            self._end_slot(line[len(before) :])
        else:
            self._slot += piece
            self.tokens.append(token)
        return True

    def _end_slot(self, rest: str) -> None:
        self._parts.pop(0)
        self._write_fixed(rest)

    def _write_fixed(self, rest: str) -> None:
        """Close the slot with `rest`, and add the next fixed text or else a paragraph break."""
        fixed = self._parts.pop(0) if self._parts and isinstance(self._parts[0], str) else "\n\n"
        # The model's next token brings its own space.
        text = rest + str(fixed).rstrip(" ")
        written = decoded(self._slot).rstrip()  # The slot may end inside a character.
        self._finished, self._slot = self._finished + (written + text).encode(), b""
        self.done = not self._parts
        if not self.done:
            self.tokens += self._vocabulary.encode(self._vocabulary.escape(text) or " ")


def _in_quotation(text: str) -> bool:
    return sum(map(text.count, '"“”«»')) % 2 == 1
