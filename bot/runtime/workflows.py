"""A workflow is a plain function that chooses a run's steps.

The function is replayed from its start for every step. `Flow` answers each `ask` and `call` from
the stored steps, and the first one without a stored answer becomes the next action. The function
therefore reads as sequential code, but holds no state in memory while it waits.
"""

import asyncio
import inspect
import re
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar

from pydantic_core import to_jsonable_python

from bot.llm.model import ToolCall
from bot.locales import Text, joined, languages, localize, t
from bot.runtime.actions import (
    ANYTHING,
    Action,
    Ask,
    Attachment,
    Call,
    Classify,
    Reply,
    Restart,
    Say,
    Sleep,
    Tell,
)
from bot.runtime.plugins.code import (
    PluginCode,
    PluginFault,
    UsageError,
    check_choices,
    check_recipient,
    check_text,
    is_builtin,
)
from bot.runtime.plugins.runner import PluginRunner, resolved
from bot.runtime.said import Said
from bot.runtime.steps import CallStep, QuestionStep, answer_of, needed_approval
from bot.runtime.tools.builtin import utc_time
from bot.runtime.tools.context import User
from bot.runtime.tools.definition import Refused, Tool
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Role, Run, Step, StepKind, StepState

R = TypeVar("R")

START = "start"
"""This button action starts a workflow."""
REPLAY_SECONDS = 5.0
AVAILABLE_SECONDS = 2.0
_NOT_PLAIN = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction


class Declined(Exception):
    """The call was rejected, expired or withdrawn. The user has been told."""


class Failed(Exception):
    """The call raised or timed out."""


@dataclass(frozen=True)
class Button:
    """A tap starts the workflow, with `goal` as its `flow.goal`, and removes this button."""

    label: Text
    workflow: "Workflow"
    goal: str = ""

    def only_for(self, user_id: int) -> outbox.Button:
        target = self.workflow.name, self.workflow.builtin
        return outbox.Button(self.label, (START, user_id, *target, self.goal))


@dataclass(frozen=True)
class Offer:
    """A workflow returns this to put buttons under its last message. No run waits for the tap."""

    text: Text
    buttons: Sequence[Button]


class _Next(BaseException):
    """This leaves the function at its next action. No `except Exception` can swallow it."""


