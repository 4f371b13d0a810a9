"""A workflow is a plain function that chooses a run's steps.

The function is replayed from its start for every step. `Flow` answers each `ask` and `call` from
the stored steps, and the first one without a stored answer becomes the next action. The function
therefore reads as sequential code, but holds no state in memory while it waits.
"""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from bot.llm.model import ToolCall
from bot.locales import LANGUAGES, Text, localize, t
from bot.runtime.actions import ANYTHING, Action, Ask, Attachment, Call, Reply, Restart
from bot.runtime.steps import CallStep, QuestionStep, answer_of, needed_approval
from bot.runtime.tools.context import User
from bot.runtime.tools.definition import Refused, Tool, is_builtin
from bot.store.database import Tx
from bot.store.tables import Run, Step, StepKind, StepState

R = TypeVar("R")


class Declined(Exception):
    """The call was rejected, expired or withdrawn. The user has been told."""


class Failed(Exception):
    """The call raised or timed out."""


class _Next(BaseException):
    """This carries the next action out of the function. No `except Exception` can swallow it."""

    def __init__(self, action: Action) -> None:
        self.action = action


class Flow:
    """A workflow reads and acts only through its flow. Anything else may differ between replays."""

    def __init__(self, run: Run, steps: Sequence[Step], load_id: str) -> None:
        self.goal = run.input_text
        """The user's message, or what followed the command."""
        self.user = User.of(run.person)
        self.file = Attachment(**run.attachment) if run.attachment else None
        """The file that started the workflow, if it `opens` files."""
        self._steps, self._load_id = iter(steps), load_id

    def ask(
        self, text: Text, expects: str = ANYTHING, choices: Mapping[str, Text] | None = None
    ) -> str:
        """Return the user's next message that contains the pattern, or the key of a tapped choice.

        Any other message goes to the user's agent.
        """
        return self._answer(Ask(text, expects, choices or {}, load_id=self._load_id))[0]

    def collect(self, text: Text, choices: Mapping[str, Text]) -> tuple[str, str | None]:
        """Ask for any message or photo, and return its text and the photo's `ref`."""
        return self._answer(Ask(text, ANYTHING, choices, photos=True, load_id=self._load_id))

    def choose(self, text: Text, choices: Mapping[str, Text]) -> str:
        """Show the labels as buttons, and return the key of the one that is tapped."""
        return self._answer(Ask(text, choices=choices, load_id=self._load_id))[0]

    def call(self, tool: Tool[R], /, **arguments: object) -> R:
        """Return the tool's result, or raise `Refused`, `Declined` or `Failed`."""
        call = ToolCall(tool.name, to_jsonable_python(arguments))
        step = self._replayed(Call([call], tool), StepKind.CALL)
        if CallStep.of(step).name != tool.name:
            raise _Next(Restart())
        match step.state:
            case StepState.OK:
                result: R = tool.signature.load(step.result)
                return result
            case StepState.REFUSED:
                raise Refused(step.result)
            case StepState.DECLINED:
                raise Declined(step.result)
        raise Failed(step.result)

    def _answer(self, ask: Ask) -> tuple[str, str | None]:
        step = self._replayed(ask, StepKind.ASK)
        asked, answer = QuestionStep.of(step), answer_of(step)
        if asked.load_id != self._load_id and not _is_same_question(ask, asked, answer[0]):
            raise _Next(Restart())
        return answer

    def _replayed(self, action: Action, kind: StepKind) -> Step:
        """Return the stored step for this action. If there is none, the action is the next one."""
        if (step := next(self._steps, None)) is None:
            raise _Next(action)
        if step.kind != kind:
            raise _Next(Restart())
        return step


def _is_same_question(ask: Ask, asked: QuestionStep, answer: str) -> bool:
    """Return whether an answer to the stored question is an answer to the present one."""
    same_text = any(localize(ask.text, language) == asked.text for language in LANGUAGES)
    return same_text and (answer not in asked.choices or answer in ask.choices)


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
    load_id: str = field(default_factory=lambda: secrets.token_hex(4))
    """This id changes at every start. A question that was stored with the current id came from
    this code, so its text is not compared."""

    @property
    def builtin(self) -> bool:
        return is_builtin(self.function)

    async def is_open(self, tx: Tx) -> bool:
        return self.available is None or await self.available(tx)

    def next_action(self, run: Run, steps: Sequence[Step]) -> Action:
        # The loop itself tells the user how an approved call ended.
        told = bool(steps) and needed_approval(steps[-1])
        try:
            return Reply(self.function(Flow(run, steps, self.load_id)))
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
    """Make a function a workflow. Its return value is the last message to the user.

    `command` is the workflow's line in the menu. With it, `/its_name` starts the workflow from any
    agent. A file whose name ends in one of `opens` starts the workflow too.

    A `private` workflow that starts in a group continues in the user's private chat. A workflow is
    hidden while `available` returns False.
    """

    def decorate(function: Callable[[Flow], Any]) -> Workflow:
        name = function.__name__
        return Workflow(name, function, command, admins_only, private, steps, available, opens)

    return decorate
