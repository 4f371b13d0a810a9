"""A typed view of each kind of step's payload. No other module reads that JSON.

An alias gives the key under which a field is stored.
"""

import re
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement

from bot.locales import t
from bot.runtime.actions import ANYTHING, Attachment
from bot.runtime.dialogue import phrases
from bot.store.tables import Run, RunState, Step, StepKind, StepState

FREE_TEXT_TIMEOUT = timedelta(minutes=15)
"""A question that accepts any text stops after this long, as later text is probably unrelated."""
OPEN_STATES = StepState.TODO, StepState.WAITING, StepState.APPROVED, StepState.STARTED
"""A call in one of these states has no result yet."""


class _Payload(BaseModel, frozen=True, validate_by_name=True):
    kind: ClassVar[StepKind]

    restored: bool = False
    """The step was restored from a backup, and may have continued after the backup was made."""

    @classmethod
    def of(cls, step: Step) -> Self:
        assert step.kind == cls.kind
        return cls.model_validate(step.payload)

    @classmethod
    def update(cls, step: Step, **changes: object) -> None:
        step.payload = cls.of(step).model_copy(update=changes).stored()

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def new_step(self, state: StepState, result: object = None) -> Step:
        return Step(kind=self.kind, payload=self.stored(), state=state, result=result)


class CallStep(_Payload, frozen=True):
    kind = StepKind.CALL

    name: str
    arguments: dict[str, Any]
    builtin: bool = False
    """The call is to the built-in tool of this name, even if the owner has one too."""
    needed_approval: bool = Field(default=False, alias="held")
    decided_by: str | None = Field(default=None, alias="by")
    reason: str = ""
    """The admin's reason for their decision."""
    amendment: str | None = Field(default=None, alias="amended")
    """The text with which an admin changed the arguments."""
    original_arguments: dict[str, Any] | None = Field(default=None, alias="asked")
    postponed: bool = False
    """The tool has raised `Later`, and the user has been told to expect a wait."""


class QuestionStep(_Payload, frozen=True):
    kind = StepKind.ASK

    text: str
    """The question as it was sent, in the chat's language."""
    expects: str | None
    """A typed answer must contain this pattern. Without a pattern, only a button answers."""
    choices: dict[str, str]
    """The buttons' labels, by key."""
    photos: bool
    """A photo, a video or a document also counts as an answer."""
    asked_at: datetime = Field(alias="at")
    load_id: str = ""
    yes: str | None = None
    no: str | None = None
    ways_out: dict[str, list[str | int]] | None = None
    """The actions of the buttons that leave the topic, by label. Without a frame, this is None."""
    remarks: tuple[str, ...] = ()
    """The user sent these messages while the question was open, and they did not answer it."""
    files: tuple[Attachment, ...] = ()
    """The user sent these while the question was open, or with their answer."""

    @property
    def is_offer(self) -> bool:
        """Return whether this is really an answer, with one optional step as its button."""
        is_framed = self.ways_out is not None
        return is_framed and len(self.choices) == 1 and not (self.expects or self.yes)

    def is_late(self, sent_at: datetime) -> bool:
        return sent_at - self.asked_at > FREE_TEXT_TIMEOUT

    def is_answered_by(self, text: str, sent_at: datetime, *, photo: bool) -> bool:
        if photo:
            return self.photos
        if self.expects == ANYTHING and self.is_late(sent_at):
            return False
        return bool(self.expects and re.search(self.expects, text)) and not self._is_left_by(text)

    def key_for(self, text: str, *, in_part: bool) -> str | None:
        """Return the key of the button that this text stands for."""
        if self.yes and phrases.is_yes(text):
            return self.yes
        if self.no and phrases.is_no(text):
            return self.no
        return phrases.choice(text, self.choices, in_part=in_part)

    def _is_left_by(self, text: str) -> bool:
        """Return whether the text turns the question down, although it fits the pattern."""
        if self.ways_out is None:
            return phrases.only_takes_back(text)
        changes_topic = t.has_word(text, "meant") and (
            self.expects == ANYTHING or phrases.has_prose(text)
        )
        return changes_topic or phrases.takes_back(text) or phrases.is_only(text, "person")


class SayStep(_Payload, frozen=True):
    kind = StepKind.SAY

    text: str
    """The message as it was sent, in the chat's language."""


class TellStep(_Payload, frozen=True):
    kind = StepKind.TELL

    person_id: int
    """The text is only in the outbox, where this person's /forget finds it."""


class SleepStep(_Payload, frozen=True):
    kind = StepKind.SLEEP

    until: datetime
    overdue: bool = False
    """The time had passed when the step was restored from a backup."""


