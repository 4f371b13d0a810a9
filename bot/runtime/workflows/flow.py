"""Defines the `Flow` that a workflow receives, which answers from the run's stored steps."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NoReturn, TypeVar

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
    Restart,
    Say,
    Sleep,
    Tell,
)
from bot.runtime.dialogue.said import Said
from bot.runtime.plugins.code import (
    UsageError,
    check_choices,
    check_recipient,
    check_text,
)
from bot.runtime.steps import CallStep, QuestionStep, answer_of
from bot.runtime.tools.builtin import utc_time
from bot.runtime.tools.context import User
from bot.runtime.tools.definition import Refused, Tool
from bot.store.tables import Run, Step, StepKind, StepState

R = TypeVar("R")


class Declined(Exception):
    """The call was rejected, expired or withdrawn. The user has been told."""


class Failed(Exception):
    """The call raised or timed out."""


class EndOfReplay(BaseException):
    """This ends a replay at its next action. No `except Exception` can swallow it."""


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
        self.next_action: Action | None = None
        """The first action that has no stored step. It is not in the public API."""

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
        self.next_action = self.next_action or action
        raise EndOfReplay


def _is_same_question(ask: Ask, asked: QuestionStep, answer: str) -> bool:
    """Return whether an answer to the stored question is an answer to the present one."""
    same_text = any(localize(ask.text, language) == asked.text for language in languages())
    return same_text and (answer not in asked.choices or answer in ask.choices)
