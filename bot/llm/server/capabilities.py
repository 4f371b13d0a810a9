"""This module finds out what a server supports, and assumes defaults where it does not say."""

import logging
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from bot.llm import marks
from bot.llm.model import ModelError
from bot.llm.server.client import ServerClient
from bot.llm.server.errors import RateLimited, Rejected

log = logging.getLogger(__name__)

SLOTS = 4
"""This many requests are sent at once by default. A server with fewer slots queues the rest."""
VLLM_SLOTS = 16
OLLAMA_CONTEXT = 2048
"""If Ollama does not report its context size, the smallest default that it has had is assumed."""
REASONING_MODEL = re.compile(r"thinking|reasoning|qwq|\br1\b", re.IGNORECASE)


@dataclass
class Capabilities:
    name: str
    context: int
    slots: int = SLOTS
    supports_images: bool | None = None
    """This is None until the server has stated it, or has accepted or rejected an image."""
    supports_tools: bool = True
    """If true, the server shows `tools` to the model and parses the model's calls."""
    supports_tool_choice: bool = True
    """If true, `tool_choice` makes the model call a tool at once.

    Ollama ignores that field, and llama-server lets the model write any amount of text first.
    """
    is_ollama: bool = False
    """Ollama unloads an idle model, and truncates a long prompt without saying so."""
    may_open_reasoning: bool = False
    """If true, the chat template seems to open a block of reasoning that the reply closes."""
    extras: dict[str, Any] = field(default_factory=dict)


async def discover(client: ServerClient, wanted: str, context: int) -> Capabilities:
    """Ask the server what it supports. The server may load the model, but generates no text."""
    listed = await client.models()
    with client.translate_errors():
        models = {model["id"]: model for model in listed}
        owner = listed[0].get("owned_by") if listed else None
        if owner not in ("llamacpp", "vllm") and "version" in await _optional_endpoint(
            client, "/api/version"
        ):
            return await _ollama(client, list(models), wanted, context)
        model = models[_choose(client, list(models), wanted)]
        stated = model.get("max_model_len") or (model.get("meta") or {}).get("n_ctx")
        capabilities = Capabilities(model["id"], min(context, stated or context))
        capabilities.may_open_reasoning = bool(REASONING_MODEL.search(capabilities.name))
        # A llama-server that routes to several models loads the one that the query names.
        path = f"/props?model={quote(capabilities.name, safe='')}"
        if owner == "vllm":
            capabilities.slots = VLLM_SLOTS
        elif owner == "llamacpp" and "status" in model:
            _read_props(capabilities, await client.native(path, loads=True))
        else:
            _read_props(
                capabilities, await _optional_endpoint(client, path, expected=owner == "llamacpp")
            )
        return capabilities


async def _optional_endpoint(
    client: ServerClient, path: str, *, expected: bool = False
) -> dict[str, Any]:
    """Return an endpoint's JSON object, or an empty one if the server lacks the endpoint.

    If the endpoint is `expected`, a network error is raised. A refusal is still ignored, because
    a proxy may hide the endpoint. A rate limit says nothing about the endpoint, so it is raised.
    """
    try:
        answer = await client.native(path)
    except ModelError as error:
        if isinstance(error, RateLimited) or (expected and not isinstance(error, Rejected)):
            raise
        return {}
    return answer if isinstance(answer, dict) else {}


def _read_props(capabilities: Capabilities, props: dict[str, Any]) -> None:
    per_slot = props.get("default_generation_settings", {}).get("n_ctx")
    capabilities.context = min(capabilities.context, per_slot or capabilities.context)
    capabilities.slots = props.get("total_slots") or capabilities.slots
    capabilities.supports_tool_choice = "total_slots" not in props
    capabilities.supports_images = props.get("modalities", {}).get("vision")
    if template := props.get("chat_template"):
        ending = template.rpartition("add_generation_prompt")[2]
        opens, closes = (re.search(x, ending) for x in (marks.REASONING_START, marks.REASONING_END))
        capabilities.may_open_reasoning = bool(opens and not closes)
    caps = props.get("chat_template_caps", {})
    capabilities.supports_tools = "chat_template_tool_use" in props or all(
        caps.get(name, True) for name in ("supports_tools", "supports_tool_calls")
    )


async def _ollama(
    client: ServerClient, names: list[str], wanted: str, context: int
) -> Capabilities:
    if wanted:
        names = [_choose(client, names, wanted)]
    features = {}
    for name in names:
        shown = await client.native("/api/show", {"model": name})
        features[name] = shown.get("capabilities", ["completion"])
    chat_models = [name for name in names if "completion" in features[name]]
    if names and not chat_models:
        raise client.misconfigured(
            f"cannot chat with {', '.join(names)}. Choose or pull a chat model."
        )
    name = _choose(client, chat_models, wanted)
    # Ollama silently truncates a long prompt, and reports its limit only for a loaded model.
    await client.native("/api/generate", {"model": name, "stream": False}, loads=True)
    loaded = {model["name"]: model for model in (await client.native("/api/ps"))["models"]}
    stated = loaded.get(name, {}).get("context_length") or OLLAMA_CONTEXT
    if stated < context:
        log.warning(
            "Ollama gives %s a context of %d tokens, so old turns are dropped sooner. "
            "For more, start Ollama with OLLAMA_CONTEXT_LENGTH=%d.",
            *(name, stated, context),
        )
    return Capabilities(
        name,
        min(context, stated),
        supports_images="vision" in features[name],
        supports_tools="tools" in features[name],
        supports_tool_choice=False,
        is_ollama=True,
        may_open_reasoning="thinking" in features[name],
        extras={"reasoning_effort": "none"} if "thinking" in features[name] else {},
    )


def _choose(client: ServerClient, names: list[str], wanted: str) -> str:
    if not names:
        raise client.unavailable("lists no model. Load or pull one.")
    if not wanted and len(names) == 1:
        return names[0]
    for name in (wanted, f"{wanted}:latest"):
        if name in names:
            return name
    problem = f"has no model named {wanted!r}" if wanted else "has several models"
    some = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    raise client.misconfigured(
        f"{problem}. Name one after a #, as in SPORTELLO_MODEL={client.address}#{names[0]} "
        f"It lists: {some}"
    )
