"""Carries recent changes from the database that `restore --replace` replaces into the backup."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import InstrumentedAttribute

from bot.assistant.reminders import restoring as reminders
from bot.assistant.reminders.table import Reminder
from bot.chat.handoff import handoffs
from bot.chat.privacy import old_copies
from bot.clock import now
from bot.locales import languages, localize, t
from bot.runtime.approvals import Approvals
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.registry import ToolRegistry
from bot.shop import extension
from bot.shop.refunds import restoring
from bot.shop.tables import Order, Refund
from bot.store import people, sequences
from bot.store.backups import archive, copies, folder
from bot.store.database import Database, Tx
from bot.store.migrate import upgrade
from bot.store.sqlite import SQLite
from bot.store.tables import (
    Chat,
    Conversation,
    Erasure,
    Incoming,
    Outgoing,
    Person,
    Restore,
    Role,
)


@dataclass(frozen=True)
class Fingerprint:
    """A fingerprint shows whether two databases belong to one bot, and which of them is newer."""

    permanent: set[object]
    """These random keys and exact times are unique to one bot, and are never deleted."""
    deletable: set[object]
    """These values are also unique to one bot, but may be deleted."""
    ids: set[object]
    """The ids of people and orders, which another bot may have too."""
    last_ids: Mapping[str, int]
    erasures: set[tuple[int, datetime]]
    """These pairs say who was told that they were erased, and when.

    The first release kept no other record of /forget.
    """

    @classmethod
    async def read(cls, tx: Tx) -> "Fingerprint":
        async def values(*columns: InstrumentedAttribute[Any]) -> set[object]:
            return {x for column in columns for x in await tx.scalars(select(column))}

        begun = [localize(t("forget.begun"), language) for language in languages()]
        told = Outgoing.tag.startswith("forget:") & Outgoing.text.in_(begun)
        for language in languages():
            done = Outgoing.text.startswith(f"{localize(t('forget.done'), language)}\n\n")
            told |= done & Outgoing.person_id.is_(None) & ~Outgoing.markdown
        messages = select(Person.id, Outgoing.created_at).join_from(Outgoing, Chat)
        messages = messages.join(Person, people.OWN_CHAT).where(told)
        return cls(
            await values(Refund.key, Conversation.created_at),
            await values(Incoming.received_at, Outgoing.created_at, Order.as_of),
            await values(Person.id, Order.id),
            await (await tx.connection()).run_sync(sequences.read),
            {(person_id, at) for person_id, at in await tx.execute(messages)},
        )

    def is_same_bot(self, backup: "Fingerprint") -> bool:
        if self.permanent & backup.permanent or self.deletable & backup.deletable:
            return True
        return not backup.permanent and backup.ids <= self.ids

    def is_newer(self, backup: "Fingerprint") -> bool:
        events = Incoming.__tablename__
        return self.last_ids[events] >= backup.last_ids[events]


@dataclass(frozen=True)
class Replaced:
    """This holds all that is needed from the replaced database.

    It is read before anything is changed, because reading may fail.
    """

    intact: bool
    fingerprint: Fingerprint
    ledger: restoring.Ledger
    people: Sequence[Person]
    groups: Sequence[Chat]
    restores: Sequence[Restore]
    being_erased: set[int | None]
    reminders: Sequence[Reminder]


@dataclass(frozen=True)
class Carried:
    report: str
    complete: bool = False
    """The restored ledger lacks nothing that happened after the backup."""
    admins: set[int] | None = None
    """The replaced database's admins, if that database is newer than the backup."""


async def apply(db: Database, file: Path, work: Path) -> Carried:
    """Update the unpacked backup in `work` from the database `file`, which is not changed."""
    if (old := await _read(file, work / "replaced.db")) is None:
        return Carried("The database that was here cannot be read, so nothing was carried over.")
    async with db.write() as tx:
        backup = await Fingerprint.read(tx)
        if not old.fingerprint.is_same_bot(backup):
            return Carried("The database that was here is another bot's. Nothing was carried over.")
        is_newer = old.fingerprint.is_newer(backup)
        await (await tx.connection()).run_sync(sequences.advance, old.fingerprint.last_ids)
        erased = await _erased_since(tx, old, backup)
        # Erasing goes first, so that a request made after the /forget is kept.
        await _erase(
            tx,
            Approvals(
                ToolEnvironment(work, db, True), ToolRegistry(*extension.MODULES), timedelta()
            ),
            erased,
            work,
        )
        await _add_people(tx, old)
        refunds = await restoring.carry_over(tx, old.ledger, is_newer=is_newer)
        restricted = await _reapply_restrictions(tx, old) if is_newer else 0
        if is_newer and old.intact:
            await reminders.carry_over(tx, old.reminders)
        await _copy_restores_and_erasures(tx, old)
    report = (
        f"Carried over from the database that was here: refunds {refunds}, "
        f"blocks and removed admins {restricted}, erasures {len(erased)}."
    )
    if not (old.intact and is_newer):
        problem = "older than the backup" if old.intact else "damaged"
        report += f" That database is {problem}, so more may have happened."
    admins = {person.id for person in old.people if person.is_admin} if is_newer else None
    return Carried(report, old.intact and is_newer, admins)


