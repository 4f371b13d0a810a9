"""What the loop asks of whoever steers it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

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
        """Look at the goal and the steps so far, and choose one action."""


class ProgressSink(Protocol):
    def watching(self, run: Run) -> AbstractAsyncContextManager[Listener]:
        """Show the run's chat how the model is getting on."""
