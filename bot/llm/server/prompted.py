"""This module does prompted tool calling on a server that has no tool support of its own.

The prompts come from `bot.llm.tool_format`, as the local worker's do. A JSON schema constrains the
calls.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bot.llm.model import MAX_CALLS, Request, Sampling, ToolSpec
from bot.llm.tool_format import prompted_messages

OPENS_A_CALL = re.compile(r"\s*(<tool|<\|tool|\[\s*[{\]]|\[TOOL|\{|```(json|tool))")
OPENING_TOKENS = 4


def text_request(request: Request) -> Request:
    """Return the request that asks for a text reply: it has the tools' results but no tools."""
    messages = prompted_messages(request.messages, ())
    return replace(request, messages=messages, tools=(), must_call=False)


def call_request(request: Request) -> Request:
    """Return the request that asks for tool calls, with the tools in its system message.

    Disabled tools are listed too, so that the start of the prompt stays in the server's cache.
    """
    messages = prompted_messages(request.messages, request.tools)
    # A repeat penalty would discourage the model from copying the user's text into arguments.
    greedy = Sampling(temperature=0, top_p=1, repeat_penalty=1)
    return replace(request, messages=messages, tools=(), must_call=False, sampling=greedy)


def schemas(request: Request) -> list[dict[str, Any]]:
    """Return two schemas for a list of calls: an exact one, and one that checks only the names.

    The second is for a server that cannot compile the first. Unless the request has `must_call`,
    both allow an empty list and calls to disabled tools, which are dropped later. A model that
    could not name the tool that it wants would call an unrelated one.
    """
    excluded = request.disabled_tools if request.must_call else ()
    tools = [tool for tool in request.tools if tool.name not in excluded]
    loose = [replace(tool, parameters={"additionalProperties": True}) for tool in tools]
    return [_calls(each, least=int(request.must_call)) for each in (tools, loose)]


def _calls(tools: Sequence[ToolSpec], least: int) -> dict[str, Any]:
    calls = []
    definitions: dict[str, Any] = {}
    for n, tool in enumerate(tools):
        # A `$ref` is resolved from the schema's root, so each tool's definitions move there.
        arguments = _prefix_references(tool.parameters, f"tool{n}_")
        for key in ("$defs", "definitions"):
            definitions |= {f"tool{n}_{k}": part for k, part in arguments.pop(key, {}).items()}
        arguments = {"properties": {}, "additionalProperties": False, **arguments, "type": "object"}
        calls.append(
            {
                "type": "object",
                "properties": {"name": {"const": tool.name}, "arguments": arguments},
                "required": ["name", "arguments"],
                "additionalProperties": False,
            }
        )
    schema = {"type": "array", "items": {"anyOf": calls}, "minItems": least, "maxItems": MAX_CALLS}
    return {**schema, "$defs": definitions} if definitions else schema


def _prefix_references(part: Any, prefix: str) -> Any:
    if isinstance(part, list):
        return [_prefix_references(item, prefix) for item in part]
    if not isinstance(part, Mapping):
        return part
    copy = {key: _prefix_references(value, prefix) for key, value in part.items()}
    if isinstance(copy.get("$ref"), str):
        copy["$ref"] = re.sub(r"^#/(\$defs|definitions)/", f"#/$defs/{prefix}", copy["$ref"])
    return copy
