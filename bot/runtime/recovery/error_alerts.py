"""Tells the admins of an error that the bot's own code did not expect."""

import asyncio
import logging
import traceback
from datetime import timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import select

import bot
from bot.clock import now
from bot.errors import first_error
from bot.locales import t
from bot.retry import Backoff
from bot.store import people
from bot.store.database import Database, Service, StoreUnavailable, Tx, pause_after
from bot.store.tables import Outgoing

log = logging.getLogger(__name__)

QUIET = timedelta(hours=1)
"""The same error from the same line is reported at most once in this time."""
LONGEST_PAUSE_SECONDS = 60.0
_PACKAGE = Path(bot.__file__).parent


async def keep_running(db: Database, service: Service) -> None:
    """Start a background service again after an error, so that the error ends nothing else."""
    backoff = Backoff(LONGEST_PAUSE_SECONDS)
    while True:
        try:
            await service()
            return
        except Exception as error:
            if isinstance(cause := first_error(error), StoreUnavailable):
                await pause_after(cause)  # This is an outage, and no error of the bot's own.
                continue
            log.exception("A background service failed, and will be started again.")
            await report(db, error)
            await asyncio.sleep(backoff.after(error))


async def report(db: Database, error: Exception) -> None:
    """Name the error's type and line. Its message is left out, because it may quote someone."""
    try:
        await db.write_with_retry(partial(_tell_admins, error=first_error(error)))
    except Exception:
        log.exception("The admins cannot be told of an error.")


async def _tell_admins(tx: Tx, error: BaseException) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if Path(frame.filename).is_relative_to(_PACKAGE)][-1]
    kind, file = type(error).__name__, Path(last.filename).relative_to(_PACKAGE.parent)
    tag = f"error:{kind}:{file}:{last.lineno}"
    recent = select(Outgoing.id).where(Outgoing.tag == tag, Outgoing.created_at > now() - QUIET)
    if await tx.scalar(recent.limit(1)) is None:
        alert = t("alert.unexpected", error=kind, file=file, line=last.lineno)
        await people.tell_admins(tx, alert, tag=tag, staff=False)
