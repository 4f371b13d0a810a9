"""Keeps what a user has said and sent about one matter, so that a workflow need not ask again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter
from sqlalchemy import func, select

from bot.clock import now
from bot.runtime.actions import ANYTHING, Attachment
from bot.runtime.dialogue import phrases
from bot.runtime.steps import CallStep, QuestionStep, answer_of, needed_approval
from bot.store.database import Tx
from bot.store.tables import Run, RunState, Step, StepKind, StepState

RECENT = timedelta(minutes=30)
"""A message continues the conversation if it comes this soon after the one before it."""
RECENT_RUNS = 10
MAX_EARLIER_MESSAGES = 5
MAX_FILES = 10
NEVER_MIND, ADD_REMARK = "never_mind", "add_remark"
"""These built-in workflows act on the open question or request. See `chat/afterthoughts.py`."""
UNRELATED = "unrelated_messages"
"""The built-in tool of this name lists earlier words and files that were about another matter."""
_PERSONAL = "remind", "change_reminder", "snooze_reminder", "cancel_reminder", "more_reminders"
"""The words of these built-in workflows are no clue to an order, and belong on no admin's card."""


@dataclass(frozen=True)
class Said:
    """What the user has typed and sent, up to the point that the workflow has reached."""

    before: tuple[str, ...] = ()
    """The recent messages that led to no request, such as one whose topic the bot got wrong."""
    opening: str = ""
    """The message that started the workflow. It is whole, even if it had two wishes."""
    after: tuple[str, ...] = ()
    """The remarks and the typed answers since then, except those that were only a number."""
    remarks: tuple[str, ...] = ()
    """The messages of `after` that answered no question."""
    files: tuple[Attachment, ...] = ()
    follows: bool = False
    """The opening message continues a conversation."""

    @property
    def words(self) -> list[str]:
        return [each for each in (*self.before, self.opening, *self.after) if each.strip()]

    @property
    def text(self) -> str:
        return "\n".join(self.words)

    @classmethod
    def at_start(cls, run: Run) -> "Said":
        stored = _STORED.validate_python(run.said or {})
        return replace(stored, opening=stored.opening or run.input_text)

    @classmethod
    def so_far(cls, run: Run) -> "Said":
        said = cls.at_start(run)
        for step in run.steps:
            said = said.with_step(step)
        return said

    def without(self, unrelated: Sequence[str]) -> Self:
        """Leave out these messages, and the files with these refs. The opening always stays."""
        return replace(
            self,
            before=tuple(words for words in self.before if words not in unrelated),
            after=tuple(words for words in self.after if words not in unrelated),
            files=tuple(file for file in self.files if file.ref not in unrelated),
        )

    def with_step(self, step: Step) -> Self:
        """Add what the user typed and sent while a question was open, or drop the `UNRELATED`."""
        if step.kind == StepKind.CALL and step.state == StepState.OK:
            call = CallStep.of(step)
            if call.builtin and call.name == UNRELATED:
                return self.without(step.result)
        if step.kind != StepKind.ASK:
            return self
        question = QuestionStep.of(step)
        answer = answer_of(step)[0] if step.state == StepState.OK else ""
        tells = answer.strip() and (question.expects == ANYTHING or phrases.has_prose(answer))
        typed = [answer] if tells and answer not in question.choices else []
        return replace(
            self,
            after=(*self.after, *question.remarks, *typed),
            remarks=(*self.remarks, *question.remarks),
            files=tuple(dict.fromkeys([*self.files, *question.files])),
        )


_STORED = TypeAdapter(Said)


def store(run: Run, **changes: Any) -> None:
    """Change what a run knows at its start."""
    said = replace(_STORED.validate_python(run.said or {}), **changes)
    run.said = _STORED.dump_python(said, mode="json", exclude_defaults=True) or None


async def earlier_runs(tx: Tx, run: Run) -> Sequence[Run]:
    """Return the person's runs that this one continues, newest first."""
    theirs = select(Run).filter_by(
        chat_id=run.chat_id, person_id=run.person_id, parent_approval_id=None, subject_id=None
    )
    theirs = theirs.where(Run.id < run.id, Run.state != RunState.UNDONE)
    theirs = theirs.where(~Run.builtin_workflow | func.coalesce(Run.workflow, "").not_in(_PERSONAL))
    found, later = [], run
    for each in await tx.scalars(theirs.order_by(Run.id.desc()).limit(RECENT_RUNS)):
        if later.created_at - _last_active(each) > RECENT:
            break
        found.append(later := each)
    return found


async def carry_over(tx: Tx, run: Run) -> None:
    """Give a run the words and files of the conversation since the person's last request.

    A command starts a matter afresh, so its run gets only the files.
    """
    own, earlier = Said.at_start(run), await earlier_runs(tx, run)
    words: list[str] = []
    files = [*own.files]
    for each in earlier:
        if each.workflow == NEVER_MIND or any(map(needed_approval, each.steps)):
            break
        if each.workflow != ADD_REMARK:  # Its words are with the question or the request.
            said = Said.so_far(each)
            words[:0] = [x for x in (said.opening, *said.after) if x.strip()]
            files[:0] = said.files
    telling = [x for x in dict.fromkeys(words) if x != own.opening and not phrases.is_small_talk(x)]
    store(run, files=tuple(dict.fromkeys(files))[-MAX_FILES:])
    if run.conversation:
        store(run, before=tuple(telling[-MAX_EARLIER_MESSAGES:]), follows=bool(earlier))


class LastStep(NamedTuple):
    run: Run
    step: Step

    @property
    def is_recent(self) -> bool:
        return now() - _last_active(self.run) <= RECENT

    @property
    def is_open_question(self) -> bool:
        return self.step.kind == StepKind.ASK and self.step.state == StepState.WAITING

    @property
    def is_open_request(self) -> bool:
        return needed_approval(self.step) and self.step.state == StepState.WAITING


async def last_step(tx: Tx, run: Run) -> LastStep | None:
    """Return the newest step that the bot took for this person, before this run, and its run."""
    theirs = select(Run, Step).join(Step, Step.run_id == Run.id)
    theirs = theirs.where(Run.chat_id == run.chat_id, Run.person_id == run.person_id)
    others = theirs.where(Run.id != run.id, Run.workflow.is_distinct_from(ADD_REMARK))
    found = (await tx.execute(others.order_by(Step.id.desc()).limit(1))).first()
    return LastStep(*found) if found else None


def _last_active(run: Run) -> datetime:
    asked = (QuestionStep.of(step).asked_at for step in run.steps if step.kind == StepKind.ASK)
    return max([run.created_at, *asked])
