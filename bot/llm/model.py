"""What the rest of the bot knows about a language model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, Protocol

from bot.errors import OperatorError

MAX_CALLS = 8
"""In one reply."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON Schema of type `object`."""


@dataclass(frozen=True)
class Message:
    """One turn. An assistant's `calls` are followed by one `tool` message each, in order."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    images: tuple[str, ...] = ()
    """JPEGs in base64, which come before a user's words. The model must support images."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.7
    top_p: float = 0.9
    repeat_penalty: float = 1.05
    seed: int | None = None


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    """At most one system message, first. Without one, the model sees no system text at all."""
    chat: str = ""
    """Who is asking. The queue is fair between chats, and only a chat's own state serves it."""
    tools: Sequence[ToolSpec] = ()
    disabled_tools: frozenset[str] = frozenset()
    """Tools that stay in the prompt, so that its start is unchanged, but cannot be called."""
    must_call: bool = False
    """The reply is a call, never words. Some tool must be left to call."""
    choices: Sequence[str] = ()
    """If given, the reply is exactly one of these."""
    prefill: str = ""
    """Words that the reply is made to start with. They are not part of the result."""
    max_tokens: int = 1024
    seconds: float | None = None
    """The longest the model may work on this. Waiting for it does not count."""
    sampling: Sampling = field(default_factory=Sampling)
    idle: bool = False
    """Work done ahead of need. It gives way to every other request."""

    @property
    def calls_made(self) -> list[ToolCall]:
        """Since the user last spoke."""
        this_turn = takewhile(lambda message: message.role != "user", reversed(self.messages))
        return [call for message in this_turn for call in message.calls]


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    """Prompt tokens that were evaluated."""
    cached_tokens: int = 0
    """Prompt tokens whose state was already there."""
    completion_tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Completion:
    text: str
    """What the user may see: never call syntax, never reasoning."""
    calls: tuple[ToolCall, ...] = ()
    finish: Literal["done", "length", "time"] = "done"
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class Embedding:
    """The model's mind at the end of a prompt, before it writes anything."""

    state: Sequence[float]
    """The last token's final hidden state."""
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class ModelInfo:
    name: str
    fingerprint: str
    """Changes whenever the weights do."""
    context: int
    slots: int
    """How many requests it works on at once."""
    supports_embeddings: bool
    """Whether `embed` works."""
    supports_images: bool = False
    """Whether it takes images."""


@dataclass(frozen=True)
class Waiting:
    place: int
    """1 is next."""


@dataclass(frozen=True)
class Writing:
    text: str
    """The reply so far. Empty while the prompt is being read."""


Progress = Waiting | Writing
Listener = Callable[[Progress], None]


class ModelError(OperatorError):
    """The model could not answer."""


class ModelCrashed(ModelError):
    """The worker died or hung during this request. A new one is starting."""


class PromptTooLong(ModelError):
    """The prompt leaves no room in the context for a reply."""


class QueueFull(ModelError):
    """Too many requests are waiting."""


class Model(Protocol):
    """Every method waits for the model to load. To stop a request, cancel its task."""

    async def info(self) -> ModelInfo: ...

    async def count(self, request: Request) -> int:
        """The tokens in the prompt. Answers promptly, however busy the model is."""

    async def complete(self, request: Request, listen: Listener | None = None) -> Completion: ...

    async def embed(self, request: Request, listen: Listener | None = None) -> Embedding:
        """Read the prompt and write nothing."""

    async def warm(self, request: Request) -> None:
        """Read these messages now, so that a request which adds a user's turn starts sooner."""

    async def forget(self, chat: str) -> None:
        """Let go of what has been read for this chat. On return, none of it is on disk."""
