"""This module renders a model's chat template, and works around templates' restrictions."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bot.llm.model import ModelError
from bot.llm.worker.vocabulary import Vocabulary

Turn = Mapping[str, Any]

# These sample turns are rendered to find out where a template puts each role's text.
SYSTEM: Turn = {"role": "system", "content": "\ufdd0"}
USER: Turn = {"role": "user", "content": "\ufdd1"}
ASSISTANT: Turn = {"role": "assistant", "content": "\ufdd2"}
_CALL = {"id": "call00000", "type": "function", "function": {"name": "\ufdd4", "arguments": {}}}
_TOOL = {"type": "function", "function": {"name": "t", "description": "", "parameters": {}}}


def marker() -> str:
    """Return a text that holds a place in a prompt. A user cannot guess it."""
    return "".join(chr(0xFDE0 + secrets.randbelow(16)) for _ in range(32))


class Template:
    _needs_parts = False
    """Some vision models' templates leave out a turn's text unless it is a list of parts."""
    _needs_reasoning = False
    """Some templates refuse an assistant's turn that has no field for its reasoning."""
    _omits_calls = False
    """SmolLM3's template asks for calls in `<tool_call>` tags, but leaves past calls out."""

    def __init__(self, source: str, vocabulary: Vocabulary) -> None:
        if not source:
            raise ModelError("it has no chat template. Use an instruction-tuned model.")
        self._vocabulary = vocabulary
        self._date = marker()
        # Templates are written for the transformers library, so this environment matches that
        # library's.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _Generation],
        )
        environment.filters.update(tojson=_to_json, string=_to_string)
        environment.globals.update(
            raise_exception=_refuse,
            strftime_now=lambda form: self._date,
            bos_token=vocabulary.bos,
            eos_token=vocabulary.eos,
            enable_thinking=False,
        )
        try:
            self._template = environment.from_string(source)
        except TemplateError as error:
            raise ModelError(f"its chat template cannot be read: {error}") from error
        plain = self.attempt([USER])
        self._needs_parts = bool(plain) and USER["content"] not in plain
        self._needs_reasoning = not self.attempt([USER, ASSISTANT, USER])
        if USER["content"] not in self.attempt([USER], reply=True):
            raise ModelError("its template is not for chats. Use an instruction-tuned model.")
        self._takes_system = SYSTEM["content"] in self.attempt([SYSTEM, USER, ASSISTANT, USER])
        called = self.attempt([USER, {**ASSISTANT, "tool_calls": [_CALL]}], [_TOOL])
        self._omits_calls = "<tool_call>" in called and "\ufdd4" not in called
        self.turn_end = self.attempt([USER, ASSISTANT]).partition(ASSISTANT["content"])[2]
        between = self.attempt([USER, ASSISTANT, USER]).partition(ASSISTANT["content"])[2]
        self._user_start = between.partition(USER["content"])[0].removeprefix(self.turn_end)

    def render(self, turns: Sequence[Turn], tools: Sequence[Turn]) -> str:
        """Return the prompt's text, up to the point where the model's answer begins."""
        has_system = bool(turns) and turns[0]["role"] == "system"
        if has_system and not self._takes_system:
            turns = _alternating([{**turns[0], "role": "user"}, *turns[1:]])
        elif tools and not has_system and self._takes_system:
            turns = [{**SYSTEM, "content": ""}, *turns]
        try:
            text = self.attempt(turns, tools, reply=True)
            text = text or self._render(_alternating(turns), tools, reply=True)
        except (TemplateError, TypeError) as error:
            # The template's own message may quote the chat.
            raise ModelError("The model's chat template refused the prompt.") from error
        if not has_system and not tools:
            text = text.removeprefix(self._default_system())
        if self._vocabulary.needs_bos and not text.startswith(self._vocabulary.bos):
            text = self._vocabulary.bos + text
        if text.rstrip().endswith("<think>"):
            text += "\n</think>\n\n"
        return text

    def attempt(
        self, turns: Sequence[Turn], tools: Sequence[Turn] = (), *, reply: bool = False
    ) -> str:
        """Return the template's unmodified output, or an empty string if the template fails."""
        try:
            return self._render(turns, tools, reply)
        except (TemplateError, TypeError):
            return ""

    def _render(self, turns: Sequence[Turn], tools: Sequence[Turn], reply: bool) -> str:
        if self._omits_calls:
            turns = [_with_calls_as_text(turn) for turn in turns]
        if self._needs_reasoning:
            turns = [{**turn, "reasoning_content": ""} for turn in turns]
        if self._needs_parts:
            turns = [{**t, "content": [{"type": "text", "text": t["content"]}]} for t in turns]
        # Some of SmolLM3's published files know the tools only by the second name.
        offered = {"tools": tools, "xml_tools": tools} if tools else {}
        text = self._template.render(messages=turns, add_generation_prompt=reply, **offered)
        return _without_date(text, self._date)

    def _default_system(self) -> str:
        """Return the system prompt that the template adds when it is given none."""
        start = self.attempt([USER]).partition(USER["content"])[0]
        if not self._user_start.strip() or not start.endswith(self._user_start):
            return ""
        added = start.removesuffix(self._user_start)
        return added if self._vocabulary.control_pattern.sub("", added).strip() else ""


class _Generation(Extension):
    """Transformers marks the assistant's text with this tag, which matters only in training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _without_date(text: str, date: str) -> str:
    """Remove each phrase such as "Today's date: DATE." from a prompt.

    A date at the start of the prompt would make the model read every chat again after midnight.
    """
    result, *others = text.split(date)
    for after in others:
        result = result[:-40] + re.sub(r"[\w :']*\Z", "", result[-40:])
        result += re.sub(r"\A\.?\s?", "", after)
    return result


def _with_calls_as_text(turn: Turn) -> Turn:
    calls = (_to_json(call["function"]) for call in turn.get("tool_calls", ()))
    parts = [turn["content"], *(f"<tool_call>\n{call}\n</tool_call>" for call in calls)]
    return {**turn, "content": "\n".join(filter(None, parts))}


def _alternating(turns: Sequence[Turn]) -> list[Turn]:
    """Return the turns with a user turn first, and with consecutive turns of one role merged."""
    merged: list[Turn] = []
    for role, group in groupby(turns, key=lambda turn: turn["role"]):
        run = list(group)
        text = "\n\n".join(turn["content"] for turn in run)
        merged += run if role == "tool" else [{**run[-1], "content": text}]
    first = int(bool(merged) and merged[0]["role"] == "system")
    if len(merged) == first or merged[first]["role"] != "user":
        merged.insert(first, {**USER, "content": ""})
    return merged


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    # The output is never escaped to ASCII, because `Vocabulary.encode` could not then restore the
    # characters that `Vocabulary.escape` replaced.
    return json.dumps(value, ensure_ascii=False, **layout)


def _to_string(value: object) -> str:
    # For the same reason, this undoes the escapes that `repr` writes for those characters.
    return re.sub(r"\\U(0010f[0-9a-f]{3})", lambda code: chr(int(code[1], 16)), str(value))


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
