"""Carries files from one channel to another, through a store in the database.

A file's `ref` is `CHANNEL:ID`, or else an id of the admins' channel, which keeps its own files.
"""

import asyncio
import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import filetype
from sqlalchemy import ColumnElement, delete, func, select

from bot.chat.alerts import undelivered
from bot.chat.events import Event, MessageReceived
from bot.chat.transport.channel import Channel, OutgoingMessage
from bot.clock import now
from bot.locales import Text, clipped, t
from bot.store import people
from bot.store.chat_key import ChatKey
from bot.store.database import Database, Tx
from bot.store.outbox import OutgoingFile
from bot.store.tables import Handoff, Outgoing, Person, Role, StoredFile

log = logging.getLogger(__name__)

MB = 2**20
MAX_BYTES = 20 * MB
PERSON_QUOTA = 30 * MB
"""One customer's files still fit in their /export, in base64."""
DEFAULT_QUOTA_MB = 500
KEPT_AT_LEAST = timedelta(days=30)
"""Only a file that is older than this is deleted to make room."""
MAX_NAME = 100
MAX_DOWNLOADS = 4
"""Only this many files are collected at once, because each is held in memory."""


@dataclass(frozen=True)
class File:
    ref: str
    name: str
    data: bytes

    @classmethod
    def named(cls, ref: str, name: str, data: bytes) -> "File":
        """Return a file whose name is one printable line with no folder, and keeps its suffix."""
        printable = "".join(each for each in name.replace("\\", "/") if each.isprintable())
        path = Path(printable.rpartition("/")[2].strip(" .") or "file")
        guessed = filetype.guess_extension(data or b"\0")
        suffix = path.suffix[:10] or (f".{guessed}" if guessed else "")
        return cls(ref, clipped(path.stem, MAX_NAME) + suffix, data)

    @property
    def media_type(self) -> str:
        """The type that the bytes show. It is never one that a browser would run, such as HTML."""
        return filetype.guess_mime(self.data or b"\0") or "application/octet-stream"


class TooLarge(OSError):
    def __init__(self) -> None:
        super().__init__(f"The file is over {MAX_BYTES // MB} MB.")


def is_foreign(file: OutgoingFile) -> bool:
    """Return whether a file came from a channel other than the admins'."""
    return ":" in (file.ref or "")


