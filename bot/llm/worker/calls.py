"""This module derives a model's tool call syntax from its template, enforces it and parses it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from llguidance import LLMatcher

from bot.llm.model import MAX_CALLS, ToolCall, ToolSpec
from bot.llm.tool_format import call_id, tool_definition
from bot.llm.worker.template import ASSISTANT, USER, Template, Turn
from bot.llm.worker.vocabulary import Vocabulary

_JSON_STYLE = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "coerce_one_of": True,
    "lenient": True,
}


@dataclass(frozen=True)
class CallSyntax:
    """The fixed strings around the names and arguments of tool calls.

    A reply with calls has the form: start NAME middle ARGUMENTS (between NAME middle ARGUMENTS)*
    end.
    """

    start: str
    middle: str
    between: str
    """This is empty if the template allows only one call in a turn."""
    end: str

    @property
    def trigger(self) -> str:
        """Return the text that marks the start of a tool call in a reply."""
        tag = re.match(r"<[^>]+>|\[\w+\]", self.start)
        return tag[0] if tag else self.start.removesuffix(': "')

    def read(self, text: str) -> tuple[ToolCall, ...]:
        """Parse the complete calls in a text that follows the grammar, and drop duplicates."""
        calls: list[ToolCall] = []
        lead = self.start
        while lead and text.startswith(lead):
            name, _, text = text.removeprefix(lead).partition(self.middle)
            try:
                arguments, length = json.JSONDecoder().raw_decode(text)
            except ValueError:
                break
            if (call := ToolCall(name, arguments)) not in calls:
                calls.append(call)
            text, lead = text[length:], self.between
        return tuple(calls)

    def grammar(self, tools: Sequence[ToolSpec], vocabulary: Vocabulary) -> str:
        def terminals(text: str) -> str:
            parts = re.split(f"({vocabulary.control_pattern.pattern})", text)
            return " ".join(_terminal(part, vocabulary) for part in parts if part)

        more = f"({terminals(self.between)} call){{0,{MAX_CALLS - 1}}}" if self.between else ""
        calls = (
            f"{_literal(tool.name)} {terminals(self.middle)} arguments{n}"
            for n, tool in enumerate(tools)
        )
        return "\n".join(
            [
                f"start: {terminals(self.start)} call {more} {terminals(self.end)}",
                f"call: {' | '.join(calls)}",
                *(f"arguments{n}: {_arguments(tool.parameters)}" for n, tool in enumerate(tools)),
            ]
        )


PROMPTED_SYNTAX = CallSyntax(
    start='<tool_call>[{"name": "',
    middle='", "arguments": ',
    between='}, {"name": "',
    end="}]</tool_call>",
)
"""Prompted tool calling uses this syntax, on which SmolLM2 was trained."""


def native_syntax(template: Template) -> CallSyntax | None:
    """Find the template's own call syntax by rendering sample calls, or return None.

    A template is usable only if it writes a call's arguments as JSON.
    """
    name, arguments = "sample_tool", {"key": "value"}
    schema = {"type": "object", "properties": {"key": {"type": "string", "description": "Key"}}}
    tools = [tool_definition(ToolSpec(name, "A sample.", schema))]
    prompt = template.attempt([USER], tools, reply=True)
    reply_prefix = template.attempt([USER, ASSISTANT], tools).partition(ASSISTANT["content"])[0]

    def sample(count: int) -> list[str]:
        turn = call_turn("", [ToolCall(name, arguments)] * count)
        text = template.attempt([USER, turn], tools)
        known = max(len(commonprefix([text, other])) for other in (prompt, reply_prefix))  # noqa: RUF071
        text = text[known:].strip().removesuffix(template.turn_end.strip())
        return re.split(f"{name}|{re.escape(json.dumps(arguments))}", text)

    one, two = sample(1), sample(2)
    if name not in prompt or len(one) != 3 or not one[0] or call_id(0) in "".join(one):
        return None
    return CallSyntax(one[0], one[1], two[2] if len(two) == 5 else "", one[2].rstrip())


def call_turn(text: str, calls: Sequence[ToolCall]) -> Turn:
    """Return an assistant turn with tool calls, in the shape that templates expect."""
    listed = [
        {"id": call_id(n), "type": "function", "function": vars(call)}
        for n, call in enumerate(calls)
    ]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def _terminal(text: str, vocabulary: Vocabulary) -> str:
    token = vocabulary.controls.get(text)
    special = token is not None and vocabulary.guidance.is_special_token(token)
    return f"<[{token}]>" if special else _literal(text)


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _arguments(schema: Mapping[str, Any]) -> str:
    """Return the grammar rule for a tool's arguments.

    If the schema cannot be compiled, the rule accepts any object, so that the other tools still
    work.
    """

    def rule(schema: Mapping[str, Any]) -> str:
        return "%json " + json.dumps({**schema, "type": "object", "x-guidance": _JSON_STYLE})

    exact = rule({"additionalProperties": False, **schema})
    broken, _ = LLMatcher.validate_grammar_with_warnings(f"start: {exact}")
    return rule({}) if broken else exact
