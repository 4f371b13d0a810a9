"""Who is who, and where to write to them."""

import logging
from collections.abc import Mapping, Sequence

from sqlalchemy import select, update

from bot.locales import Text, quoted
from bot.store import outbox
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.tables import Chat, Person, Role

log = logging.getLogger(__name__)

_IS_ADMIN = Person.configured | (Person.role == Role.ADMIN)
_ADMIN_IDS = select(Person.id).where(_IS_ADMIN)
_ADMINS_GROUP = Chat.is_admin_group & Chat.cards_admin_id.in_(_ADMIN_IDS)


async def find_person(tx: Tx, channel: str, person_id: int) -> Person:
    person = await tx.get(Person, person_id)
    if person is None:
        person = Person(id=person_id, channel=channel)
        tx.add(person)
        await tx.flush()
    return person


async def find_chat(
    tx: Tx, channel: str, address: int, topic: int = 0, *, private: bool = True
) -> Chat:
    chat = await tx.scalar(select(Chat).filter_by(channel=channel, address=address, topic=topic))
    if chat is None:
        chat = Chat(channel=channel, address=address, topic=topic, private=private)
        tx.add(chat)
        await tx.flush()
    return chat


async def private_chat(tx: Tx, person: Person) -> Chat:
    chat = await find_chat(tx, person.channel, person.id)
    chat.language = person.language
    return chat


async def merge_chats(tx: Tx, old: Chat, new: Chat) -> None:
    """Hand everything of `old` to `new`, when they turn out to be one chat."""
    for table in Base.metadata.sorted_tables:
        if "chat_id" in table.c:
            await tx.execute(update(table).filter_by(chat_id=old.id).values(chat_id=new.id))
    if old.is_admin_group and not new.is_admin_group:
        new.is_admin_group, new.cards_admin_id = True, old.cards_admin_id
    await tx.delete(old)


async def configure_admins(tx: Tx, channels: Mapping[int, str]) -> None:
    """Make these people, and nobody else, admins by the owner's word."""
    before = set(await tx.scalars(_ADMIN_IDS))
    await tx.execute(update(Person).where(Person.configured).values(configured=False))
    for person_id, channel in channels.items():
        (await find_person(tx, channel, person_id)).configured = True
    removed = before - set(await tx.scalars(_ADMIN_IDS))
    for group in await admin_groups(tx) if removed else ():
        theirs = select(Person.id).where(Person.id.in_(removed), Person.channel == group.channel)
        for person_id in await tx.scalars(theirs):
            log.warning(
                "Person %s is no longer an admin, but may still be a member of the admins' group "
                "%s and read its cards. Remove them from that group.",
                person_id,
                group.address,
            )


async def admins(tx: Tx) -> Sequence[Person]:
    return (await tx.scalars(select(Person).where(_IS_ADMIN).order_by(Person.id))).all()


async def admin_groups(tx: Tx) -> Sequence[Chat]:
    """Return the groups in which /cards was sent by someone who is still an admin."""
    return (await tx.scalars(select(Chat).where(_ADMINS_GROUP))).all()


async def admin_chat_ids(tx: Tx) -> set[int]:
    """Return the ids of the chats that may get a message marked `admins_only`."""
    own = Chat.private & Chat.address.in_(_ADMIN_IDS)
    return set(await tx.scalars(select(Chat.id).where(own | _ADMINS_GROUP)))


async def admin_chats(tx: Tx) -> Sequence[Chat]:
    """Where cards go: the admins' group, or else to each admin."""
    groups = [group for group in await admin_groups(tx) if group.unreachable is None]
    return groups or [await private_chat(tx, admin) for admin in await admins(tx)]


async def tell_admins(
    tx: Tx,
    text: Text,
    buttons: outbox.Keyboard = (),
    *,
    tag: str | None = None,
    file: outbox.OutgoingFile | None = None,
    chat: Chat | None = None,
    data_subject: int | None = None,
) -> None:
    """Write to wherever the admins read, or only to this one of their chats."""
    chats = [chat] if chat else await admin_chats(tx)
    for each in chats:
        outbox.send(
            tx, each, text, buttons, tag=tag, file=file, data_subject=data_subject, admins_only=True
        )
    if all(chat.unreachable for chat in chats):
        why = "; ".join(f"{chat.address}: {chat.unreachable}" for chat in chats)
        log.warning(
            "Something waits for an admin, and none can be reached (%s). It is kept for /pending.",
            why or "there is no admin: set SPORTELLO_ADMINS",
        )


def named(person: Person) -> str:
    """For an admin's eyes. Anyone can take any name, so the id comes with it."""
    handle = f"@{person.username}, " if person.username else ""
    number = f"{handle}id {person.id}"
    return f"{quoted(person.name, 64)} ({number})" if person.name else number
