"""Deletes the rows that hold people's text.

An approved request with unfinished work, such as an unpaid refund, keeps only the data that the
work needs.
"""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import ColumnElement, Select, delete, func, select, update

from bot.chat import access, conversations
from bot.chat.faq import drafts
from bot.chat.handoff import handoff_log, handoffs
from bot.chat.pending import listing
from bot.locales import localize, t
from bot.runtime import lifecycle
from bot.runtime.approvals import cards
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
    Fact,
    Handoff,
    HandoffWait,
    HistoryMessage,
    Outgoing,
    Person,
    Run,
    RunState,
    Step,
    Verdict,
)
from bot.store.user_data import ErasureScope, HoldsUserData

NOT_ENDED = Run.state.in_([*UNFINISHED, RunState.ASKING])
_OPEN = Run.state.in_(UNFINISHED)
_TAG = func.coalesce(Outgoing.tag, "")
_WITH_OPEN_FOLLOW_UP = (
    select(Run.parent_approval_id).where(_OPEN, Run.parent_approval_id.is_not(None)).correlate(None)
)
"""This selects the approvals that have an unfinished follow-up run."""
_SENT_OR_UNREACHABLE = ~Outgoing.pending | Outgoing.chat.has(Chat.unreachable.is_not(None))


async def purge(tx: Tx, scope: ErasureScope, spared: Sequence[str] = ()) -> None:
    """Delete the rows in scope, and add an `Erasure` for each affected chat.

    Outbox messages whose tag is in `spared` are kept.
    """
    if scope.before:
        chats = await _purge_old(tx, scope, scope.before, spared)
    else:
        chats = await _purge_person(tx, scope, spared)
    for question in await drafts.erase(tx, scope):
        await _erase_suggestions(tx, question)
    examples = scope.covers(Example.person_id, Example.created_at)
    await tx.execute(delete(Example).where(examples, ~Example.accepted))
    waits = scope.covers(HandoffWait.person_id, HandoffWait.began_at)
    await tx.execute(delete(HandoffWait).where(waits))
    for table in HoldsUserData.__subclasses__():
        await table.erase(tx, scope)
    notify(tx, OUTBOX)  # Rows that are deleted in bulk send no notifications of their own.
    notify(tx, RUNS)
    tx.add_all(Erasure(chat_id=chat_id, person_id=scope.person_id) for chat_id in chats)


async def _purge_person(tx: Tx, scope: ErasureScope, spared: Sequence[str]) -> set[int]:
    """Erase a person's profile, turns and messages. Return the ids of the affected chats."""
    person = await tx.get_one(Person, scope.person_id)
    person.name, person.username, person.time_zone = "", None, None
    await tx.execute(delete(Fact).filter_by(person_id=person.id))
    await handoffs.drop(tx, person.id)
    about_them = Run.subject_id == person.id  # These are the admins' prompts.
    for run in list(await tx.scalars(select(Run).where(about_them, NOT_ENDED))):
        await lifecycle.end(tx, run, RunState.STOPPED)
    spared = [*spared, *await _redact_open_cards(tx, person)]
    titled = list(await tx.scalars(select(Conversation).filter_by(named_by=person.id)))
    for conversation in titled:
        conversation.named_by = None
    runs = ((Run.person_id == person.id) & ~_OPEN) | about_them
    chats = await _purge_turns(tx, scope, runs, also=[each.id for each in titled])

    own_chat = select(Chat.id).join(Person, people.OWN_CHAT).where(Person.id == person.id)
    # In an admin's own chat, a message about someone else is that other person's data.
    is_theirs = Outgoing.person_id.is_(None) | (Outgoing.tag == people.TOLD_TAG)
    messages = (Outgoing.person_id == person.id) | (Outgoing.chat_id.in_(own_chat) & is_theirs)
    messages |= _TAG.in_([access.LIST_TAG, outbox.ABOUT_MANY, *map(conversations.list_tag, chats)])
    await erase_messages(tx, messages & _TAG.not_in(spared), keep_answerable=True)
    await listing.rewrite_all(tx)
    return chats


