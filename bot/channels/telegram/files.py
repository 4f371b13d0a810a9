"""Gets the files that people send, from Telegram's cloud or from a self-hosted Bot API server.

A self-hosted server serves no files. With `--local`, it gives the file's path on its own disk.
"""

import asyncio
from pathlib import Path
from urllib.parse import quote

from telegram.error import BadRequest, InvalidToken, TelegramError

from bot.channels.telegram.client import Client
from bot.chat.transport.files import MAX_BYTES, TooLarge
from bot.retry import Backoff

ATTEMPTS = 3

_NOT_LOCAL = (
    "The Bot API server at SPORTELLO_API_URL does not serve files. Start it with --local, and let "
    "the bot read its working folder."
)
_NOT_READABLE = (
    "The bot cannot read {path}, where the Bot API server has put a file ({why}). Let the bot read "
    "that server's working folder, at the same path."
)


class FilesUnreachable(OSError):
    """No file can be fetched until the owner changes the set-up. The message says how."""


async def fetch(client: Client, ref: str) -> bytes:
    """Return a file's contents, or raise an OSError that gives the cause."""
    backoff = Backoff()
    while True:
        try:
            return await _fetch(client, ref)
        except TelegramError as error:
            wait = backoff.after(error)
            if isinstance(error, BadRequest) or backoff.failures == ATTEMPTS:
                raise OSError(f"Telegram did not give the file: {error}") from None
            await asyncio.sleep(wait)


async def _fetch(client: Client, ref: str) -> bytes:
    path, size = await client.locate(ref)
    if size > MAX_BYTES or not path:  # A self-hosted server has no limit of its own.
        raise TooLarge
    advice = _NOT_LOCAL
    if client.is_self_hosted and Path(path).is_absolute():
        try:
            return await asyncio.to_thread(_read, Path(client.unmasked(path)))
        except TooLarge:
            raise
        except OSError as error:
            advice = _NOT_READABLE.format(path=path, why=error.strerror)
    try:
        # A web server in front of a self-hosted server may serve the bot's folder.
        in_folder = path.rpartition(f"/{client.token}/")[2]
        return await client.request.retrieve(f"{client.base_file_url}/{quote(in_folder)}")
    except InvalidToken:  # The library raises this for status 404.
        if client.is_self_hosted:
            raise FilesUnreachable(advice) from None
        raise


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise TooLarge
    if not path.is_file():
        raise OSError(None, "Not a regular file")
    return path.read_bytes()
