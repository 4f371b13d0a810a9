"""Defines the protocols through which the loop uses a policy and shows progress."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from bot.llm.model import Listener
from bot.runtime.actions import Decision
from bot.runtime.agents.schema import Caps
from bot.runtime.tools.definition import Tool
from bot.store.tables import Run

AttachmentReader = Callable[[Run], Awaitable[None]]
"""A reader turns a run's pending attachments into text, images and documents."""


class Policy(Protocol):
    @property
    def caps(self) -> Caps: ...

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        """The tools that the policy may call."""

    async def decide(self, run: Run) -> Decision:
        """Choose the next action from the run's input and its steps so far."""


P = TypeVar("P", bound=Policy)


@dataclass(frozen=True)
class Wrapper(Generic[P]):
    """This is the base of a policy that wraps another, and has that one's caps and tools."""

    inner: P

    @property
    def caps(self) -> Caps:
        return self.inner.caps

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self.inner.tools


@runtime_checkable
class ReadsAhead(Protocol):
    async def read_ahead(self, run: Run, seconds: float) -> None:
        """Have the model read the prompt that `decide` will probably send."""


class ProgressSink(Protocol):
    def watching(self, run: Run) -> AbstractAsyncContextManager[Listener]:
        """Show the model's progress in the run's chat while the block runs."""
