"""Prompted tool calling lets a model use tools although its chat template has no tool format.

The tools are listed in the system message, and each result is appended to the user's message.
The local worker and the server client both build their prompts with this module.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bot.llm.model import Message, Request, ToolCall, ToolSpec

_INSTRUCTIONS = """\
You have access to the following tools:
<tools>{tools}</tools>

Call a tool only if it does exactly what the question asks. If none of the functions can be \
used, point it out. Leave out optional parameters that were not given. The format of a call is:
<tool_call>[{{"name": "func_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""


def prompted_messages(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[Message]:
    """Return the conversation without tool messages, and with any `tools` in the system message."""
    result = _inline_results(messages)
    if not tools:
        return result
    system = [result.pop(0).content] if result and result[0].role == "system" else []
    definitions = json.dumps([tool_definition(tool) for tool in tools], ensure_ascii=False)
    instructions = _INSTRUCTIONS.format(tools=definitions)
    return [Message("system", "\n\n".join([*system, instructions])), *result]


def usable_calls(calls: Sequence[ToolCall], request: Request) -> tuple[ToolCall, ...]:
    """Return the calls to run, leaving out repeated calls and calls to disabled tools.

    A small model that already has its answer tends to repeat a call that it made in this turn.
    """
    earlier = [] if request.must_call else request.calls_made
    return tuple(
        call
        for n, call in enumerate(calls)
        if call.name not in request.disabled_tools and call not in (*earlier, *calls[:n])
    )


def tool_definition(tool: ToolSpec) -> dict[str, Any]:
    """Return the tool in OpenAI's format, which chat templates also expect."""
    return {"type": "function", "function": vars(tool)}


def call_id(number: int) -> str:
    """Return an id of nine characters, the only length that Mistral's templates accept."""
    return f"call{number:05}"


def escape_result(result: str) -> str:
    """Escape a tool's result so that it cannot close the `<tool_response>` tag around it."""
    return result.replace("</tool_response", "<\\/tool_response")


def _inline_results(messages: Sequence[Message]) -> list[Message]:
    """Append each tool result, and the call that produced it, to the preceding user message."""
    result: list[Message] = []
    unanswered: list[ToolCall] = []
    for message in messages:
        if message.calls:
            unanswered = list(message.calls)
        elif message.role == "tool":
            user = result.pop() if result and result[-1].role == "user" else Message("user", "")
            source = _format_call(unanswered.pop(0)) if unanswered else "A tool"
            response = escape_result(f"{source} returned: {message.content}")
            text = f"{user.content}\n\n<tool_response>\n{response}\n</tool_response>"
            result.append(replace(user, content=text))
        else:
            result.append(message)
    return result


def _format_call(call: ToolCall) -> str:
    pairs = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in call.arguments.items())
    return f"{call.name}({', '.join(pairs)})"
