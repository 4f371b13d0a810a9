"""The bot and its model worker exchange these messages, as one JSON object per line."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")
Operation = Literal["count", "complete", "score", "warm", "cancel", "forget", "stop"]
EventKind = Literal[
    "ready", "load failed", "alive", "idle", "writing", "result", "too long", "error"
]


@dataclass(frozen=True)
class WorkerConfig:
    """The worker's settings, which it receives as its only command-line argument."""

    path: str
    context: int
    cache: str
    ram_budget: int
    disk_budget: int


@dataclass(frozen=True)
class WorkerRequest:
    """A message from the bot to the worker."""

    operation: Operation
    id: int = 0
    request: Any = None
    """The worker validates this `Request` separately, so a malformed one fails only itself."""


@dataclass(frozen=True)
class WorkerEvent:
    """A message from the worker to the bot.

    `alive` is a heartbeat, and `idle` means that heartbeats pause until the next request.
    `writing`, `result`, `too long` and `error` answer the request that has the same `id`.
    """

    kind: EventKind
    id: int = 0
    value: Any = None


def encode(message: WorkerConfig | WorkerRequest | WorkerEvent) -> bytes:
    return (
        json.dumps(message, default=_to_json, ensure_ascii=False).encode(errors="replace") + b"\n"
    )


def decode(kind: type[T], line: bytes | str) -> T:
    return convert(kind, json.loads(line))


def convert(kind: type[T], value: object) -> T:
    result: T = _adapter(kind)(value)  # type: ignore[arg-type]
    return result


@cache
def _adapter(kind: type) -> Any:
    return TypeAdapter(kind).validate_python


def _to_json(value: Any) -> object:
    if is_dataclass(value):
        return vars(value)
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, frozenset) else str(value)
