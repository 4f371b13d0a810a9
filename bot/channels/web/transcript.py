"""Finds visitors by their tokens, and reads and writes their transcripts."""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, func, select

from bot.channels.formatting.markdown import render
from bot.chat.transport.channel import OutgoingMessage
from bot.chat.transport.files import File
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Visitor, WebMessage

SHOWN = 200
"""A browser gets this many of the latest messages. /export has them all."""
MAX_FORMATTED = 20_000

_VISITOR = select(Visitor).filter_by(token_digest=bindparam("digest"))
_BY_KEY = select(WebMessage).filter_by(visitor_id=bindparam("visitor_id"), key=bindparam("key"))
_LATEST = (
    select(WebMessage.id, WebMessage.revision, Visitor.read_id)
    .join(Visitor)
    .where(Visitor.id == bindparam("visitor_id"))
    .order_by(WebMessage.id.desc())
    .limit(SHOWN)
)
_BY_IDS = (
    select(WebMessage)
    .where(WebMessage.id.in_(bindparam("ids", expanding=True)))
    .order_by(WebMessage.id)
)


async def add_visitor(tx: Tx, channel: str, visitor_id: str | None = None) -> str:
    """Add a visitor, and return their token."""
    while visitor_id is None or await tx.get(Visitor, visitor_id) is not None:
        visitor_id = secrets.token_hex(5)
    token = secrets.token_urlsafe(32)
    person = await people.find_person(tx, channel, visitor_id)
    tx.add(Visitor(id=visitor_id, person=person, token_digest=_digest(token)))
    return token


async def visitor_of(tx: Tx, channel: str, token: str) -> Visitor | None:
    visitor = await tx.scalar(_VISITOR, {"digest": _digest(token)})
    return visitor if visitor and visitor.person.channel == channel else None


async def find(tx: Tx, visitor_id: str, key: str) -> WebMessage | None:
    return await tx.scalar(_BY_KEY, {"visitor_id": visitor_id, "key": key})


async def own(tx: Tx, visitor: Visitor, message_id: int) -> WebMessage | None:
    return await tx.scalar(select(WebMessage).filter_by(id=message_id, visitor_id=visitor.id))


def add_own(tx: Tx, visitor: Visitor, key: str, text: str, file: File | None) -> None:
    content = {"mine": True, "text": text, "file": _described(file)}
    tx.add(WebMessage(visitor_id=visitor.id, key=key, content=content, file_ref=file and file.ref))


async def show(
    tx: Tx, message: OutgoingMessage, file: File | None, *, from_staff: bool
) -> WebMessage | None:
    """Add, change or delete a row to match a message from the outbox. Return it if it is new."""
    visitor_id, key = message.chat_key.external_id, remote_id(message)
    row = await find(tx, visitor_id, key) if message.remote_id else None
    if message.deleted:
        if row:
            await tx.delete(row)
        return None
    content = formatted(message.text, markdown=message.markdown) | {
        "buttons": [
            {"label": each.label, "data": each.data, "style": each.style}
            for line in message.buttons
            for each in line
        ],
        "status": message.transient,
        "from_staff": from_staff,
        "language": message.language,
    }
    if row:
        # The bot adds the chosen label to a question. Here it is already the visitor's message.
        asked, buttons = row.content["text"], row.content["buttons"]
        if any(message.text == f"{asked}\n\n› {each['label']}" for each in buttons):
            content["text"] = asked
        kept = row.content["file"] if message.file else None
        row.content, row.revision = content | {"file": kept}, row.revision + 1
        return None
    content["file"] = _described(file)
    row = WebMessage(visitor_id=visitor_id, key=key, content=content, file_ref=file and file.ref)
    tx.add(row)
    return row


def remote_id(message: OutgoingMessage) -> str:
    """A browser's own keys have no colon, so none can be taken for this one."""
    return message.remote_id or f"outbox:{message.id}:{message.revision}"


def formatted(text: str, *, markdown: bool) -> dict[str, Any]:
    """Return plain text with the spans to format, so that the browser never parses markup."""
    if not markdown or len(text) > MAX_FORMATTED:
        return {"text": text}
    result = render(text)
    return {"text": result.text, "spans": [(x.kind, x.start, x.end, x.url) for x in result.spans]}


async def changes(
    tx: Tx, visitor_id: str, known: Mapping[int, int]
) -> tuple[dict[str, Any], dict[int, int]]:
    """Return the frame for a browser that has these revisions, and the revisions it then has."""
    latest = (await tx.execute(_LATEST, {"visitor_id": visitor_id})).all()
    revisions = {row.id: row.revision for row in reversed(latest)}
    changed = [each for each, revision in revisions.items() if known.get(each) != revision]
    rows = (await tx.scalars(_BY_IDS, {"ids": changed})).all() if changed else ()
    for erased in set(changed) - {row.id for row in rows}:
        del revisions[erased]
    messages = [
        {"id": row.id, "key": row.key, "revision": row.revision, "at": row.created_at.isoformat()}
        | {name: value for name, value in row.content.items() if value}
        for row in rows
    ]
    read = latest[0].read_id if latest else 0
    return {"ids": list(revisions), "messages": messages, "read": read}, revisions


async def mark_read(tx: Tx, visitor_id: str, message_id: int) -> None:
    theirs = select(func.max(WebMessage.id)).filter_by(visitor_id=visitor_id)
    last = await tx.scalar(theirs.where(WebMessage.id <= message_id))
    visitor = await tx.get_one(Visitor, visitor_id)
    visitor.assign(read_id=max(visitor.read_id, last or 0))


def _described(file: File | None) -> dict[str, str] | None:
    return {"name": file.name, "type": file.media_type} if file else None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
