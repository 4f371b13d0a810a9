"""A workflow is a plain function that steers the loop.

It is run from its start for every step. `Flow` answers each `ask` and `call` from the stored
steps, and the first one that has no answer yet becomes the next action. So the function reads
top to bottom, yet nothing of it is in memory while it waits.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from bot.llm.model import ToolCall
from bot.locales import Text, t
from bot.runtime.actions import ANYTHING, Action, Ask, Attachment, Call, Reply
from bot.runtime.tools.context import User
from bot.runtime.tools.definition import Refused, Tool
from bot.store.database import Tx
from bot.store.tables import Run, Step, StepState

R = TypeVar("R")


class Declined(Exception):
    """The call was rejected, expired or withdrawn. The user has been told."""


class Failed(Exception):
    """The call raised or timed out."""


class _Next(BaseException):
    """Leaves the function with its next action. No `except Exception` can swallow it."""

    def __init__(self, action: Action) -> None:
        self.action = action


class Flow:
    """A workflow's only way to the world: anything else it reads may differ between replays."""

    def __init__(self, run: Run, steps: Sequence[Step]) -> None:
        self.goal = run.input_text
        """The user's message, or what followed the command."""
        self.user = User.of(run.person)
        self.file = Attachment(**run.attachment) if run.attachment else None
        """The one that started it, if it `opens` files."""
        self._steps = iter(steps)

    def ask(
        self, text: Text, expects: str = ANYTHING, choices: Mapping[str, Text] | None = None
    ) -> str:
        """The user's next message that contains the pattern, or the key of a tapped choice.

        Any other message goes to their agent.
        """
        return str(self._recorded(Ask(text, expects, choices or {}), "ask").result)

    def collect(self, text: Text, choices: Mapping[str, Text]) -> tuple[str, str | None]:
        """As `ask`, for any message or photo: its words, and the photo's `ref`."""
        answer = self._recorded(Ask(text, ANYTHING, choices, photos=True), "ask").result
        return (answer, None) if isinstance(answer, str) else (answer["words"], answer["photo"])

    def choose(self, text: Text, choices: Mapping[str, Text]) -> str:
        """Show the labels as buttons, and return the key of the one that is tapped."""
        return str(self._recorded(Ask(text, choices=choices), "ask").result)

    def call(self, tool: Tool[R], /, **arguments: object) -> R:
        """The tool's result. Raises `Refused`, `Declined` or `Failed`."""
        call = ToolCall(tool.name, to_jsonable_python(arguments))
        step = self._recorded(Call([call]), "call", tool.name)
        match step.state:
            case StepState.OK:
                result: R = tool.signature.load(step.result)
                return result
            case StepState.REFUSED:
                raise Refused(step.result)
            case StepState.DECLINED:
                raise Declined(step.result)
        raise Failed(step.result)

    def _recorded(self, action: Action, kind: str, name: str | None = None) -> Step:
        step = next(self._steps, None)
        if step is None:
            raise _Next(action)
        if (step.kind, step.payload.get("name")) != (kind, name):
            raise _Next(Reply(t("run.changed")))
        return step


@dataclass(frozen=True, eq=False)
class Workflow:
    name: str
    function: Callable[[Flow], Text | None]
    command: Text | None
    admins_only: bool
    private: bool
    steps: int
    available: Callable[[Tx], Awaitable[bool]] | None
    opens: tuple[str, ...] = ()

    async def is_open(self, tx: Tx) -> bool:
        return self.available is None or await self.available(tx)

    def next_action(self, run: Run, steps: Sequence[Step]) -> Action:
        # The loop itself tells the user how an approved call ended.
        told = bool(steps) and steps[-1].payload.get("held", False)
        try:
            return Reply(self.function(Flow(run, steps)))
        except _Next as following:
            return following.action
        except Refused as refusal:
            return Reply(None if told else refusal.text)
        except (Declined, Failed):
            return Reply(None if told else t("run.failed"))


def workflow(
    *,
    command: Text | None = None,
    admins_only: bool = False,
    private: bool = True,
    steps: int = 20,
    available: Callable[[Tx], Awaitable[bool]] | None = None,
    opens: tuple[str, ...] = (),
) -> Callable[[Callable[[Flow], Any]], Workflow]:
    """Make a function a workflow. What it returns is the last thing that the user is told.

    With `command`, a line for the menu, `/its_name` starts it from any agent. A `private` one
    that starts in a group goes on in the user's own chat. It is hidden while `available` says no.
    A file whose name ends in one of `opens` starts it too.
    """

    def decorate(function: Callable[[Flow], Any]) -> Workflow:
        name = function.__name__
        return Workflow(name, function, command, admins_only, private, steps, available, opens)

    return decorate