class Flow:
    """A workflow reads and acts only through its flow. Anything else may differ between replays."""

    def __init__(self, run: Run, steps: Sequence[Step], load_id: str) -> None:
        self.goal = run.input_text
        """The user's message, or what followed the command."""
        self.user = User.of(run)
        self.sent_at = run.sent_at
        """When the user sent that message, which is long ago if the bot was off."""
        self.in_group = not run.chat.private
        self.file = Attachment(**run.attachment) if run.attachment else None
        """The file that started the workflow, if it `opens` files."""
        self.said = Said.at_start(run)
        """All that the user has typed and sent about this matter so far."""
        self._steps, self._load_id = deque(steps), load_id
        self._next: Action | None = None

    def ask(
        self,
        text: Text,
        expects: str = ANYTHING,
        choices: Mapping[str, Text] | None = None,
        *,
        yes: str | None = None,
        no: str | None = None,
    ) -> str:
        """Return the user's next message that contains the pattern, or the key of a tapped choice.

        Any other message goes to the user's agent.
        """
        return self._answer(Ask(text, expects, choices or {}, False, self._load_id, yes, no))[0]

    def collect(
        self,
        text: Text,
        choices: Mapping[str, Text],
        *,
        yes: str | None = None,
        no: str | None = None,
    ) -> tuple[str, str | None]:
        """Ask for any message or file, and return its text and, for a photo, its `ref`."""
        return self._answer(Ask(text, ANYTHING, choices, True, self._load_id, yes, no))

    def choose(
        self,
        text: Text,
        choices: Mapping[str, Text],
        *,
        yes: str | None = None,
        no: str | None = None,
    ) -> str:
        """Show the labels as buttons, and return the key of the one that is tapped or typed.

        `yes` and `no` are the keys that a typed "yes" or "no" stands for.
        """
        if not choices:
            raise UsageError("flow.choose needs at least one choice")
        return self._answer(Ask(text, None, choices, False, self._load_id, yes, no))[0]

    def with_reply_hint(self, question: Text) -> Text:
        """Add how to answer in a group, where the bot reads only what is addressed to it."""
        return joined([question, t("run.reply_in_group")], "\n\n") if self.in_group else question

    def say(self, text: Text) -> None:
        """Send the user a message, once, and go on.

        Nothing depends on a message, so adding or removing one does not restart a waiting run.
        """
        check_text(text, "a message")
        if not text:
            return
        if not self._steps:
            self._leave(Say(text))
        if self._steps[0].kind == StepKind.SAY:
            self._steps.popleft()

    def tell(self, user_id: int, text: Text) -> bool:
        """Send a message to any user's private chat, once.

        Return False, and send nothing, if the bot does not know that user or has blocked them.
        """
        check_recipient(user_id, text)
        return bool(self._replayed(Tell(user_id, text), StepKind.TELL).result)

    def now(self) -> datetime:
        """Return the time, in UTC, at which the run first reached this line."""
        return self.call(utc_time)

    def sleep_until(self, when: datetime) -> None:
        """Go on at this time, or at once if it has passed. The chat is free in the meantime."""
        if not isinstance(when, datetime) or when.utcoffset() is None:
            raise UsageError("flow.sleep_until takes a datetime that has a time zone")
        self._replayed(Sleep(when), StepKind.SLEEP)

    def classify(self, question: str, text: str, choices: Mapping[str, str]) -> str | None:
        """Have the model answer a question about a text, and return the key that it picks.

        `choices` describes each key. The result is None if the model is down or too busy.
        """
        check_choices(choices)
        texts = question, text, *choices.values()
        if not (choices and all(choices) and all(isinstance(each, str) for each in texts)):
            raise UsageError("flow.classify takes a question, a text and choices, all as strings")
        step = self._replayed(Classify(question, text, choices), StepKind.CLASSIFY)
        answer: str | None = step.result
        if answer is not None and answer not in choices:
            self._leave(Restart())
        return answer

    def call(self, tool: Tool[R], /, **arguments: object) -> R:
        """Return the tool's result, or raise `Refused`, `Declined` or `Failed`."""
        if not isinstance(tool, Tool):
            raise UsageError("flow.call takes a function that has @tool(...) above it")
        schema = tool.signature.schema
        if unknown := arguments.keys() - schema.get("properties", arguments):
            raise UsageError(f"the tool {tool.name} has no parameter {min(unknown)}")
        if missing := set(schema.get("required", ())) - arguments.keys():
            raise UsageError(f"the call to the tool {tool.name} lacks {min(missing)}")
        call = ToolCall(tool.name, to_jsonable_python(arguments))
        step = self._replayed(Call([call], tool), StepKind.CALL)
        if CallStep.of(step).name != tool.name:
            self._leave(Restart())
        match step.state:
            case StepState.OK:
                self.said = self.said.with_step(step)
                result: R = tool.signature.load(step.result)
                return result
            case StepState.REFUSED:
                raise Refused(step.result)
            case StepState.DECLINED:
                raise Declined(step.result)
        raise Failed(step.result)

    def _answer(self, ask: Ask) -> tuple[str, str | None]:
        check_text(ask.text, "a question")
        check_choices(ask.choices)
        if {ask.yes, ask.no} - {None, *ask.choices}:
            raise UsageError("yes= and no= must be keys of the question's choices")
        re.compile(ask.expects or "")
        step = self._replayed(ask, StepKind.ASK)
        asked, answer = QuestionStep.of(step), answer_of(step)
        if asked.load_id != self._load_id and not _is_same_question(ask, asked, answer[0]):
            self._leave(Restart())
        self.said = self.said.with_step(step)
        return answer

    def _replayed(self, action: Action, kind: StepKind) -> Step:
        """Return the stored step for this action. If there is none, the action is the next one."""
        while self._steps and self._steps[0].kind == StepKind.SAY:
            self._steps.popleft()  # The function no longer sends this message.
        if not self._steps:
            self._leave(action)
        if (step := self._steps.popleft()).kind != kind:
            self._leave(Restart())
        return step

    def _leave(self, action: Action) -> NoReturn:
        self._next = self._next or action
        raise _Next


def _is_same_question(ask: Ask, asked: QuestionStep, answer: str) -> bool:
    """Return whether an answer to the stored question is an answer to the present one."""
    same_text = any(localize(ask.text, language) == asked.text for language in languages())
    return same_text and (answer not in asked.choices or answer in ask.choices)


