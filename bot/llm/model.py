"""This module defines the `Model` protocol, through which the bot uses any language model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, Protocol

from bot.errors import OperatorError
from bot.llm.form import Form

MAX_CALLS = 8
"""One reply may contain at most this many tool calls."""

Finish = Literal["done", "length", "time", "repetition"]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """The parameters are described by a JSON Schema of type `object`."""


@dataclass(frozen=True)
class Message:
    """One message of a conversation.

    An assistant message with `calls` is followed by one `tool` message for each call, in order.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    images: tuple[str, ...] = ()
    """The images are base64 JPEGs, shown before the user's text. The model must support images."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.7
    top_p: float = 0.9
    repeat_penalty: float = 1.05
    seed: int | None = None


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    """Only the first message may be a system message. Without one, no system text is sent."""
    chat: str = ""
    """This is the chat's id. The queue is fair between chats, and each has its own KV cache."""
    tools: Sequence[ToolSpec] = ()
    disabled_tools: frozenset[str] = frozenset()
    """These tools cannot be called. They stay in the prompt so that its cached prefix is valid."""
    must_call: bool = False
    """If true, the reply is a tool call and never text. At least one tool must be enabled."""
    harmless_tools: bool = False
    """If true, no tool changes anything, so a needless call is better than a missed one."""
    choices: Sequence[str] = ()
    """If given, the reply is exactly one of these."""
    prefill: str = ""
    """The reply is forced to start with this text, which is not included in the result."""
    form: Form = ()
    """The reply has this shape, and no tool call. A server can only be asked to follow it."""
    max_tokens: int = 1024
    seconds: float | None = None
    """The model may work on the request for this long. Time spent in the queue does not count."""
    patience: float | None = None
    """The queue fails the request after this many seconds, including its wait."""
    sampling: Sampling = field(default_factory=Sampling)
    idle: bool = False
    """If true, this is background work, which is interrupted whenever another request arrives."""

    @property
    def calls_made(self) -> list[ToolCall]:
        """Return the tool calls that were made since the last user message."""
        this_turn = takewhile(lambda message: message.role != "user", reversed(self.messages))
        return [call for message in this_turn for call in message.calls]


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    """This many prompt tokens were evaluated. Cached tokens are not included."""
    cached_tokens: int = 0
    """This many prompt tokens were found in the KV cache."""
    completion_tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Completion:
    text: str
    """This text is safe to show to the user: it contains no tool call syntax and no reasoning."""
    calls: tuple[ToolCall, ...] = ()
    finish: Finish = "done"
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class Scores:
    """A model's opinion of a request's choices."""

    log_probabilities: Sequence[float]
    """These are in the order of the choices. They may be off by a constant."""
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class ModelInfo:
    name: str
    fingerprint: str
    """The fingerprint changes whenever the model's weights change."""
    context: int
    slots: int
    """The model works on this many requests at once."""
    supports_images: bool = False
    """If true, user messages may contain images."""
    supports_warming: bool = True
    """If false, `warm` does nothing."""
    obeys_prefill: bool = False
    """If true, a reply always goes on from its request's prefill. A server may ignore one."""
    counts_exactly: bool = True
    """If false, `count` is a high estimate, and only `complete` can tell that a prompt fits."""


@dataclass(frozen=True)
class Waiting:
    place: int
    """This is the request's position in the queue, where 1 is next."""


@dataclass(frozen=True)
class Writing:
    text: str
    """This is the reply so far. It is empty while the prompt is being evaluated."""


Progress = Waiting | Writing
Listener = Callable[[Progress], None]


class ModelError(OperatorError):
    """The model could not answer."""


class ModelUnavailable(ModelError):
    """The model is down, loading or overloaded, so the same request may work a little later."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ModelStalled(ModelUnavailable):
    """The model has already kept this request waiting too long for it to be tried again."""


class ModelMisconfigured(ModelError):
    """No request can work until the owner has fixed something, such as a key or a file."""


class ModelCrashed(ModelError):
    """The worker died or hung during this request. A new one is starting."""


class PromptTooLong(ModelError):
    """The prompt leaves no room in the context for a reply."""


class QueueFull(ModelError):
    """Too many requests are waiting."""


class Model(Protocol):
    """A language model. Every method waits for the model to load.

    To stop a request, cancel its task.
    """

    async def info(self) -> ModelInfo: ...

    async def count(self, request: Request) -> int:
        """Return the number of tokens in the prompt, promptly even if the model is busy."""

    async def complete(self, request: Request, listen: Listener | None = None) -> Completion: ...

    async def score(self, request: Request) -> Scores:
        """Return how likely each choice is. Choices that start with the same token may tie."""

    async def warm(self, request: Request) -> None:
        """Cache these messages now, so that a later request which extends them starts sooner.

        If the last message is the user's, the later request is the one for its reply.
        """

    async def forget(self, chat: str) -> None:
        """Delete everything that is cached for this chat. On return, none of it is on disk."""
