"""Reads the tool calls that a server has left in a reply's text, in the model's own notation."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from bot.llm.markup import calls_in
from bot.llm.model import ToolCall, ToolSpec

_TAGGED_ARGUMENT = re.compile(
    r"""(?:param(?:eter)?(?:=| name=")|<arg_key[^>]*>)([\w.-]+)[^>]*>"""
    r"(?:\s*<arg_value[^>]*>)?(.*?)</[^>]*(?:param|arg_value)",
    re.DOTALL,
)


def parse(syntax: str, tools: Sequence[ToolSpec]) -> list[ToolCall]:
    """Return the calls in `syntax`, or none if its notation is unknown or it is malformed."""
    if re.match(r"<\W*tool_response", syntax):
        return []
    syntax = re.split(r"<\W*tool_response", syntax)[0]
    return _as_json(syntax) or _as_python(syntax) or _after_a_name(syntax, tools)


def arguments_of(raw: object) -> dict[str, Any]:
    """Parse a call's arguments.

    Anything but a JSON object is returned under a key that no tool accepts, so that validation of
    the call fails.
    """
    try:
        value = json.loads(raw or "{}") if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        value = raw
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"not a JSON object": raw}


def _as_json(syntax: str) -> list[ToolCall]:
    """Read calls such as `{"name": "add", "arguments": {"a": 1}}`."""
    found = calls_in(_json_values(syntax))
    # A lone name may be another notation's argument, as in `greet[ARGS]{"name": "Ann"}`.
    return [ToolCall(name, arguments_of(raw)) for name, raw in found if raw is not None]


def _as_python(syntax: str) -> list[ToolCall]:
    """Read calls such as `[add(a=1), halve(a=2)]`. Nothing is executed."""
    source = re.sub(r"<\|\w+\|>|```\w*", "", syntax).strip()
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        tree = ast.parse(source, mode="eval").body
        nodes = tree.elts if isinstance(tree, ast.List) else [tree]
        calls = [node for node in nodes if isinstance(node, ast.Call) and not node.args]
        return [ToolCall(ast.unparse(call.func), _keywords(call)) for call in calls]
    return []


def _keywords(call: ast.Call) -> dict[str, Any]:
    values = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    return arguments_of(json.dumps(values))


def _after_a_name(syntax: str, tools: Sequence[ToolSpec]) -> list[ToolCall]:
    """Read the first call that is a tool's name, followed by a JSON object or by tagged values."""
    specs = {tool.name: tool for tool in tools}
    name = re.search(rf"(?<!\w)({'|'.join(map(re.escape, specs))})(?!\w)", syntax)
    if not (specs and name):
        return []
    rest = re.split(r"</[^>]*(?:function|invoke|tool_call)", syntax[name.end() :])[0]
    if tagged := _TAGGED_ARGUMENT.findall(rest):
        properties = specs[name[0]].parameters.get("properties", {})
        return [ToolCall(name[0], {k: _typed(v.strip(), properties.get(k)) for k, v in tagged})]
    if objects := [value for value in _json_values(rest) if isinstance(value, dict)]:
        return [ToolCall(name[0], objects[0])]
    return [ToolCall(name[0], {})] if re.fullmatch(r"""[\s"'>}]*""", rest) else []


def _typed(value: str, schema: object) -> object:
    """Tagged values have no quotes, so only the schema tells the text "1" from the number 1."""
    with suppress(ValueError, RecursionError):
        return value if '"string"' in json.dumps(schema) else json.loads(value)
    return value


def _json_values(text: str) -> list[object]:
    """Return the JSON objects in a text, up to the first that is malformed."""
    values, position = [], 0
    with suppress(ValueError, RecursionError):
        while (position := text.find("{", position)) >= 0:
            value, position = json.JSONDecoder().raw_decode(text, position)
            values.append(value)
    return values