class FileStore:
    def __init__(self, db: Database, channels: Mapping[str, Channel], quota_mb: float) -> None:
        self._db, self._channels, self._quota = db, channels, quota_mb * MB
        self._collecting = asyncio.Semaphore(MAX_DOWNLOADS)

    async def add(self, tx: Tx, person_id: int, file: File) -> Text | None:
        """Store a customer's file. If there is no room, return the text that tells them so."""
        size = len(file.data)
        theirs = (StoredFile.person_id == person_id) & StoredFile.incoming
        if not await _make_room(tx, PERSON_QUOTA - size, theirs):
            return t("files.too_many_to_keep", limit=PERSON_QUOTA // MB)
        if not await _make_room(tx, self._quota - size):
            await undelivered.alert(tx, t("files.store_full", limit=f"{self._quota / MB:g}"))
            return t("files.no_room")
        tx.add(_row(file, person_id, incoming=True))
        return None

    async def collect(self, event: Event) -> Text | None:
        """Fetch and store a customer's file before the bot says that it has it.

        If the channel does not give the file, return the text that tells the customer so.
        """
        sent = event.attachment if isinstance(event, MessageReceived) else None
        if not (sent and sent.outgoing and is_foreign(sent.outgoing)):
            return None
        sender = event.chat_key.channel, event.author.id
        async with self._db.read() as tx:
            known = await people.get_person(tx, *sender)
            if (known and known.role == Role.BLOCKED) or await _is_stored(tx, sent.ref):
                return None
            handoff = known and await tx.scalar(select(Handoff.id).filter_by(person_id=known.id))
        if not (sent.is_kept or handoff):  # Only a hand-off passes a voice note on.
            return None

        async def store(tx: Tx) -> None:
            if not await _is_stored(tx, sent.ref):  # Without room, it is fetched again when needed.
                await self.add(tx, (await people.find_person(tx, *sender)).id, file)

        async with self._collecting:
            try:
                file = File.named(sent.ref, sent.name, await self._download(sent.ref))
            except TooLarge:
                return t("files.too_large_to_keep", limit=MAX_BYTES // MB)
            except OSError as error:
                log.warning("%s", error)
                return t("files.not_fetched")
            await self._db.write_with_retry(store)
        return None

    async def get(self, owner: ChatKey, ref: str) -> File | None:
        """Return a stored file, if this customer sent it or was sent it."""
        theirs = select(Person.id).filter_by(channel=owner.channel, external_id=owner.external_id)
        return await self._find(StoredFile.ref == ref, StoredFile.person_id.in_(theirs))

    async def fetch(self, ref: str) -> bytes:
        """Return the contents of an attachment from any channel, or raise OSError."""
        stored = await self._find(StoredFile.ref == ref) if ":" in ref else None
        return stored.data if stored else await self._download(ref)

    async def of(self, message: OutgoingMessage, *, keep: bool = False) -> File:
        """Return a message's file, or raise OSError. With `keep`, its reader can `get` it later."""
        outgoing = message.file
        assert outgoing
        name = outgoing.name or Path(outgoing.path or "").name
        if outgoing.ref is None:
            data = await asyncio.to_thread(_contents, outgoing)
            file = File.named(f"bot:{hashlib.blake2s(data).hexdigest()}", name, data)
        elif stored := await self._find(StoredFile.ref == outgoing.ref):
            file = stored
        else:
            file = File.named(outgoing.ref, name, await self._download(outgoing.ref))
            if is_foreign(outgoing):
                await self._db.write_with_retry(partial(self._copy, message=message, file=file))
        if keep:
            await self._db.write_with_retry(partial(_store_outgoing, message=message, file=file))
        return file

    async def _find(self, *conditions: ColumnElement[bool]) -> File | None:
        async with self._db.read() as tx:
            row = await tx.scalar(select(StoredFile).where(*conditions).limit(1))
            return File(row.ref, row.name, row.data) if row else None

    async def _download(self, ref: str) -> bytes:
        origin, colon, _ = ref.partition(":")
        for channel in self._channels.values():
            if channel.name == origin if colon else not channel.capabilities.public:
                return await channel.fetch(ref)
        raise OSError("The file is no longer stored.")

    async def _copy(self, tx: Tx, message: OutgoingMessage, file: File) -> None:
        """Keep a customer's file if there is room, because their channel soon forgets it."""
        row = await tx.get(Outgoing, message.id)  # It may have been erased during the download.
        if row and row.file and row.person_id and not await _is_stored(tx, file.ref):
            await self.add(tx, row.person_id, file)


async def _is_stored(tx: Tx, ref: str) -> bool:
    return await tx.scalar(select(StoredFile.id).filter_by(ref=ref).limit(1)) is not None


async def _make_room(tx: Tx, limit: float, *among: ColumnElement[bool]) -> bool:
    """Delete the oldest of these files until the rest fit `limit`. Return False if they cannot."""
    excess = int(await tx.scalar(select(func.sum(StoredFile.size)).where(*among)) or 0) - limit
    old = select(StoredFile.id, StoredFile.size).where(
        *among, StoredFile.created_at < now() - KEPT_AT_LEAST
    )
    doomed = []
    for file_id, size in await tx.execute(old.order_by(StoredFile.id)) if excess > 0 else ():
        doomed.append(file_id)
        if (excess := excess - size) <= 0:
            await tx.execute(delete(StoredFile).where(StoredFile.id.in_(doomed)))
            break
    return excess <= 0


async def _store_outgoing(tx: Tx, message: OutgoingMessage, file: File) -> None:
    """Store what the shop sends whatever the quota, so that uploads cannot block an answer."""
    if await tx.get(Outgoing, message.id) is None:
        return
    chat = message.chat_key
    person = await people.find_person(tx, chat.channel, chat.external_id)
    replaced = StoredFile.ref == file.ref
    if message.file and message.file.content:  # A new export takes the place of the last one.
        replaced |= (StoredFile.name == file.name) & ~StoredFile.incoming
    await tx.execute(delete(StoredFile).where(replaced, StoredFile.person_id == person.id))
    tx.add(_row(file, person.id, incoming=False))


def _row(file: File, person_id: int, *, incoming: bool) -> StoredFile:
    return StoredFile(
        ref=file.ref,
        person_id=person_id,
        incoming=incoming,
        name=file.name,
        size=len(file.data),
        data=file.data,
    )


def _contents(file: OutgoingFile) -> bytes:
    data = file.data
    return Path(file.path or "").read_bytes() if data is None else data
