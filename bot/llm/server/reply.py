"""This module parses a streamed chat completion, and tolerates common mistakes of servers."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.llm import markup
from bot.llm.model import Completion, Finish, ModelError, Request, ToolCall, ToolSpec, Usage
from bot.llm.repetition import LoopDetector
from bot.llm.server import calls
from bot.llm.server.client import Chunk, has_token
from bot.llm.server.completions import as_json, enabled_tools
from bot.llm.server.tokens import MOST_CHARACTERS, estimate

SPARE_TOKENS = 16
"""A reply is cut off once it is this far past `max_tokens`."""
BROKEN_OFF = re.compile(r"abort|error|cancel|fail|insufficient|timeout", re.IGNORECASE)
CUT_SHORT = re.compile(r"length|max_|limit|filter", re.IGNORECASE)


@dataclass(eq=False)
class StreamedReply:
    """The part of a streamed reply that has arrived so far."""

    request: Request
    max_tokens: int
    tools: Sequence[ToolSpec]
    """These are the turn's tools. With prompted tool calling, `request` has none."""
    expects_reasoning: bool = False
    """If true, the text counts as reasoning until the reply shows otherwise."""
    finish: Finish | None = None
    """This stays None if the server breaks off."""
    content: str = ""
    reported: Usage | None = None
    _pieces: int = 0
    _characters: int = 0
    _calls: dict[int, tuple[str, str]] = field(default_factory=dict)
    _loops: LoopDetector = field(default_factory=LoopDetector)

    def add(self, chunk: Chunk) -> bool:
        """Take the next chunk, and return whether the server should go on."""
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            generated = usage.get("completion_tokens") or 0
            self.reported = Usage(usage["prompt_tokens"] - cached, cached, generated)
        self._pieces += has_token(chunk)
        for choice in chunk.get("choices") or ():
            self._add_delta(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                if BROKEN_OFF.search(reason):
                    self.finish = None
                    return False
                self.finish = "length" if CUT_SHORT.search(reason) else "done"
        if (end := self._loops.cut(self.content)) is not None:
            self.content, self.finish = self.content[:end], "repetition"
            return False
        if self._fewest_tokens > self.max_tokens + SPARE_TOKENS:
            self.content, self.finish = self.content[: self.max_tokens * MOST_CHARACTERS], "length"
            return False
        return True

    @property
    def usage(self) -> Usage:
        return self.reported or Usage(estimate(self.request), 0, self._pieces)

    @property
    def started_inside(self) -> bool:
        """Return whether the reply closed a block of reasoning that the template had opened."""
        return self._split(whole=True).started_inside

    def visible(self) -> str:
        """Return the text that can be shown now.

        Text is held back while it could still be a repeat of the prefill, reasoning or a tool call.
        """
        if self.request.choices or self.request.prefill.startswith(self.content):
            return ""
        parts = self._split(whole=False)
        return "" if self.expects_reasoning and not parts.started_inside else self._text(parts)

    def completion(self, usage: Usage) -> Completion:
        parts = self._split(whole=True)
        text = self._text(parts)
        if self.request.choices:
            return Completion(_choose(text, self.request), usage=usage)
        # The reply was cut off, so any tool call in it may be incomplete and is dropped.
        if self.finish != "done":
            return Completion(self.visible(), finish=self.finish or "time", usage=usage)
        made = self.calls(parts.call)
        # A call to an unknown tool is kept, so that the caller can tell the model about the
        # mistake.
        may_call = bool(enabled_tools(self.request))
        usable = tuple(
            call for call in made if may_call and call.name not in self.request.disabled_tools
        )
        if (made or parts.call) and not usable and not text:
            raise ModelError("The model server answered only with a tool call that cannot be used.")
        return Completion(text, usable, usage=usage)

    def calls(self, syntax: str) -> list[ToolCall]:
        """Return the calls that the server parsed or, if there are none, the calls in `syntax`."""
        made = [ToolCall(name, calls.arguments_of(raw)) for name, raw in self._calls.values()]
        return made or calls.parse(syntax, self.tools)

    @property
    def _fewest_tokens(self) -> int:
        """A piece holds at least one token, unless the server sends single characters."""
        return max(self._characters // MOST_CHARACTERS, min(self._pieces, self._characters // 2))

    def _add_delta(self, delta: Chunk) -> None:
        self.content += delta.get("content") or ""
        if delta.get("reasoning_content") or delta.get("reasoning"):
            self.expects_reasoning = False  # The server keeps the reasoning apart.
        written = [str(value) for key, value in delta.items() if key != "tool_calls" and value]
        for call in delta.get("tool_calls") or ():
            part, index = call.get("function") or {}, call.get("index", 0)
            written.append(f"{part.get('name') or ''}{part.get('arguments') or ' '}")
            if part:
                name, arguments = self._calls.get(index, ("", ""))
                arguments += part.get("arguments") or ""
                self._calls[index] = part.get("name") or name, arguments
        self._characters += sum(len(each) for each in written if each != delta.get("role"))

    def _split(self, *, whole: bool) -> markup.Parts:
        text = self.content.removeprefix(self.request.prefill)
        names = [tool.name for tool in self.tools]
        return markup.split(text, names, whole=whole, may_start_inside=True)

    def _text(self, parts: markup.Parts) -> str:
        return parts.text.rstrip() if self.request.prefill else parts.text.strip()


def _choose(text: str, request: Request) -> str:
    for choice in request.choices:
        if text.strip() in (choice, as_json(choice), json.dumps(choice)):
            return choice
    longest_first = sorted(request.choices, key=len, reverse=True)
    pattern = "|".join(f"({re.escape(choice.strip())})" for choice in longest_first)
    mentions = re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", text, re.IGNORECASE)
    named = {longest_first[mention.lastindex - 1] for mention in mentions if mention.lastindex}
    if len(named) != 1:
        raise ModelError("The model server did not answer with one of the choices it was given.")
    return named.pop()
