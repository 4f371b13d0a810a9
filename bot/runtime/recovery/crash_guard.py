"""Finds the work that keeps killing the whole process, as a plugin's segfault does.

Risky work has a row in `risky_work` while it runs. A row that another process left behind shows a
crash, and makes the work a suspect. Suspects run one at a time, so that a second crash shows which
work is the cause, and which merely ran beside it.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial

from sqlalchemy import delete, select, update

from bot.clock import now
from bot.store.database import Database, StoreUnavailable, Tx
from bot.store.tables import RiskyWork

CRASHES_ALONE = 2
"""Work is blamed after this many crashes, if no other risky work was under way at the last one."""
CRASHES_WITH_OTHER_WORK = 5
"""On a busy bot a suspect may never be alone, so it is also blamed after this many crashes."""
HEAD_START_SECONDS = 1.5
"""Suspects wait this long after a crash is found, so that everyone else is served first."""
GAP_SECONDS = 0.5
"""This pause between two suspects lets the first one's run take its remaining steps."""
RELEASE_SECONDS = 5.0
"""A bot that is stopping waits at most this long for the database."""
KEPT = timedelta(days=30)


class KeepsCrashing(Exception):
    """The work must be set aside. If it is tried again, one more crash raises this again."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


class CrashGuard:
    def __init__(self, db: Database) -> None:
        self._db, self._process = db, secrets.token_hex(8)
        self._one_suspect = asyncio.Lock()

    @asynccontextmanager
    async def watching(self, key: str) -> AsyncIterator[None]:
        """Count a crash during the block against `key`, or raise `KeepsCrashing` before it.

        The caller sets the work aside, and calls `allow_retry` in the same transaction.
        """
        try:
            work = await self._db.write_with_retry(partial(self._begin, key=key))
            if work.blamed:
                raise KeepsCrashing(key)
            async with self._as_suspect(key) if work.crashes else nullcontext():
                try:
                    yield
                except Exception:
                    await self._finish(key)
                    raise
                await self._finish(key)
        except asyncio.CancelledError:  # A clean stop is not a crash.
            with suppress(StoreUnavailable, TimeoutError):
                async with asyncio.timeout(RELEASE_SECONDS), self._db.write() as tx:
                    await self._release(tx, key)
            raise

    async def _begin(self, tx: Tx, key: str) -> RiskyWork:
        if (work := await tx.get(RiskyWork, key)) is None:
            tx.add(work := RiskyWork(key=key, process=self._process, crashes=0, blamed=False))
        elif work.process not in (None, self._process):
            await _count_crash(tx, work.process)
        return work

    @asynccontextmanager
    async def _as_suspect(self, key: str) -> AsyncIterator[None]:
        await asyncio.sleep(HEAD_START_SECONDS)
        claim = update(RiskyWork).filter_by(key=key).values(process=self._process)
        async with self._one_suspect:
            await asyncio.sleep(GAP_SECONDS)
            await self._db.write_with_retry(lambda tx: tx.execute(claim))
            yield

    async def _finish(self, key: str) -> None:
        await self._db.write_with_retry(lambda tx: tx.execute(delete(RiskyWork).filter_by(key=key)))

    async def _release(self, tx: Tx, key: str) -> None:
        await tx.execute(delete(RiskyWork).filter_by(key=key, crashes=0, process=self._process))
        ours = update(RiskyWork).filter_by(key=key, process=self._process)
        await tx.execute(ours.values(process=None))


async def allow_retry(tx: Tx, key: str) -> int:
    """Let blamed work run once more, and return how often the process has crashed during it."""
    work = await tx.get_one(RiskyWork, key)
    work.blamed = False
    return work.crashes


async def _count_crash(tx: Tx, process: str) -> None:
    """Count a crash against all the work that this process had under way."""
    under_way = list(await tx.scalars(select(RiskyWork).filter_by(process=process)))
    limit = CRASHES_ALONE if len(under_way) == 1 else CRASHES_WITH_OTHER_WORK
    for work in under_way:
        work.process, work.crashes = None, work.crashes + 1
        work.blamed = work.crashes >= limit
    # Work that was set aside or stopped leaves its row behind.
    old = delete(RiskyWork).where(RiskyWork.created_at < now() - KEPT)
    await tx.execute(old.where(RiskyWork.key.not_in([work.key for work in under_way])))
