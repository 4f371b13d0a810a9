"""Each class here generates one kind of reply: it picks tokens, and parses text or calls."""

import json
import re

import numpy as np

from bot.llm import markup
from bot.llm.model import Request, ToolCall, ToolSpec
from bot.llm.repetition import LoopDetector
from bot.llm.tool_format import usable_calls
from bot.llm.worker.calls import PROMPTED_SYNTAX, CallSyntax
from bot.llm.worker.grammar import Grammar
from bot.llm.worker.llama import Floats
from bot.llm.worker.sampler import Sampler, likeliest, probability
from bot.llm.worker.vocabulary import Vocabulary, decoded

THINK_TAGS = ("<think>", "</think>")
_ONLY_A_FENCE = re.compile(rb"\A\s*```\w*\s*\Z")
CALL_THRESHOLD = 0.3
"""The model makes a call if the call's first token has at least this probability.

The threshold is below one half because a missed call leads to an invented answer.
"""
HARMLESS_CALL_THRESHOLD = 0.002
"""A turn starts with a native call to harmless tools if its tag has at least this probability.

SmolLM3 gives the tag about 0.003 before a sum that it then gets wrong, and far less elsewhere.
"""


class TextReply:
    """A free-text reply. After the syntax's trigger, a grammar makes the rest tool calls."""

    def __init__(self, request: Request, vocabulary: Vocabulary, syntax: CallSyntax) -> None:
        self.tokens: list[int] = []
        self.done = False
        self._request, self._vocabulary, self._syntax = request, vocabulary, syntax
        self._sampler = Sampler(request.sampling)
        self._tools = [] if syntax is PROMPTED_SYNTAX else enabled_tools(request)
        self.in_loop = False
        self._loops = LoopDetector()
        self._parts = markup.Parts("")
        self._generated = b""
        self._grammar: Grammar | None = None
        allowed = (*THINK_TAGS, syntax.trigger) if self._tools else THINK_TAGS
        self._banned = [
            token
            for spelling, token in vocabulary.controls.items()
            if token not in vocabulary.ends and spelling not in allowed
        ]

    @property
    def text(self) -> str:
        """Return the text to show, without reasoning, partial characters or partial tags."""
        text = self._parts.text
        if self._tools and not self.done:
            trigger = self._syntax.trigger
            begun = (trigger[:size] for size in range(len(trigger), 0, -1))
            text = text.removesuffix(next(filter(text.endswith, begun), ""))
        return text.rstrip() if self._request.prefill else text.strip()

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self._syntax.read(self._grammar.text) if self._grammar else ()

    def advance(self, logits: Floats) -> None:
        if self._grammar:
            # Calls are decoded greedily, because random sampling only makes arguments wrong.
            self.tokens += self._grammar.advance(logits, likeliest)
            self.done = self._grammar.done
            return
        logits[self._banned] = -np.inf
        if (tag := self._likely_call(logits)) is not None and self._accept(tag):
            return
        self._sampler.penalise(logits, self.tokens)
        while (token := self._sampler.pick(logits)) not in self._vocabulary.ends:
            if self._accept(token):
                return
            logits[token] = -np.inf
        self.done = True
        self._parts = self._split(self._generated, whole=True)

    def _likely_call(self, logits: Floats) -> int | None:
        """Return the token that starts a call, if the turn should begin with a harmless one."""
        request, tag = self._request, self._vocabulary.controls.get(self._syntax.trigger)
        is_start = not (self.tokens or request.prefill or request.calls_made)
        if tag is None or not (is_start and self._tools and request.harmless_tools):
            return None
        return tag if probability(logits, tag) >= HARMLESS_CALL_THRESHOLD else None

    def _split(self, generated: bytes, *, whole: bool = False) -> markup.Parts:
        names = [tool.name for tool in self._request.tools]
        return markup.split(decoded(generated), names, whole=whole)

    def _accept(self, token: int) -> bool:
        generated = self._generated + self._vocabulary.piece(token)
        before, trigger, rest = generated.rpartition(self._syntax.trigger.encode())
        is_new = len(before + trigger) > len(self._generated)
        if trigger and is_new and self._tools and not self._is_quoted(before, trigger):
            grammar = Grammar(self._syntax.grammar(self._tools, self._vocabulary), self._vocabulary)
            if not grammar.begin(trigger + rest):
                return False
            self._grammar = grammar
            self._parts = self._split(_ONLY_A_FENCE.sub(b"", before), whole=True)
            self.tokens += [token, *grammar.forced()]
            self.done = grammar.done
            return True
        if self._request.tools and not self._tools and generated.strip() in (b"<", b"[", b"{"):
            # The token would start a tool call, and no tool can be called in this reply.
            return False
        self.tokens.append(token)
        if (end := self._loops.cut(text := decoded(generated))) is not None:
            generated, self.in_loop = text[:end].encode(), True
        self._generated, self._parts = generated, self._split(generated)
        # The reply ends at a call that the grammar has not taken over, or at an invented result.
        self.done = self.in_loop or bool(self._parts.call)
        return True

    def _is_quoted(self, before: bytes, trigger: bytes) -> bool:
        """Return whether the trigger is part of the text. A call may open with a code fence."""
        in_code = self._split(before + trigger).in_code and not _ONLY_A_FENCE.match(before)
        return in_code or before.endswith((b'"', b"'"))


