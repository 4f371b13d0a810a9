"""This module parses a streamed chat completion, and tolerates common mistakes of servers."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from bot.llm.model import Completion, ModelError, Request, ToolCall, Usage
from bot.llm.reasoning import THINK_TAGS, strip_partial_tag, strip_reasoning
from bot.llm.server.client import Chunk, has_token
from bot.llm.server.completions import as_json, enabled_tools, estimate

# Common models start a tool call with one of these markers. A server that does not know the model's
# format leaves the marker in the text.
CALL_MARKERS = ("<tool_call>", "<|tool_call", "[TOOL_CALLS]", "<|python_tag|>", "<function=")
CALL = re.compile("|".join(map(re.escape, CALL_MARKERS)))
BARE_CALL = re.compile(r'\s*\[?\s*\{\s*"name"')


@dataclass(eq=False)
class StreamedReply:
    """The part of a streamed reply that has arrived so far."""

    request: Request
    finish: Literal["done", "length", "time"] | None = None
    pieces: int = 0
    content: str = ""
    _calls: dict[int, tuple[str, str]] = field(default_factory=dict)
    _usage: Usage | None = None

    def add(self, chunk: Chunk) -> None:
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            generated = usage.get("completion_tokens") or 0
            self._usage = Usage(usage["prompt_tokens"] - cached, cached, generated)
        self.pieces += has_token(chunk)
        for choice in chunk.get("choices") or ():
            if reason := choice.get("finish_reason"):
                self.finish = "length" if reason == "length" else "done"
            delta = choice.get("delta") or {}
            self.content += delta.get("content") or ""
            for call in delta.get("tool_calls") or ():
                if part := call.get("function"):
                    index = call.get("index", 0)
                    name, arguments = self._calls.get(index, ("", ""))
                    arguments += part.get("arguments") or ""
                    self._calls[index] = part.get("name") or name, arguments

    @property
    def usage(self) -> Usage:
        return self._usage or Usage(estimate(self.request), 0, self.pieces)

    def visible(self) -> str:
        """Return the text that can be shown now.

        Text is held back while it could still be a repeat of the prefill, reasoning or a tool call.
        """
        text, _ = self._split()
        if self.request.choices or self.request.prefill.startswith(self.content):
            return ""
        if self.request.tools and '[{"name"'.startswith("[" + "".join(text.split()).lstrip("[")):
            return ""
        return strip_partial_tag(text, (*CALL_MARKERS, *THINK_TAGS)).rstrip()

    def completion(self, usage: Usage) -> Completion:
        text, syntax = self._split()
        if self.request.choices:
            return Completion(_choose(text, self.request), usage=usage)
        # The reply was cut off, so any tool call in it may be incomplete and is dropped.
        if self.finish != "done":
            return Completion(self.visible(), finish=self.finish or "time", usage=usage)
        made = self.calls(syntax)
        # A call to an unknown tool is kept, so that the caller can tell the model about the
        # mistake.
        may_call = bool(enabled_tools(self.request))
        calls = tuple(
            call for call in made if may_call and call.name not in self.request.disabled_tools
        )
        if (made or syntax) and not calls and not text:
            raise ModelError("The model server answered only with a tool call that cannot be used.")
        return Completion(text, calls, usage=usage)

    def calls(self, syntax: str) -> list[ToolCall]:
        """Return the calls that the server parsed or, if there are none, the calls in `syntax`."""
        made = [ToolCall(name, _arguments(raw)) for name, raw in self._calls.values()]
        return made or _parse_calls(syntax)

    def _split(self) -> tuple[str, str]:
        """Split the reply into its text and any tool call syntax that follows the text."""
        text = self.content.removeprefix(self.request.prefill)
        text = strip_reasoning(text, may_start_inside=True)
        mark = (self.request.tools and BARE_CALL.match(text)) or CALL.search(text)
        end = mark.start() if mark else len(text)
        visible = text[:end].rstrip()
        return visible if self.request.prefill else visible.lstrip(), text[end:]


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


def _parse_calls(syntax: str) -> list[ToolCall]:
    """Parse tool calls that are written as JSON after a marker. Other notations are ignored."""
    calls = []
    for part in CALL.split(syntax):
        try:
            found, _ = json.JSONDecoder().raw_decode(
                part.lstrip("|> \n").removeprefix("```json").lstrip()
            )
        except ValueError:
            continue
        for item in found if isinstance(found, list) else [found]:
            if isinstance(item, dict) and isinstance(item.get("name"), str):
                arguments = item.get("arguments", item.get("parameters", {}))
                calls.append(ToolCall(item["name"], _arguments(arguments)))
    return calls


def _arguments(raw: object) -> dict[str, Any]:
    """Parse a call's arguments.

    Anything but a JSON object is returned under a key that no tool accepts, so that validation of
    the call fails.
    """
    try:
        value = json.loads(raw or "{}") if isinstance(raw, str) else raw
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"not a JSON object": raw}
