"""A chat's files in the model's cache, which can be found and removed without a worker."""

import hashlib
import logging
from pathlib import Path

log = logging.getLogger(__name__)

FORGOTTEN_ERROR = "The chat was forgotten before the model had answered."


def chat_digest(chat: str) -> str:
    """What the names of a chat's files start with."""
    return hashlib.sha256(chat.encode()).hexdigest()[:32]


def delete_chat_files(cache: Path, chat: str) -> None:
    """By name, which also finds torn files and those of other models and processes."""
    # Claims first: a worker that finds its claim gone removes the file that it was writing.
    for ending in (".claim", ""):
        for file in cache.glob(f"{chat_digest(chat)}-*{ending}"):
            try:
                file.unlink(missing_ok=True)
            except OSError as error:
                log.error("A forgotten chat's state is still on disk: %s", error)