class ClassifyStep(_Payload, frozen=True):
    kind = StepKind.CLASSIFY

    question: str


class RouteStep(_Payload, frozen=True):
    kind = StepKind.ROUTE

    intent: str
    confidence: float | None
    """The confidence is None if the user chose the intent."""
    runners_up: list[str] = []
    """These intents were the next likeliest."""


class ReadStep(_Payload, frozen=True):
    kind = StepKind.READ

    sources: list[str]


class ReplyStep(_Payload, frozen=True):
    kind = StepKind.REPLY

    text: str
    note: str = ""
    """The note lists the tools that really ran. Code writes it, not the model."""
    cap: str | None = None
    """The limit that ended the run, if one did."""
    unanswered: bool = False
    """The bot had no answer, so the reply only said that, or offered something else."""


def calls(run: Run) -> list[tuple[Step, CallStep]]:
    return [(step, CallStep.of(step)) for step in run.steps if step.kind == StepKind.CALL]


def open_calls(run: Run) -> list[Step]:
    return [step for step in run.steps if step.kind == StepKind.CALL and step.state in OPEN_STATES]


def awaits_retry(run: Run) -> bool:
    """Return whether the run waits for the next try of a tool that raised `Later`."""
    started = any(step.state == StepState.STARTED for step in run.steps)
    return run.state == RunState.SUSPENDED and started


def own_steps(run: Run) -> list[Step]:
    """Return the steps of the run's current policy, which are those after the last routing step."""
    routes = [n + 1 for n, step in enumerate(run.steps) if step.kind == StepKind.ROUTE]
    return run.steps[max(routes, default=0) :]


def route_of(run: Run) -> RouteStep | None:
    return next((RouteStep.of(step) for step in run.steps if step.kind == StepKind.ROUTE), None)


def guesses(run: Run) -> list[str]:
    """Return the intents that the run took or offered, likeliest first, among other keys."""
    route = route_of(run)
    asked = [QuestionStep.of(step) for step in run.steps[:1] if step.kind == StepKind.ASK]
    taken = [route.intent, *route.runners_up] if route else []
    return [*dict.fromkeys([*taken, *(key for each in asked for key in each.choices)])]


def wakes_at(run: Run) -> datetime | None:
    """Return the time that the run waits for, if it is in `flow.sleep_until`."""
    if run.state != RunState.SUSPENDED or run.steps[-1].kind != StepKind.SLEEP:
        return None
    return SleepStep.of(run.steps[-1]).until


def may_have_woken_before(run: Run) -> bool:
    """Return whether the run may be repeating what it did between a backup and its restore.

    That is so after an overdue sleep, until the user answers a question.
    """
    since_answer = takewhile(lambda step: not is_answered(step), reversed(run.steps))
    return any(step.kind == StepKind.SLEEP and SleepStep.of(step).overdue for step in since_answer)


def told_someone(run: Run) -> bool:
    return any(step.kind == StepKind.TELL and step.result for step in run.steps)


def needed_approval(step: Step) -> bool:
    return step.kind == StepKind.CALL and CallStep.of(step).needed_approval


def sent_text(step: Step) -> str | None:
    """Return what a question, a message or a reply said to the user."""
    if step.kind == StepKind.SAY:
        return SayStep.of(step).text
    if step.kind == StepKind.ASK:
        return QuestionStep.of(step).text
    return ReplyStep.of(step).text if step.kind == StepKind.REPLY else None


def is_answered(step: Step) -> bool:
    return step.kind == StepKind.ASK and step.state == StepState.OK


def answer_of(step: Step) -> tuple[str, str | None]:
    """Return an answered question's text or button key, and its photo's `ref` if it had one."""
    answer = step.result
    return (answer, None) if isinstance(answer, str) else (answer["words"], answer["photo"])


def set_answer(step: Step, text: str, photo: str | None) -> None:
    step.state, step.result = StepState.OK, {"words": text, "photo": photo} if photo else text


def is_restored(step: Step) -> bool:
    return _Payload.model_validate(step.payload).restored


def mark_restored(step: Step) -> None:
    step.payload = step.payload | {"restored": True}


def is_call_to(name: str) -> ColumnElement[bool]:
    """Return the SQL condition for a call to this tool."""
    called: ColumnElement[str] = Step.payload["name"].as_string()
    return (Step.kind == StepKind.CALL) & (called == name)


def argument(name: str) -> ColumnElement[str]:
    """Return the SQL expression for a call's text argument."""
    expression: ColumnElement[str] = Step.payload["arguments"][name].as_string()
    return expression
