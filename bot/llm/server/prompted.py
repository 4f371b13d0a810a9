"""Tools for a server that cannot handle them: shown in the prompt, called under a JSON schema.

The prompt is the worker's general format, so a model behaves here much as it does in-process.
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
    """The request without tools. Their results follow the user's words that led to them."""
    messages = prompted_messages(request.messages, ())
    return replace(request, messages=messages, tools=(), must_call=False)


def call_request(request: Request) -> Request:
    """The request with its tools in the system text, withheld ones too, to keep its start."""
    messages = prompted_messages(request.messages, request.tools)
    # A repeat penalty would discourage the model from copying the user's text into arguments.
    greedy = Sampling(temperature=0, top_p=1, repeat_penalty=1)
    return replace(request, messages=messages, tools=(), must_call=False, sampling=greedy)


def schemas(request: Request) -> list[dict[str, Any]]:
    """A list of calls: exactly, and then by name alone, for a server that cannot compile that.

    Unless it must call, the model may call nothing, or a withheld tool, which counts as nothing:
    forced to take another, it would take any.
    """
    excluded = request.disabled_tools if request.must_call else ()
    tools = [tool for tool in request.tools if tool.name not in excluded]
    loose = [replace(tool, parameters={"additionalProperties": True}) for tool in tools]
    return [_calls(each, least=int(request.must_call)) for each in (tools, loose)]


def _calls(tools: Sequence[ToolSpec], least: int) -> dict[str, Any]:
    calls = []
    definitions: dict[str, Any] = {}
    for n, tool in enumerate(tools):
        # References start at the root of a schema, so each tool's definitions move up there.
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
