"""These functions find and delete a chat's KV cache files, and need no running worker."""

import hashlib
import logging
from pathlib import Path

log = logging.getLogger(__name__)

FORGOTTEN_ERROR = "The chat was forgotten before the model had answered."


def chat_digest(chat: str) -> str:
    """Return the prefix that the names of the chat's cache files start with."""
    return hashlib.sha256(chat.encode()).hexdigest()[:32]


def delete_chat_files(cache: Path, chat: str) -> None:
    """Delete all of the chat's cache files.

    Files are matched by name, which also finds half-written files and those of other models and
    processes.
    """
    # Claim files are deleted first, because a worker that finds its claim file missing deletes the
    # snapshot that it was writing.
    for ending in (".claim", ""):
        for file in cache.glob(f"{chat_digest(chat)}-*{ending}"):
            try:
                file.unlink(missing_ok=True)
            except OSError as error:
                log.error("A forgotten chat's KV cache is still on disk: %s", error)