async def _read(file: Path, scratch: Path) -> Replaced | None:
    for source, target in zip(*map(folder.with_companions, (file, scratch)), strict=True):
        if source.exists():
            shutil.copyfile(source, target)
    db = SQLite(scratch)
    try:
        await upgrade(db)
        async with db.read() as tx:
            return Replaced(
                await archive.damage(db) is None,
                await Fingerprint.read(tx),
                await restoring.Ledger.read(tx),
                (await tx.scalars(select(Person))).all(),
                (await tx.scalars(select(Chat).filter_by(private=False))).all(),
                (await tx.scalars(select(Restore))).all(),
                set(await tx.scalars(select(Erasure.person_id))),
                await reminders.to_come(tx),
            )
    except Exception as error:  # A damaged database can fail in any way.
        if copies.is_transient(error):
            raise
        return None
    finally:
        await db.close()


async def _erased_since(tx: Tx, old: Replaced, backup: Fingerprint) -> list[Person]:
    """Return the people who sent /forget after the backup was made."""
    ours = {person.id: person for person in await tx.scalars(select(Person))}
    told = {person_id for person_id, _ in old.fingerprint.erasures - backup.erasures}

    def is_erased(person: Person, before: Person) -> bool:
        if person.forgotten_at:
            return not before.forgotten_at or before.forgotten_at < person.forgotten_at
        lost_name = bool(before.name and not person.name) and not old.restores
        return old.fingerprint.is_newer(backup) and (person.id in told or lost_name)

    return [each for each in old.people if each.id in ours and is_erased(each, ours[each.id])]


async def _add_people(tx: Tx, old: Replaced) -> None:
    customers = {refund.person_id for refund in old.ledger.refunds} | old.being_erased
    for person in old.people:
        needed = person.id in customers or person.role == Role.BLOCKED or person.forgotten_at
        if needed and await tx.get(Person, person.id) is None:
            new = await people.find_person(tx, person.channel, person.external_id)
            new.name, new.username, new.language = person.name, person.username, person.language
            new.forgotten_at = person.forgotten_at


async def _reapply_restrictions(tx: Tx, old: Replaced) -> int:
    """Repeat the blocks, removals and changes of limits. Return how many people lose a role."""
    changed = set()
    for person in old.people:
        if (ours := await tx.get(Person, person.id)) is None:
            continue
        was_removed = ours.role == Role.ADMIN or (ours.role == Role.STAFF and not person.is_staff)
        if ours.role != person.role and (person.role == Role.BLOCKED or was_removed):
            ours.role = person.role
            changed.add(person.id)
        ours.limits = person.limits if ours.role == Role.STAFF else None
        if ours.configured and not person.configured:
            ours.configured = False
            changed.add(person.id)
        if person.role == Role.BLOCKED:
            await handoffs.drop(tx, person.id)
    if not await people.admins(tx):  # No admin is left, so copy the replaced database's admins.
        for person in (each for each in old.people if each.is_admin):
            ours = await people.find_person(tx, person.channel, person.external_id)
            ours.role, ours.configured = person.role, person.configured
    stopped = {chat.key for chat in old.groups if not chat.is_admin_group}
    for chat in await tx.scalars(select(Chat).where(Chat.is_admin_group)):
        chat.is_admin_group = chat.key not in stopped
    return len(changed)


async def _erase(tx: Tx, requests: Approvals, erased: Sequence[Person], work: Path) -> None:
    for person in erased:
        examples = await old_copies.forget(tx, requests, person.id)
        old_copies.remove_examples(
            work / archive.FILES / "agents", {each.text for each in examples}
        )
        (await tx.get_one(Person, person.id)).forgotten_at = person.forgotten_at or now()


async def _copy_restores_and_erasures(tx: Tx, old: Replaced) -> None:
    """Copy the records of earlier restores, and the erasures that are not finished."""
    known = set(await tx.scalars(select(Restore.restored_at)))
    for each in old.restores:
        if each.restored_at not in known:
            row = Restore(restored_at=each.restored_at, lost_since=each.lost_since)
            row.missing_services = each.missing_services
            tx.add(row)
    for person_id in filter(None, old.being_erased):
        chat = await people.private_chat(tx, await tx.get_one(Person, person_id))
        tx.add(Erasure(chat_id=chat.id, person_id=person_id))
