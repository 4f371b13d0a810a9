"""Deleting the rows that hold people's words. Work that is still owed keeps its bare facts."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import ColumnElement, Select, delete, func, select, update

from bot.chat import access, conversations, handoff
from bot.locales import localize, t
from bot.runtime import cards, run_log
from bot.runtime.prompt import history
from bot.runtime.steps import CallStep
from bot.runtime.tools.definition import Card
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.notifications import OUTBOX, RUNS, notify
from bot.store.tables import (
    UNFINISHED,
    Approval,
    Chat,
    Conversation,
    Document,
    Erasure,
    Example,
    Handoff,
    HistoryMessage,
    Outgoing,
    Person,
    Run,
    RunState,
    Step,
    Verdict,
)
from bot.store.user_data import ErasureScope, HoldsUserData

_OPEN = Run.state.in_(UNFINISHED)
_NOT_ON_ITS_WAY = ~Outgoing.pending | Outgoing.chat.has(Chat.unreachable.is_not(None))


async def purge(tx: Tx, scope: ErasureScope, spared: Sequence[str] = ()) -> None:
    """Delete the rows in scope, and add an `Erasure` for each chat. `spared` tags stay."""
    runs = scope.covers(Run.person_id, Run.created_at) & ~_OPEN
    if scope.before:
        runs &= ~Run.id.in_(_followed())  # Such a run goes when its follow-up has ended.
    else:
        await _end_prompts(tx, scope)
        runs |= Run.subject_id == scope.person_id
    touched = set(await tx.scalars(select(Run.conversation_id).where(runs).distinct()))
    chats = set(await tx.scalars(select(Run.chat_id).where(runs).distinct()))
    for table in HistoryMessage, Document:
        covered = scope.covers(table.person_id, table.created_at)
        touched |= set(await tx.scalars(select(table.conversation_id).where(covered).distinct()))
        await tx.execute(delete(table).where(covered))
    spared = [*spared, *(await _in_use(tx) if scope.before else await _owed(tx, scope))]
    unsent = await _chats_with_old_unsent(tx, scope, spared) if scope.before else set()
    await _runs(tx, runs)
    for conversation_id in filter(None, touched):
        conversation = await tx.get_one(Conversation, conversation_id)
        conversation.summary = ""
        await history.reset_title(tx, conversation)
        chats.add(conversation.chat_id)
    await _messages(tx, scope, spared, [f"{conversations.LISTS}:{chat_id}" for chat_id in chats])
    if scope.before:
        chats |= unsent | await _blank_handoffs(tx, scope)
    examples = scope.covers(Example.person_id, Example.created_at)
    await tx.execute(delete(Example).where(examples, ~Example.accepted))
    for personal in HoldsUserData.__subclasses__():
        await personal.erase(tx, scope)
    notify(tx, OUTBOX)  # Rows that are deleted in bulk send no notifications of their own.
    notify(tx, RUNS)
    tx.add_all(Erasure(chat_id=chat_id, person_id=scope.person_id) for chat_id in chats)


async def _end_prompts(tx: Tx, scope: ErasureScope) -> None:
    """End the admins' prompts about a person who is being erased."""
    about = select(Run).filter_by(subject_id=scope.person_id)
    for run in list(await tx.scalars(about.where(_OPEN | (Run.state == RunState.ASKING)))):
        await run_log.end(tx, run, RunState.STOPPED)


async def _messages(
    tx: Tx, scope: ErasureScope, spared: Sequence[str], lists: Sequence[str]
) -> None:
    covered = scope.covers(Outgoing.person_id, Outgoing.created_at)
    if scope.before:
        covered &= _NOT_ON_ITS_WAY
    else:  # In an admin's own chat, the messages about others are those people's.
        own = Outgoing.chat_id.in_(
            select(Chat.id).join(Person, people.OWN_CHAT).where(Person.id == scope.person_id)
        )
        covered |= (own & Outgoing.person_id.is_(None)) | (Outgoing.tag == access.LISTS)
    tag = func.coalesce(Outgoing.tag, "")
    covered = (covered | tag.in_(lists)) & tag.not_in(spared)
    # A status line must still go from the screen. A reply to a card, a hand-off or a prompt
    # must still be recognised, or it would reach the model with those words as its quote.
    answerable = tag.regexp_match(
        rf"^((card|handoff):\d+|{run_log.PROMPT_TAG}:\w+|{handoff.ERASED})$"
    )
    answerable &= Outgoing.remote_id.is_not(None)
    kept = Outgoing.deleted | answerable if scope.person_id else Outgoing.deleted
    await tx.execute(delete(Outgoing).where(covered, ~kept))
    for message in await tx.scalars(select(Outgoing).where(covered)):
        if message.file:  # Without its file, a caption cannot be edited on the screen.
            message.file, message.text = None, localize(t("forget.erased"), message.chat.language)
        message.tag, message.admins_only = handoff.ERASED, False  # A former admin's copy goes too.
        outbox.edit(message, t("forget.erased"))


