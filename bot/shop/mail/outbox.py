"""How a tool queues an email, and waits briefly for its outcome."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, update

from bot.api import Context, Text
from bot.clock import now
from bot.locales import localize
from bot.runtime.tools.context import ToolEnvironment
from bot.shop.mail.table import CODES, EMAILS, Email, Kind, State
from bot.store.database import Database, StoreUnavailable, Tx

WAIT_SECONDS = 8.0
LIFETIME = timedelta(days=3)


async def add(
    tx: Tx,
    ctx: Context,
    kind: Kind,
    to: str,
    subject: Text,
    body: Text,
    *,
    key: str | None = None,
    lifetime: timedelta = LIFETIME,
) -> None:
    """Queue an email in the user's language. For a code or an approved one, call `outcome` next."""
    key = key or ctx.key
    await tx.execute(delete(Email).filter_by(key=key))  # An interrupted call may have left one.
    tx.add(
        Email(
            key=key,
            kind=kind,
            person_id=ctx.user.id,
            recipient=to,
            subject=" ".join(localize(subject, ctx.user.language).split()),
            body=localize(body, ctx.user.language),
            awaited=kind in (Kind.CODE, Kind.APPROVED),
            expires_at=now() + lifetime,
        )
    )


async def outcome(ctx: Context, key: str) -> Email | None:
    """Wait for the sender's first attempt, and return the email, or None if it was erased.

    If the email still waits, the sender reports its outcome later. Otherwise the caller must.
    """

    async def take(tx: Tx) -> Email | None:
        if email := await tx.get(Email, key):
            email.awaited = False
            if email.is_finished:
                await tx.delete(email)
        return email

    db = ctx.service(ToolEnvironment).db
    with db.hub.subscribe(EMAILS) as changes, suppress(TimeoutError, StoreUnavailable):
        async with asyncio.timeout(WAIT_SECONDS):
            while await _is_untried(db, key):
                await changes.wait()
    return await db.write_with_retry(take)


async def after_restore(tx: Tx) -> None:
    """Keep only the receipts waiting, because any email may have been sent after the backup."""
    await tx.execute(delete(Email).where(Email.kind.in_(CODES)))
    approved = update(Email).filter_by(kind=Kind.APPROVED, state=State.WAITING)
    await tx.execute(approved.values(state=State.SENDING, due_at=now()))


async def _is_untried(db: Database, key: str) -> bool:
    async with db.read() as tx:
        email = await tx.get(Email, key)
    return email is not None and not email.is_finished and not email.failures
