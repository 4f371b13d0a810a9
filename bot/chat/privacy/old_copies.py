"""Erases data from an older copy of the database, on which no bot is running."""

import json
from collections.abc import Iterator, Set
from datetime import datetime
from pathlib import Path

from sqlalchemy import Select, delete, func, select, update

from bot.chat.handoff import handoffs
from bot.chat.privacy import one_conversation
from bot.chat.privacy.plugin_data import PluginData
from bot.chat.privacy.purge import NOT_ENDED, purge
from bot.runtime import approvals, lifecycle
from bot.runtime.agents import jsonfile
from bot.runtime.approvals import Approvals
from bot.store.database import Tx
from bot.store.tables import (
    RUNNABLE,
    Conversation,
    Erasure,
    Example,
    Handoff,
    Incoming,
    Outgoing,
    Person,
    Run,
    RunState,
    Timer,
)
from bot.store.user_data import ErasureScope


async def forget(tx: Tx, requests: Approvals, person_id: int) -> list[Example]:
    """Erase a person as /forget does. Return their accepted examples, which agents' files hold."""
    if (person := await tx.get(Person, person_id)) is None:
        return []
    for approval in await approvals.pending(tx):
        if approval.person_id == person_id and approval.is_request:
            await requests.withdraw(tx, approval.id, person)
    theirs = select(Run).filter_by(person_id=person_id, parent_approval_id=None)
    for run in list(await tx.scalars(theirs.where(NOT_ENDED))):
        await lifecycle.end(tx, run, RunState.STOPPED)
    unhandled = select(Incoming).filter_by(handled=False, channel=person.channel)
    for event in await tx.scalars(unhandled):
        if json.loads(event.event)["author"]["id"] == person.external_id:
            event.handled, event.event = True, ""
    await _plugin_data(requests).erase_from_copy(tx, person_id)
    await purge(tx, ErasureScope(person_id))
    await tx.execute(delete(Erasure).filter_by(person_id=person_id))
    accepted = list(await tx.scalars(select(Example).filter_by(person_id=person_id)))
    await tx.execute(delete(Example).filter_by(person_id=person_id))
    return accepted


async def delete_conversation(tx: Tx, requests: Approvals, deleted: Conversation) -> None:
    """Erase the copy's version of a conversation that was deleted in /chats."""
    conversation = await tx.get(Conversation, deleted.id)
    if conversation is None or conversation.created_at != deleted.created_at:
        return  # After a restore, the same id may belong to another conversation.
    runs = set(await tx.scalars(select(Run.id).where(one_conversation.runs_of(conversation))))
    for approval in await approvals.pending(tx):
        if approval.step.run_id in runs and approval.is_request:
            await requests.withdraw(tx, approval.id, approval.person)
    await one_conversation.erase(tx, conversation)


async def expire(tx: Tx, requests: Approvals, before: datetime, still_waiting: Set[str]) -> None:
    """Erase what is older than the retention time.

    No bot runs on a copy, so its old requests, runs and hand-offs are ended here first. A
    request is spared if its key is in `still_waiting`, because it waits in the live database too.
    """
    last = await tx.scalar(select(func.max(Erasure.id))) or 0
    for approval in await approvals.pending(tx):
        is_old = (approval.expires_at or approval.created_at) < before
        if approval.is_request and is_old and approval.step.key not in still_waiting:
            await requests.withdraw(tx, approval.id, approval.person)
    overdue_runs = _overdue(lifecycle.WAKE_TIMER, before)
    for run in list(await tx.scalars(select(Run).where(Run.id.in_(overdue_runs)))):
        await lifecycle.end(tx, run, RunState.STOPPED)
    begun = update(Run).where(
        Run.state.in_(RUNNABLE), Run.parent_approval_id.is_(None), Run.created_at < before
    )
    await tx.execute(begun.values(state=RunState.STOPPED))
    for timer in handoffs.TIMERS:
        overdue = select(Handoff).where(Handoff.id.in_(_overdue(timer, before)))
        for each in list(await tx.scalars(overdue)):
            await handoffs.drop(tx, each.person_id)
    await tx.execute(update(Outgoing).where(Outgoing.created_at < before).values(pending=False))
    waiting = update(Incoming).where(~Incoming.handled, Incoming.received_at < before)
    await tx.execute(waiting.values(handled=True, event=""))
    await _plugin_data(requests).expire_in_copy(tx, before)
    await purge(tx, ErasureScope(before=before))
    await tx.execute(delete(Erasure).where(Erasure.id > last))


def _overdue(kind: str, before: datetime) -> Select[int]:
    return select(Timer.subject_id).filter_by(kind=kind).where(Timer.due_at < before)


def _plugin_data(requests: Approvals) -> PluginData:
    return PluginData(requests.registry.tables, requests.environment.plugins)


def remove_examples(agents: Path, texts: Set[str]) -> list[Path]:
    """Remove intent examples from a folder of old agent files, which need not be valid agents.

    Return the files that hold one of the examples and cannot be parsed as JSON.
    """
    broken = []
    for file in sorted(agents.rglob("*.json")) if texts and not agents.is_symlink() else []:
        source = file.read_bytes().decode("utf-8-sig", errors="replace")
        try:
            values = jsonfile.parse(source)
        except ValueError:
            spellings = (json.dumps(x, ensure_ascii=way) for x in texts for way in (True, False))
            if any(each in source for each in spellings):
                broken.append(file)
            continue
        if holding := [each for each in _example_lists(values) if any(x in each for x in texts)]:
            for examples in holding:
                examples[:] = [each for each in examples if str(each) not in texts]
            jsonfile.write(file, values)
    return broken


def _example_lists(value: object) -> Iterator[list[object]]:
    if isinstance(value, dict):
        if isinstance(examples := value.get("examples"), list):
            yield examples
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _example_lists(each)
