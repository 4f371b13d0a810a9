"""Finding people and their chats, and writing to the admins."""

import hashlib
import logging
import re
from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, exists, select, update

from bot.locales import Text, quoted
from bot.store import outbox
from bot.store.base import Base
from bot.store.chat_key import PUBLIC_CHANNELS, TELEGRAM, ChatKey
from bot.store.database import Tx
from bot.store.notifications import ADMINS, notify
from bot.store.tables import Chat, Person, Role

log = logging.getLogger(__name__)

FIRST_NON_TELEGRAM_ID = 2**52

CHAT_BY_KEY = (
    (Chat.channel == bindparam("channel"))
    & (Chat.external_id == bindparam("external_id"))
    & (Chat.topic == bindparam("topic"))
)
TOLD_TAG = "told"
"""A message from `tell` has this tag. It is the data of its recipient as well as of its sender."""
OWN_CHAT = (
    Chat.private & (Chat.channel == Person.channel) & (Chat.external_id == Person.external_id)
)
"""This condition joins a person to their private chat."""

_IS_ADMIN = Person.configured | (Person.role == Role.ADMIN)
_IS_STAFF = _IS_ADMIN | (Person.role == Role.STAFF)
_ID_IS_TAKEN = select(exists().where(Person.id == bindparam("id")))
_ADMIN_IDS = select(Person.id).where(_IS_ADMIN)
_ADMINS_GROUP = Chat.is_admin_group & Chat.cards_admin_id.in_(_ADMIN_IDS)
_ADMIN_CHAT_IDS = (
    select(Chat.id)
    .join(Person, OWN_CHAT)
    .where(_IS_STAFF)
    .union(select(Chat.id).where(_ADMINS_GROUP))
)


async def get_person(tx: Tx, channel: str, external_id: str) -> Person | None:
    return await tx.scalar(select(Person).filter_by(channel=channel, external_id=external_id))


async def find_person(tx: Tx, channel: str, external_id: str) -> Person:
    """Return this person, who is added if they are new."""
    if (person := await get_person(tx, channel, external_id)) is None:
        tx.add(person := await new_person(tx, channel, external_id))
        await tx.flush()
    return person


async def new_person(tx: Tx, channel: str, external_id: str) -> Person:
    """Return a row to add. Its id is derived from the account, so a restore gives the same one."""
    if channel == TELEGRAM and re.fullmatch("-?[0-9]{1,16}", external_id):
        person_id = int(external_id)
    else:
        digest = hashlib.blake2s(f"{channel}:{external_id}".encode(), digest_size=6).digest()
        person_id = FIRST_NON_TELEGRAM_ID + int.from_bytes(digest)
    while await tx.scalar(_ID_IS_TAKEN, {"id": person_id}):
        person_id = FIRST_NON_TELEGRAM_ID + abs(person_id) % FIRST_NON_TELEGRAM_ID + 1
    return Person(id=person_id, channel=channel, external_id=external_id, language="en")


async def find_chat(tx: Tx, key: ChatKey, *, private: bool = True) -> Chat:
    """Return this chat, which is added if it is new."""
    if (chat := await tx.scalar(select(Chat).where(CHAT_BY_KEY), key._asdict())) is None:
        tx.add(chat := Chat(**key._asdict(), private=private))
        await tx.flush()
    return chat


async def get_private_chat(tx: Tx, person: Person) -> Chat | None:
    key = ChatKey(person.channel, person.external_id)
    return await tx.scalar(select(Chat).where(CHAT_BY_KEY), key._asdict())


async def private_chat(tx: Tx, person: Person) -> Chat:
    """Return the person's own chat, which is added if it is new."""
    if (chat := await get_private_chat(tx, person)) is None:
        chat = await find_chat(tx, ChatKey(person.channel, person.external_id))
        chat.language = person.language
    return chat


async def merge_chats(tx: Tx, old: Chat, new: Chat) -> None:
    """Move all rows of `old` to `new`, when the two turn out to be one chat."""
    for table in Base.metadata.sorted_tables:
        if "chat_id" in table.c:
            await tx.execute(update(table).filter_by(chat_id=old.id).values(chat_id=new.id))
    if old.is_admin_group and not new.is_admin_group:
        new.is_admin_group, new.cards_admin_id = True, old.cards_admin_id
    await tx.delete(old)


