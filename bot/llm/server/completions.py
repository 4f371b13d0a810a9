"""This module builds the body of a chat completions request."""

import json
import re
from collections import deque
from dataclasses import replace
from typing import Any

from bot.llm import form
from bot.llm.model import Message, Request
from bot.llm.tool_format import call_id, tool_definition

CONTROL_TOKEN = re.compile(
    r"<(?=[|｜]|/?s>|\w+\|>|(start|end)_of_turn>)|\[(?=/?(INST|SYSTEM_PROMPT|TOOL_[A-Z]+)\])"
)
"""This pattern matches the first character of common models' control tokens.

A zero-width space is inserted after that character, so that the server cannot read a user's text as
the start of another turn.
"""


def standard_fields(request: Request, tokens_left: int) -> dict[str, Any]:
    """Return the fields that every server accepts."""
    messages = _messages(request)
    sampling = request.sampling
    body: dict[str, Any] = {
        "messages": messages,
        "max_tokens": min(request.max_tokens, tokens_left),
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
    }
    if sampling.seed is not None:
        body["seed"] = sampling.seed
    if request.choices:
        # The prompt also lists the choices, in case the server ignores the schema.
        ask = f"Complete {as_json(request.prefill)}" if request.prefill else "Answer"
        ask += f" with exactly one of: {', '.join(map(as_json, request.choices))}"
        _add_request(messages, request, ask)
        longest = max(len(json.dumps(choice)) for choice in request.choices)
        body["max_tokens"] = min(longest + 16, tokens_left)
    elif request.form:
        _add_request(messages, request, form.as_instruction(request.form))
    elif request.prefill:
        messages.append({"role": "assistant", "content": request.prefill})
    if names := enabled_tools(request):
        body["tools"] = [tool_definition(tool) for tool in request.tools if tool.name in names]
        if request.must_call:
            body["tool_choice"] = "required"
    return body


def extension_fields(request: Request) -> dict[str, Any]:
    """Return the optional fields of llama-server and vLLM, which some other servers reject."""
    body: dict[str, Any] = {
        "stream_options": {"include_usage": True},
        "repeat_penalty": request.sampling.repeat_penalty,
        "repetition_penalty": request.sampling.repeat_penalty,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    if request.choices:
        body |= constraint({"type": "string", "enum": list(request.choices)})
    elif request.prefill:
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body


def ollama_trial(request: Request) -> dict[str, Any]:
    """Return a body for Ollama's `/api/chat` that generates one token, if the prompt fits."""
    messages = [
        {
            "role": message.role,
            "content": _content(replace(message, images=())),
            "images": message.images,
            "tool_calls": [{"function": vars(call)} for call in message.calls],
        }
        for message in request.messages
    ]
    return {
        "messages": messages,
        "tools": standard_fields(request, 1).get("tools", []),
        "stream": False,
        "truncate": False,
        "options": {"num_predict": 1},
    }


def constraint(schema: dict[str, Any]) -> dict[str, Any]:
    named = {"name": "answer", "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def enabled_tools(request: Request) -> set[str]:
    """Return the names of the tools to send. A server can disable a tool only by not getting it."""
    return (
        set() if request.choices else {tool.name for tool in request.tools} - request.disabled_tools
    )


def _messages(request: Request) -> list[dict[str, Any]]:
    messages = []
    unanswered: deque[str] = deque()
    number = 0
    for message in request.messages:
        fields: dict[str, Any] = {"role": message.role, "content": _content(message)}
        for call in message.calls:
            number += 1
            unanswered.append(call_id(number))
            function = {"name": call.name, "arguments": as_json(call.arguments)}
            fields.setdefault("tool_calls", []).append(
                {"id": unanswered[-1], "type": "function", "function": function}
            )
        if message.role == "tool":
            fields["tool_call_id"] = unanswered.popleft()
        messages.append(fields)
    return messages


def _add_request(messages: list[dict[str, Any]], request: Request, text: str) -> None:
    if messages and messages[-1]["role"] == "user":
        messages[-1]["content"] = _content(request.messages[-1], f"\n\n{text}")
    else:
        messages.append({"role": "user", "content": text})


def _content(message: Message, more: str = "") -> str | list[dict[str, Any]]:
    text = CONTROL_TOKEN.sub("\\g<0>\u200b", message.content) + more
    if not message.images:
        return text
    urls = (f"data:image/jpeg;base64,{image}" for image in message.images)
    parts: list[dict[str, Any]] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [*parts, {"type": "text", "text": text}] if text else parts


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