async def _chats_with_old_unsent(tx: Tx, scope: ErasureScope, spared: Sequence[str]) -> set[int]:
    """Return the unreachable chats whose unsent messages have outlived the retention time."""
    old = scope.covers(Outgoing.person_id, Outgoing.created_at) & _NOT_ON_ITS_WAY
    unsent = Outgoing.pending & ~Outgoing.deleted & func.coalesce(Outgoing.tag, "").not_in(spared)
    return set(await tx.scalars(select(Outgoing.chat_id).where(old, unsent)))


async def _blank_handoffs(tx: Tx, scope: ErasureScope) -> set[int]:
    """Erase the old messages of answered hand-offs, and return the chats that they were in.

    A sent message keeps its row and its buttons, so that a tap on it or a reply to it still works.
    """
    answered = await tx.scalars(select(Handoff).filter_by(unanswered=False))
    tags = [tag for each in answered for tag in handoff.tags(each)]
    blank, chats = t("forget.expired"), set()
    old = scope.covers(Outgoing.person_id, Outgoing.created_at) & _NOT_ON_ITS_WAY
    worded = Outgoing.tag.in_(tags) & Outgoing.text.not_in(blank.values())
    for message in list(await tx.scalars(select(Outgoing).where(old, worded))):
        chats.add(message.chat_id)
        if message.remote_id is None:
            await tx.delete(message)
        else:
            message.file, message.text = None, localize(blank, message.chat.language)
    return chats


async def _runs(tx: Tx, covered: ColumnElement[bool]) -> None:
    """Delete runs. One whose approval is still being followed up keeps only that approval."""
    its_steps = Step.run_id.in_(select(Run.id).where(covered))
    needed = Approval.id.in_(
        select(Run.parent_approval_id).where(_OPEN, Run.parent_approval_id.is_not(None))
    )
    steps = select(Step.id).where(its_steps)
    await tx.execute(delete(Approval).where(Approval.step_id.in_(steps), ~needed))
    await tx.execute(delete(Step).where(its_steps, ~Step.id.in_(select(Approval.step_id))))
    await tx.execute(delete(Run).where(covered, ~Run.steps.any()))
    await tx.execute(update(Run).where(covered).values(input_text="", quote=None, attachment=None))
    for step in await tx.scalars(select(Step).where(its_steps)):
        step.input, step.result = "", None
        call = CallStep.of(step)
        bare = CallStep(name=call.name, arguments={}, builtin=call.builtin, needed_approval=True)
        step.payload = bare.stored()


async def _owed(tx: Tx, scope: ErasureScope) -> list[str]:
    """Leave only the ledger's facts on the cards of what is still owed, and return their tags."""
    theirs = select(Approval).filter_by(person_id=scope.person_id)
    tags = []
    for approval in await tx.scalars(theirs.where(_going_on())):
        if not approval.card["choices"]:  # An admin's task has no more than those.
            approval.card = asdict(Card(approval.card["title"]))
        await (cards.update if approval.verdict == Verdict.PENDING else cards.close)(tx, approval)
        tags.append(cards.tag(approval))
    return tags


async def _in_use(tx: Tx) -> list[str]:
    """Return the tags of the messages that may still be edited or tapped."""
    requests = list(await tx.scalars(select(Approval).where(_going_on())))
    handoffs = list(await tx.scalars(select(Handoff)))
    return [
        *map(cards.tag, requests),
        *map(cards.requester_tag, requests),
        *(tag for each in handoffs for tag in handoff.tags(each)),
    ]


def _going_on() -> ColumnElement[bool]:
    own = select(Step.id).join(Run).where(_OPEN)
    return Approval.step_id.in_(own) | Approval.id.in_(select(Run.parent_approval_id).where(_OPEN))


def _followed() -> Select[int]:
    """Select the runs whose approval has an unfinished follow-up run."""
    follow_ups = (
        select(Run.parent_approval_id)
        .where(_OPEN, Run.parent_approval_id.is_not(None))
        .correlate(None)
    )
    return select(Step.run_id).join(Approval).where(Approval.id.in_(follow_ups))
