"""Checks what the channels share: the HTTP server's address, and the file store."""

import errno
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError

from bot.chat.files import KEPT_AT_LEAST, MAX_BYTES, MB
from bot.cli import home
from bot.cli.doctor.findings import Finding
from bot.cli.settings import Settings
from bot.clock import now
from bot.errors import OperatorError
from bot.store.connect import connect
from bot.store.tables import StoredFile


async def server(settings: Settings) -> AsyncIterator[Finding]:
    if "webhook_listen" not in settings.model_fields_set:
        return
    address = settings.webhook_listen
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host.strip("[]"), int(port)))
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) != errno.EADDRINUSE:
            raise OperatorError(f"Cannot listen on {address} ({error}).") from None
        yield Finding(f"{address} is in use, as it should be only while the bot runs.")
    else:
        yield Finding(f"The bot can listen on {address}.")


async def file_store(settings: Settings) -> AsyncIterator[Finding]:
    recent = StoredFile.created_at >= now() - KEPT_AT_LEAST
    query = select(func.sum(StoredFile.size), func.sum(StoredFile.size).filter(recent))
    try:
        address = home.database_address(settings)
        if isinstance(address, Path) and not address.exists():
            return
        async with connect(address) as db, db.read() as tx:
            used, needed = (int(each or 0) for each in (await tx.execute(query)).one())
    except (OperatorError, DBAPIError, OSError):  # The database's check reports this.
        return
    if used:
        text = f"Customers' files take {used / MB:.0f} of {settings.files_mb:g} MB."
        quota = settings.files_mb * MB
        is_full = quota - needed < min(MAX_BYTES, quota / 10)
        yield Finding(text, "Raise SPORTELLO_FILES_MB." if is_full else None)