async def _purge_old(
    tx: Tx, scope: ErasureScope, before: datetime, spared: Sequence[str]
) -> set[int]:
    """Erase everyone's old turns and messages. Return the ids of the affected chats."""
    not_spared = _TAG.not_in([*spared, *await _tags_in_use(tx)])
    old = (Outgoing.created_at < before) & _SENT_OR_UNREACHABLE
    unsent = select(Outgoing.chat_id).where(old, not_spared, Outgoing.pending, ~Outgoing.deleted)
    with_unsent = set(await tx.scalars(unsent))
    runs = (Run.created_at < before) & ~_OPEN & ~Run.id.in_(runs_with_open_follow_up())
    chats = await _purge_turns(tx, scope, runs)
    lists = _TAG.in_([*map(conversations.list_tag, chats)])
    await erase_messages(tx, (old | lists) & not_spared, keep_answerable=False)
    return chats | with_unsent | await _blank_handoffs(tx, old, before)


async def _purge_turns(
    tx: Tx, scope: ErasureScope, runs: ColumnElement[bool], also: Sequence[int] = ()
) -> set[int]:
    """Delete these runs and the history in scope. Return the ids of the affected chats.

    Each affected conversation, and each in `also`, loses whatever may quote the deleted text.
    """
    touched = {*also, *await tx.scalars(select(Run.conversation_id).where(runs).distinct())}
    chats = set(await tx.scalars(select(Run.chat_id).where(runs).distinct()))
    for table in HistoryMessage, Document:
        covered = scope.covers(table.person_id, table.created_at)
        touched |= set(await tx.scalars(select(table.conversation_id).where(covered).distinct()))
        await tx.execute(delete(table).where(covered))
    await purge_runs(tx, runs)
    for conversation_id in filter(None, touched):
        conversation = await tx.get_one(Conversation, conversation_id)
        conversation.summary = ""
        its = update(HistoryMessage).filter_by(conversation_id=conversation_id)
        await tx.execute(its.where(HistoryMessage.instruction != "").values(instruction=None))
        await history.reset_title(tx, conversation)
        chats.add(conversation.chat_id)
    return chats


async def erase_messages(tx: Tx, covered: ColumnElement[bool], *, keep_answerable: bool) -> None:
    """Delete outbox rows, or blank those that must stay."""
    # Two kinds of row are kept. A status line must still be deleted from the chat. A reply to a
    # card, a hand-off or a prompt must still be recognised, or it would reach the model with the
    # erased text as its quote.
    answerable = _TAG.regexp_match(
        rf"^((card|handoff):\d+|{lifecycle.PROMPT_TAG}:\w+|{handoffs.ERASED})$"
    )
    answerable &= Outgoing.remote_id.is_not(None)
    kept = Outgoing.deleted | answerable if keep_answerable else Outgoing.deleted
    await tx.execute(delete(Outgoing).where(covered, ~kept))
    for message in await tx.scalars(select(Outgoing).where(covered)):
        # A caption cannot be edited once its file is gone, so change only the row.
        if message.file:
            message.file, message.text = None, localize(t("forget.erased"), message.chat.language)
        message.tag, message.admins_only = handoffs.ERASED, False  # Edit a former admin's copy too.
        outbox.edit(message, t("forget.erased"))


async def _erase_suggestions(tx: Tx, question: str) -> None:
    """Erase a FAQ entry's question where the entry was suggested for other people's hand-offs."""
    for handoff in list(await tx.scalars(select(Handoff))):
        if handoff.suggestion and handoff.suggestion["question"] == question:
            handoff.suggestion, handoff.needs_search = None, True
            await handoffs.withdraw_suggestion(tx, handoff)
    quoting = _TAG.startswith("handoff:") & Outgoing.text.contains(question, autoescape=True)
    for message in list(await tx.scalars(select(Outgoing).where(quoting, Outgoing.admins_only))):
        outbox.edit(message, message.text.replace(question, "…"), outbox.keyboard_of(message))