async def configure_admins(tx: Tx, accounts: Iterable[tuple[str, object]]) -> None:
    """Replace the admins that the owner's settings name. Each account is a channel and an id."""
    before = set(await tx.scalars(_ADMIN_IDS))
    await tx.execute(update(Person).where(Person.configured).values(configured=False))
    for channel, external_id in accounts:
        (await find_person(tx, channel, str(external_id))).configured = True
    notify(tx, ADMINS)
    removed = before - set(await tx.scalars(_ADMIN_IDS))
    for group in await admin_groups(tx) if removed else ():
        theirs = select(Person.id).where(Person.id.in_(removed), Person.channel == group.channel)
        for person_id in await tx.scalars(theirs):
            log.warning(
                "Person %s is no longer an admin, but may still be a member of the admins' group "
                "%s and read its cards. Remove them from that group.",
                person_id,
                group.external_id,
            )


async def admins(tx: Tx) -> Sequence[Person]:
    return (await tx.scalars(select(Person).where(_IS_ADMIN).order_by(Person.id))).all()


async def staff(tx: Tx) -> Sequence[Person]:
    """Return everyone who may use /pending, including the admins."""
    return (await tx.scalars(select(Person).where(_IS_STAFF).order_by(Person.id))).all()


async def admin_groups(tx: Tx) -> Sequence[Chat]:
    """Return the groups in which /cards was sent by someone who is still an admin."""
    return (await tx.scalars(select(Chat).where(_ADMINS_GROUP))).all()


async def admin_chat_ids(tx: Tx) -> set[int]:
    """Return the ids of the chats that may get a message marked `admins_only`."""
    return set(await tx.scalars(_ADMIN_CHAT_IDS))


async def admin_chats(tx: Tx, *, staff: bool = True) -> Sequence[Chat]:
    """Return the chats that get cards: the admins' group, or else the admins' and staff's own."""
    groups = [group for group in await admin_groups(tx) if group.unreachable is None]
    readers = select(Person).where(_IS_STAFF if staff else _IS_ADMIN).order_by(Person.id)
    return groups or [await private_chat(tx, each) for each in list(await tx.scalars(readers))]


async def admin_chat_languages(tx: Tx) -> dict[ChatKey, str]:
    """Return the key and the language of each chat that gets alerts, without writing anything."""
    groups = {each.key: each.language for each in await admin_groups(tx) if not each.unreachable}
    return groups or {ChatKey(x.channel, x.external_id): x.language for x in await admins(tx)}


async def tell(tx: Tx, person_id: int, text: Text, *, data_subject: int) -> bool:
    """Send a message to a person's own chat. Return False if they are unknown or blocked."""
    person = await tx.get(Person, person_id) if 0 < person_id < 2**63 else None
    if person is None or person.role == Role.BLOCKED:
        return False
    outbox.send(tx, await private_chat(tx, person), text, tag=TOLD_TAG, data_subject=data_subject)
    return True


async def tell_admins(
    tx: Tx,
    text: Text,
    buttons: outbox.Keyboard = (),
    *,
    tag: str | None = None,
    file: outbox.OutgoingFile | None = None,
    chat: Chat | None = None,
    data_subject: int | None = None,
    staff: bool = True,
) -> None:
    """Send a message to every chat that gets cards, or only to `chat` if it is given.

    Pass `staff=False` if only an admin can act on the message.
    """
    chats = [chat] if chat else await admin_chats(tx, staff=staff)
    for each in chats:
        outbox.send(
            tx,
            each,
            text,
            buttons,
            tag=tag,
            file=file,
            data_subject=data_subject,
            admins_only=True,
            language=await outbox.card_language(tx, each),
        )
    if all(chat.unreachable for chat in chats):
        why = "; ".join(f"{chat.external_id}: {chat.unreachable}" for chat in chats)
        log.warning(
            "Something waits for an admin, and none can be reached (%s). It is kept for /pending.",
            why or "there is no admin: set SPORTELLO_ADMINS",
        )


def named(person: Person) -> str:
    """Return a person's label for admins. Anyone can take any name, so it includes the id."""
    handle = f"@{person.username}, " if person.username else ""
    channel = (
        ""
        if person.channel == TELEGRAM
        else f"{PUBLIC_CHANNELS.get(person.channel, person.channel)} "
    )
    number = f"{handle}{channel}id {person.external_id}"
    return f"{quoted(person.name, 64)} ({number})" if person.name else number


def marked(person: Person, label: str) -> str:
    """Return a short label with the person's channel before it, unless that is the admins'."""
    return " ".join(filter(None, [PUBLIC_CHANNELS.get(person.channel), label]))
