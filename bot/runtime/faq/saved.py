"""Lays the entries that admins have saved in the chat over those of the owner's files."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import select

from bot.media.faq import Entry
from bot.runtime.faq.index import plain
from bot.store.database import Database, Tx
from bot.store.notifications import FAQ
from bot.store.tables import SavedEntry

SOURCE = "/faq"
"""A saved entry has this in place of a file's name."""


class SavedEntries:
    """This cache reads the table again only after a change, so a message costs no query."""

    def __init__(self, db: Database) -> None:
        self._db, self._changes = db, db.hub.subscribe(FAQ)
        self._rows: dict[str, Sequence[SavedEntry]] = {}
        self._reading = asyncio.Lock()

    async def of(self, folder: str) -> Sequence[SavedEntry]:
        async with self._reading:
            if self._changes.take():
                self._rows.clear()
            if folder not in self._rows:
                async with self._db.read() as tx:
                    self._rows[folder] = await rows_of(tx, folder)
            return self._rows[folder]


async def rows_of(tx: Tx, folder: str) -> Sequence[SavedEntry]:
    query = select(SavedEntry).filter_by(folder=folder, is_draft=False)
    return (await tx.scalars(query.order_by(SavedEntry.id))).all()


def entry_of(row: SavedEntry) -> Entry:
    return Entry(row.question, row.answer, row.topic, SOURCE)


def laid_over(files: Sequence[list[Entry]], rows: Sequence[SavedEntry]) -> list[list[Entry]]:
    """Return each file's entries that no row replaces, and then the saved entries.

    The later change counts. If the owner edits a replaced entry in its file, or adds a saved
    question to a file, customers get the file's answer.
    """
    if not rows:
        return list(files)
    replaced = {row.replaces for row in rows}
    kept = [[entry for entry in file if entry.key not in replaced] for file in files]
    unchanged = {entry.key for file in files for entry in file}
    asked = {(x.topic, plain(x.question)) for file in kept for x in file if x.question}
    saved = [
        entry_of(row)
        for row in rows
        if row.answer
        and (row.replaces in unchanged or (row.topic, plain(row.question)) not in asked)
    ]
    return [entries for entries in (*kept, saved) if entries]


async def publish(tx: Tx, draft: SavedEntry) -> None:
    """Make a draft a part of the FAQ, in place of the entry that it replaces."""
    for row in await rows_of(tx, draft.folder):
        if entry_of(row).key == draft.replaces:
            draft.replaces = row.replaces
            await tx.delete(row)
            break
    draft.is_draft = False


async def remove(tx: Tx, folder: str, entry: Entry) -> None:
    """Delete a saved entry, or hide one that is in a file."""
    hidden: str | None = entry.key
    for row in await rows_of(tx, folder):
        if entry_of(row) == entry:
            hidden = row.replaces
            await tx.delete(row)
    if hidden:
        tx.add(SavedEntry(folder=folder, replaces=hidden, is_draft=False))
