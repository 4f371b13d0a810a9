"""This module renders a model's chat template, and works around templates' restrictions."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bot.llm.model import ModelError
from bot.llm.worker.vocabulary import Vocabulary

Turn = Mapping[str, Any]

# These sample turns are rendered to find out where a template puts each role's text.
SYSTEM: Turn = {"role": "system", "content": "\ufdd0"}
USER: Turn = {"role": "user", "content": "\ufdd1"}
ASSISTANT: Turn = {"role": "assistant", "content": "\ufdd2"}


class Template:
    _needs_parts = False
    """Some vision models' templates leave out a turn's text unless it is a list of parts."""

    def __init__(self, source: str, vocabulary: Vocabulary) -> None:
        if not source:
            raise ModelError("it has no chat template. Use an instruction-tuned model.")
        self._vocabulary = vocabulary
        # Templates are written for the transformers library, so this environment matches that
        # library's.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            raise_exception=_refuse,
            strftime_now=lambda form: datetime.now().astimezone().strftime(form),
            bos_token=vocabulary.bos,
            eos_token=vocabulary.eos,
            enable_thinking=False,
        )
        self._template = environment.from_string(source)
        plain = self.attempt([USER])
        self._needs_parts = bool(plain) and USER["content"] not in plain
        self._takes_system = SYSTEM["content"] in self.attempt([SYSTEM, USER, ASSISTANT, USER])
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
        if self._needs_parts:
            turns = [{**t, "content": [{"type": "text", "text": t["content"]}]} for t in turns]
        offered = {"tools": tools} if tools else {}
        return self._template.render(messages=turns, add_generation_prompt=reply, **offered)

    def _default_system(self) -> str:
        """Return the system prompt that the template adds when it is given none."""
        start = self.attempt([USER]).partition(USER["content"])[0]
        if not self._user_start.strip() or not start.endswith(self._user_start):
            return ""
        added = start.removesuffix(self._user_start)
        return added if self._vocabulary.control_pattern.sub("", added).strip() else ""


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


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
