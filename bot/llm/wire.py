"""What the bot and its worker say to each other: one JSON object a line."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")
Operation = Literal["count", "complete", "embed", "warm", "cancel", "forget", "stop"]
EventKind = Literal[
    "ready", "load failed", "alive", "idle", "writing", "result", "too long", "error"
]


@dataclass(frozen=True)
class WorkerConfig:
    """The worker's one argument."""

    path: str
    context: int
    cache: str
    ram_budget: int
    disk_budget: int


@dataclass(frozen=True)
class WorkerRequest:
    operation: Operation
    id: int = 0
    request: Any = None
    """Checked apart, so that a malformed one fails alone."""


@dataclass(frozen=True)
class WorkerEvent:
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
