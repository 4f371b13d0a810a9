"""Notices when a database that was unavailable works again."""

import asyncio
from functools import partial
from typing import NoReturn

from sqlalchemy import delete, insert

from bot.clock import now
from bot.outages import Dependency
from bot.store.database import LONGEST_RETRY_SECONDS, Database, Tx
from bot.store.tables import EndedOutage


async def serve(db: Database) -> NoReturn:
    await db.outages.probe(Dependency.DATABASE, partial(_check, db), LONGEST_RETRY_SECONDS)


async def _check(db: Database) -> None:
    """End the failure once a write succeeds, and all the work that was waiting has been retried.

    Other successes prove too little: a full disk still allows reads, and some small writes.
    """
    await db.write_with_retry(_write_something)
    failures = db.backoff.failures
    await asyncio.sleep(LONGEST_RETRY_SECONDS * 1.25)
    await db.write_with_retry(_write_something)
    if db.backoff.failures == failures:
        db.backoff.reset()
        db.outages.succeeded(Dependency.DATABASE)


async def _write_something(tx: Tx) -> None:
    await tx.execute(insert(EndedOutage).values(service="", ended_at=now()))
    await tx.execute(delete(EndedOutage).filter_by(service=""))
