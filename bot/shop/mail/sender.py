"""Sends the waiting emails in the background, and retries them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial

from sqlalchemy import Select, func, select, update

from bot.clock import now
from bot.outages import Dependency
from bot.retry import LONGEST_SECONDS, delay
from bot.shop.mail import outcomes
from bot.shop.mail.smtp import Mailer, MailError, MailFault
from bot.shop.mail.table import CODES, EMAILS, Email, Kind, State
from bot.store.database import Database, Tx
from bot.store.notifications import notify
from bot.store.shards import SHARDS

log = logging.getLogger(__name__)

Change = Callable[[Tx, Email], Awaitable[None]]

CONNECTIONS = 4
"""One of these is kept for codes, because a customer is waiting for each."""
LONGEST_WAIT_SECONDS = 60.0
LONGEST_RETRY_SECONDS = 600.0
"""An email other than a code waits up to this long. `_probe` notices a recovery sooner."""
TOOL_REPORT_TIMEOUT = timedelta(minutes=1)
"""If a waiting tool has not reported an outcome within this time, it was interrupted."""


class EmailSender:
    """Each process sends the emails of the people whose id falls in one of its shards."""

    def __init__(self, db: Database, mailer: Mailer | None) -> None:
        """Without a `mailer`, emails from before the settings changed wait until they expire."""
        self._db, self._mailer = db, mailer
        self._active: set[str] = set()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._db.outages.probe(Dependency.EMAIL, self._probe))
            await self._db.run_on(EMAILS, partial(self._start_due, tasks))

    async def _start_due(self, tasks: asyncio.TaskGroup) -> float | None:
        """Start a task for each email that is due. Return the seconds until the next check."""
        ours = self._ours().where(Email.key.not_in(list(self._active)))
        moment = now()
        due = ours.where(Email.due_at <= moment).order_by(Email.kind.not_in(CODES), Email.due_at)
        later = ours.where(Email.due_at > moment).with_only_columns(func.min(Email.due_at))
        async with self._db.read() as tx:
            emails, next_at = list(await tx.scalars(due.limit(CONNECTIONS))), await tx.scalar(later)
        for email in emails:
            if len(self._active) < CONNECTIONS - (email.kind not in CODES):
                self._active.add(email.key)
                tasks.create_task(self._advance(email))
        return min((next_at - now()).total_seconds(), LONGEST_WAIT_SECONDS) if next_at else None

    async def _advance(self, email: Email) -> None:
        change: Change
        if email.is_finished:
            change = partial(_finish, state=email.state)
        elif email.state == State.SENDING:  # The process stopped during the attempt.
            change = partial(_finish, state=State.UNKNOWN)
        elif email.expires_at <= now():
            change = partial(_finish, state=State.EXPIRED)
        elif self._mailer is None:
            change = partial(_retry_later, cause="Email is not set up.")
        else:
            change = await self._attempt(self._mailer, email)

        async def record(tx: Tx) -> None:
            if current := await tx.get(Email, email.key):  # It may have been erased meanwhile.
                await change(tx, current)

        await self._db.write_with_retry(record)
        self._active.discard(email.key)
        self._db.hub.publish(EMAILS)

    async def _attempt(self, mailer: Mailer, email: Email) -> Change:
        """Try to send an email, and return the change that records the result."""
        outages = self._db.outages
        try:
            async with mailer.envelope(email.recipient) as send:
                if await self._db.write_with_retry(partial(_may_send, key=email.key)):
                    await send(email.message_id, email.subject, email.body)
                else:
                    return partial(_finish, state=State.EXPIRED)
        except MailError as error:
            if error.fault in (MailFault.REFUSED, MailFault.DEFERRED):
                log.warning("An email was not sent. %s", error)
                outages.succeeded(Dependency.EMAIL)
            else:
                outages.failed(Dependency.EMAIL, str(error), lasting=error.fault == MailFault.LOGIN)
            if error.fault == MailFault.REFUSED:
                return partial(_finish, state=State.REFUSED, cause=str(error))
            if error.fault == MailFault.UNCONFIRMED and email.kind == Kind.APPROVED:
                return partial(_finish, state=State.UNKNOWN, cause=str(error))
            return partial(_retry_later, cause=str(error))
        if Dependency.EMAIL in outages.failing:
            outages.succeeded(Dependency.EMAIL)
            return _finish_and_retry_the_rest
        return partial(_finish, state=State.SENT)

    async def _probe(self) -> None:
        """Retry one waiting email. If there is none, try the server without sending anything."""
        if self._mailer is None or self._active:
            return
        if await self._db.write_with_retry(self._make_one_due):
            return
        try:
            await self._mailer.check()
        except MailError as error:
            self._db.outages.failed(Dependency.EMAIL, str(error))
        else:
            self._db.outages.succeeded(Dependency.EMAIL)

    async def _make_one_due(self, tx: Tx) -> bool:
        waiting = self._ours().filter_by(state=State.WAITING).order_by(Email.failures)
        if email := await tx.scalar(waiting.limit(1)):
            email.due_at = now()
        return email is not None

    def _ours(self) -> Select[Email]:
        return select(Email).where((Email.person_id % SHARDS).in_(self._db.assignment.shards))


async def _may_send(tx: Tx, key: str) -> bool:
    """Check, at the last moment, that the email has been neither erased nor outdated."""
    email = await tx.get(Email, key)
    if email is None or email.expires_at <= now():
        return False
    if email.kind == Kind.APPROVED:
        email.state = State.SENDING
    return True


async def _retry_later(tx: Tx, email: Email, cause: str) -> None:
    longest = LONGEST_SECONDS if email.kind in CODES else LONGEST_RETRY_SECONDS
    email.state, email.cause, email.failures = State.WAITING, cause, email.failures + 1
    wait = timedelta(seconds=delay(email.failures, longest))
    email.due_at = min(now() + wait, email.expires_at)


async def _finish_and_retry_the_rest(tx: Tx, email: Email) -> None:
    await _finish(tx, email, State.SENT)
    await tx.execute(update(Email).filter_by(state=State.WAITING).values(due_at=now()))
    notify(tx, EMAILS)


async def _finish(tx: Tx, email: Email, state: str, cause: str = "") -> None:
    if not email.is_finished:
        email.state, email.cause = state, cause or email.cause
        await outcomes.record(tx, email)
        if email.awaited:
            email.due_at = now() + TOOL_REPORT_TIMEOUT
            return
    await outcomes.report(tx, email)
    await tx.delete(email)