class PromptedCallReply:
    """The answer to the first prompt of prompted tool calling: tool calls, or nothing.

    If there are no usable calls, the job asks for text with a second prompt. The grammar includes
    disabled tools, because a model that could not name the tool that it wants would call an
    unrelated one.
    """

    text = ""

    def __init__(self, request: Request, vocabulary: Vocabulary) -> None:
        self.tokens: list[int] = []
        self.done = False
        self._request = request
        self._opener = vocabulary.encode(PROMPTED_SYNTAX.trigger)[0]
        self._grammar = Grammar(PROMPTED_SYNTAX.grammar(request.tools, vocabulary), vocabulary)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return usable_calls(PROMPTED_SYNTAX.read(self._grammar.text), self._request)

    def advance(self, logits: Floats) -> None:
        if not self.tokens and probability(logits, self._opener) < CALL_THRESHOLD:
            self.done = True
            return
        opening = [] if self.tokens else self._grammar.forced()
        self.tokens += opening or self._grammar.advance(logits, likeliest)
        disabled = self._request.disabled_tools
        refused = tuple(
            PROMPTED_SYNTAX.start + name + PROMPTED_SYNTAX.middle[0] for name in disabled
        )
        self.done = self._grammar.done or self._grammar.text.startswith(refused)


class ForcedCallReply:
    """A reply that consists only of tool calls, in the model's own syntax."""

    text = ""

    def __init__(self, request: Request, vocabulary: Vocabulary, syntax: CallSyntax) -> None:
        self.tokens: list[int] = []
        self.done = False
        self._syntax = syntax
        self._grammar = Grammar(syntax.grammar(enabled_tools(request), vocabulary), vocabulary)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self._syntax.read(self._grammar.text)

    def advance(self, logits: Floats) -> None:
        opening = [] if self.tokens else self._grammar.forced()
        self.tokens += opening or self._grammar.advance(logits, likeliest)
        self.done = self._grammar.done


class ChoiceReply:
    """A reply that is exactly one of the request's choices."""

    calls: tuple[ToolCall, ...] = ()

    def __init__(self, request: Request, vocabulary: Vocabulary) -> None:
        self.tokens: list[int] = []
        self.done = False
        self._sampler = Sampler(request.sampling)
        self._choices = dict(zip(spaced_choices(request), request.choices, strict=True))
        options = " | ".join(json.dumps(text, ensure_ascii=False) for text in self._choices)
        self._grammar = Grammar(f"start: {options}", vocabulary)

    @property
    def text(self) -> str:
        return self._choices[self._grammar.text] if self.done else ""

    def advance(self, logits: Floats) -> None:
        self.tokens += self._grammar.advance(logits, self._sampler.pick)
        self.done = self._grammar.done


def enabled_tools(request: Request) -> list[ToolSpec]:
    return [tool for tool in request.tools if tool.name not in request.disabled_tools]


def spaced_choices(request: Request) -> list[str]:
    """Return the choices, each with a leading space if it continues the text of a prefill."""
    gap = " " if re.search(r"[\w:;,.!? ]\Z", request.prefill) else ""
    return [gap + choice.removeprefix(gap) for choice in request.choices]
