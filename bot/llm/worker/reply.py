"""Each class here generates one kind of reply: it picks tokens, and parses text or calls."""

import codecs
import json
import re
from collections.abc import Sequence

import numpy as np

from bot.llm.model import Request, ToolCall, ToolSpec
from bot.llm.reasoning import THINK_TAGS, strip_partial_tag, strip_reasoning
from bot.llm.tool_format import usable_calls
from bot.llm.worker.calls import PROMPTED_SYNTAX, CallSyntax
from bot.llm.worker.grammar import Grammar
from bot.llm.worker.llama import Floats
from bot.llm.worker.sampler import Sampler, likeliest, probability
from bot.llm.worker.vocabulary import Vocabulary

CALL_THRESHOLD = 0.3
"""The model makes a call if the call's first token has at least this probability.

The threshold is below one half because a missed call leads to an invented answer.
"""


class TextReply:
    """A free-text reply. After the syntax's trigger, a grammar makes the rest tool calls."""

    def __init__(self, request: Request, vocabulary: Vocabulary, syntax: CallSyntax) -> None:
        self.tokens: list[int] = []
        self.done = False
        self._request, self._vocabulary, self._syntax = request, vocabulary, syntax
        self._sampler = Sampler(request.sampling)
        self._tools = [] if syntax is PROMPTED_SYNTAX else enabled_tools(request)
        self._call_starts = _call_starts(request.tools, syntax)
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
        text = codecs.getincrementaldecoder("utf-8")("replace").decode(self._generated)
        text = strip_reasoning(text, may_start_inside=False)
        for start in self._call_starts:
            text = text.partition(start)[0]
        if not self.done:
            text = strip_partial_tag(text, (*THINK_TAGS, *self._call_starts))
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
        self._sampler.penalise(logits, self.tokens)
        while (token := self._sampler.pick(logits)) not in self._vocabulary.ends:
            if self._accept(token):
                return
            logits[token] = -np.inf
        self.done = True

    def _accept(self, token: int) -> bool:
        generated = self._generated + self._vocabulary.piece(token)
        before, trigger, rest = generated.partition(self._syntax.trigger.encode())
        if trigger and self._tools:
            grammar = Grammar(self._syntax.grammar(self._tools, self._vocabulary), self._vocabulary)
            if not grammar.begin(trigger + rest):
                return False
            self._generated, self._grammar = before, grammar
            self.tokens += [token, *grammar.forced()]
            self.done = grammar.done
            return True
        if self._request.tools and not self._tools and generated.strip() in (b"<", b"[", b"{"):
            # The token would start a tool call, and no tool can be called in this reply.
            return False
        self._generated = generated
        self.tokens.append(token)
        self.done = any(start.encode() in generated for start in self._call_starts)
        return True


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


def _call_starts(tools: Sequence[ToolSpec], syntax: CallSyntax) -> list[str]:
    """Return the strings that end a text reply: a call, a malformed call or an invented result."""
    bare = [f'{bracket}{{"name": "{tool.name}"' for tool in tools for bracket in ("[", "")]
    bare += [f"{tool.name}(" for tool in tools]
    return [syntax.trigger, *bare, "</tool_", "<tool_response"] if tools else []
