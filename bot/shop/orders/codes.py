"""The six-digit codes with which a customer shows that they can read an email address."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import select

from bot.api import Context
from bot.clock import now
from bot.shop.mail import outbox
from bot.shop.mail.table import Kind
from bot.shop.tables import VerificationAttempt
from bot.shop.texts import t
from bot.store.database import Tx

MINUTES = 15
LIFETIME = timedelta(minutes=MINUTES)


def digest(email: str) -> str:
    """Return what an attempt stores in place of an address, because it outlives /forget."""
    return "@" + hashlib.sha256(email.strip().lower().encode()).hexdigest()[:16]


async def send(
    tx: Tx, ctx: Context, attempt: VerificationAttempt, email: str, order: str | None = None
) -> None:
    """Email a code, unless this call is a repeat after a restart and has done so already."""
    if attempt.code is None:
        code, kind = f"{secrets.randbelow(10**6):06}", Kind.CODE if order else Kind.ADDRESS_CODE
        attempt.code = f"{code} {digest(email)}"
        body = t(f"mail.{kind}", code=code, order=order, minutes=MINUTES)
        await outbox.add(tx, ctx, kind, email, t("mail.code_subject"), body, lifetime=LIFETIME)


async def use(tx: Tx, ctx: Context, target: str, code: str, email: str) -> bool:
    """Return whether the user was just sent this code at this address. A code works only once.

    The address counts too, because an order may have been given somebody else's since.
    """
    theirs = select(VerificationAttempt).filter_by(person_id=ctx.user.id, order_id=target.lower())
    for attempt in await tx.scalars(theirs.where(VerificationAttempt.at > now() - LIFETIME)):
        sent, _, address = (attempt.code or "").partition(" ")
        if sent and sent == code and address in (digest(email), ""):
            await tx.delete(attempt)
            return True
    return False