@dataclass(frozen=True, eq=False)
class Workflow:
    name: str
    function: Callable[[Flow], Text | Offer | None]
    command: Text | None
    admins_only: bool
    private: bool
    steps: int
    available: Callable[[Tx], Awaitable[bool]] | None
    opens: tuple[str, ...] = ()
    staff: bool = False
    load_id: str = field(default_factory=lambda: secrets.token_hex(4))
    """This id changes at every start. A question that was stored with the current id came from
    this code, so its text is not compared."""

    @property
    def builtin(self) -> bool:
        return is_builtin(self.function)

    def allows(self, role: str) -> bool:
        return not self.admins_only or role == Role.ADMIN or (self.staff and role == Role.STAFF)

    @cached_property
    def code(self) -> PluginCode | None:
        return PluginCode.of(self.function, f"the workflow {self.name}")

    @cached_property
    def available_code(self) -> PluginCode | None:
        label = f"available= of the workflow {self.name}"
        return PluginCode.of(self.available, label) if self.available else None

    async def is_open(self, tx: Tx, plugins: PluginRunner) -> bool:
        """Return whether the workflow is available. A check that fails counts as False."""
        if (available := self.available) is None:
            return True

        async def check(session: Tx) -> bool:
            return bool(await resolved(available(session)))

        try:
            return await plugins.call_in(tx, self.available_code, check, AVAILABLE_SECONDS)
        except PluginFault:
            return False

    async def next_action(self, run: Run, steps: Sequence[Step], plugins: PluginRunner) -> Action:
        """Replay the function. A plugin's function runs in a thread, since it may block."""
        # The loop itself tells the user how an approved call ended.
        told = bool(steps) and needed_approval(steps[-1])
        replay = partial(self._replay, Flow(run, steps, self.load_id), told=told)
        if self.code is None:
            return replay()
        return await plugins.call(
            self.code,
            partial(asyncio.to_thread, replay),
            REPLAY_SECONDS,
            proves_health=lambda action: isinstance(action, Reply),
        )

    def _replay(self, flow: Flow, *, told: bool) -> Action:
        try:
            last_message = self.function(flow)
        except _Next:
            last_message = None
        except Refused as refusal:
            last_message = None if told else refusal.text
        except (Declined, Failed):
            last_message = None if told else t("run.failed")
        if flow._next:  # This holds even if a bare `except:` has swallowed the exception.
            return flow._next
        if isinstance(last_message, Offer):
            return _reply_with(last_message, flow.user)
        check_text(last_message or None, "a workflow's result", optional=True)
        return Reply(last_message)


def _reply_with(offer: Offer, user: User) -> Reply:
    check_text(offer.text, "an offer")
    for button in offer.buttons:
        if not (isinstance(button, Button) and isinstance(button.workflow, Workflow)):
            raise UsageError("an offer takes buttons such as Button(label, a_workflow)")
        if not isinstance(button.goal, str):
            raise UsageError("a button's goal must be a string")
        check_text(button.label, "a button's label")
    return Reply(offer.text, buttons=[button.only_for(user.id) for button in offer.buttons])


def workflow(
    *,
    command: Text | None = None,
    admins_only: bool = False,
    staff: bool = False,
    private: bool = True,
    steps: int = 20,
    available: Callable[[Tx], Awaitable[bool]] | None = None,
    opens: tuple[str, ...] = (),
) -> Callable[[Callable[[Flow], Any]], Workflow]:
    """Make a function a workflow. Its return value is the last message to the user.

    `command` is the workflow's line in the menu. With it, `/its_name` starts the workflow from any
    agent. A file whose name ends in one of `opens` starts the workflow too.

    A `private` workflow that starts in a group continues in the user's private chat. A workflow is
    hidden while `available` returns False. With `staff`, staff may use an `admins_only` workflow.
    """
    check_text(command or None, "command=", optional=True)
    if not (available is None or callable(available)):
        raise UsageError("available= must be a function.")
    if not (isinstance(steps, int) and steps > 0):
        raise UsageError("steps= must be a whole number above 0.")
    endings = (opens,) if isinstance(opens, str) else tuple(opens)
    if not all(isinstance(ending, str) for ending in endings):
        raise UsageError('opens= must hold the endings of file names, such as (".csv",).')

    def decorate(function: Callable[[Flow], Any]) -> Workflow:
        name = function.__name__
        if any(is_kind(inspect.unwrap(function)) for is_kind in _NOT_PLAIN):
            raise UsageError(
                f"The workflow {name} must be a plain function: remove async and yield."
            )
        try:
            inspect.signature(function, follow_wrapped=False).bind(Flow)
        except TypeError:
            raise UsageError(f"The workflow {name} must take one argument, the flow.") from None
        return Workflow(
            name, function, command, admins_only, private, steps, available, endings, staff
        )

    return decorate