async def _blank_handoffs(tx: Tx, old: ColumnElement[bool], before: datetime) -> set[int]:
    """Erase the old messages of answered hand-offs, and return the chats that they were in.

    A sent message keeps its row and its buttons, so that a tap on it or a reply to it still works.
    """
    answered = list(await tx.scalars(select(Handoff).filter_by(unanswered=False)))
    for each in answered:
        handoff_log.expire(each, before)
    tags = [tag for each in answered for tag in handoffs.tags(each)]
    blank, chats = t("forget.expired"), set()
    with_text = Outgoing.tag.in_(tags) & Outgoing.text.not_in(blank.values())
    for message in list(await tx.scalars(select(Outgoing).where(old, with_text))):
        chats.add(message.chat_id)
        if message.remote_id is None:
            await tx.delete(message)
        else:
            message.file, message.text = None, localize(blank, message.chat.language)
            outbox.remove_buttons(message, drafts.SAVE)  # Its label quotes the question.
    return chats


async def purge_runs(tx: Tx, covered: ColumnElement[bool]) -> None:
    """Delete runs. A run with an unfinished follow-up keeps its approval, but loses its text."""
    its_steps = Step.run_id.in_(select(Run.id).where(covered))
    needed = Approval.id.in_(_WITH_OPEN_FOLLOW_UP)
    steps = select(Step.id).where(its_steps)
    await tx.execute(delete(Approval).where(Approval.step_id.in_(steps), ~needed))
    await tx.execute(delete(Step).where(its_steps, ~Step.id.in_(select(Approval.step_id))))
    await tx.execute(delete(Run).where(covered, ~Run.steps.any()))
    await tx.execute(
        update(Run)
        .where(covered)
        .values(
            input_text="", quote=None, revision=None, attachment=None, said=None, next_wish=None
        )
    )
    for step in await tx.scalars(select(Step).where(its_steps)):
        step.input, step.result = "", None
        call = CallStep.of(step)
        bare = CallStep(name=call.name, arguments={}, builtin=call.builtin, needed_approval=True)
        step.payload = bare.stored()


async def _redact_open_cards(tx: Tx, person: Person) -> list[str]:
    """Remove personal details from the cards of unfinished requests, and return their tags."""
    theirs = select(Approval).filter_by(person_id=person.id)
    tags = []
    for approval in await tx.scalars(theirs.where(_has_open_work())):
        if approval.is_request:  # An admin's task card holds only facts from the ledger.
            approval.card = asdict(Card(approval.card["title"]))
        await (cards.update if approval.verdict == Verdict.PENDING else cards.close)(tx, approval)
        tags.append(cards.tag(approval))
    return tags


async def _tags_in_use(tx: Tx) -> list[str]:
    """Return the tags of the messages that may still be edited or tapped."""
    requests = list(await tx.scalars(select(Approval).where(_has_open_work())))
    open_handoffs = await tx.scalars(select(Handoff))
    return [
        *map(cards.tag, requests),
        *map(cards.requester_tag, requests),
        *(tag for each in open_handoffs for tag in handoffs.tags(each)),
    ]


def _has_open_work() -> ColumnElement[bool]:
    """Match the approvals whose own run or follow-up run is unfinished."""
    own = select(Step.id).join(Run).where(_OPEN)
    return Approval.step_id.in_(own) | Approval.id.in_(_WITH_OPEN_FOLLOW_UP)


def runs_with_open_follow_up() -> Select[int]:
    """Select the runs whose approval has an unfinished follow-up run."""
    return select(Step.run_id).join(Approval).where(Approval.id.in_(_WITH_OPEN_FOLLOW_UP))
