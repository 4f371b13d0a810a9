"""Tells `sportello health` and systemd's watchdog that the bot is alive.

A serving bot holds a shared lock on one file, which the system releases however the process ends.
Its event loop also touches that file, so an old time means that the bot is frozen.
"""

import asyncio
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.errors import OperatorError

FILE = ".heartbeat"
BEAT_SECONDS = 5.0
FROZEN_SECONDS = 30.0
READY_SECONDS = 20.0
"""A bot that still waits after this long tells systemd it is ready, so that a boot can finish."""


def problem(home: Path) -> str | None:
    """Return why no bot is serving on this data folder, or None if one is."""
    if not home.is_dir():
        return f"There is no folder {home}. Is SPORTELLO_HOME right?"
    if not is_running(home):
        return f"No bot is serving on {home}. It is stopped, or has not finished starting."
    if (silence := abs(time.time() - (home / FILE).stat().st_mtime)) > FROZEN_SECONDS:
        return f"The bot on {home} is frozen. It was last active {silence:.0f} seconds ago."
    return None


def is_running(home: Path) -> bool:
    """Return whether a bot has started on this data folder and not stopped. It may be frozen."""
    try:
        with (home / FILE).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise OperatorError(f"Cannot read {home / FILE}: {error.strerror}.") from None
    return False


@contextmanager
def serving(home: Path) -> Iterator[None]:
    with (home / FILE).open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        _tell_systemd("READY=1")
        yield


@contextmanager
def heartbeat(home: Path) -> Iterator[None]:
    """Show that the event loop is running, also while the bot waits for Telegram at start-up."""
    loop = asyncio.get_running_loop()
    next_beat: asyncio.Handle

    def beat() -> None:
        nonlocal next_beat
        next_beat = loop.call_later(BEAT_SECONDS, beat)
        _tell_systemd("WATCHDOG=1")
        with suppress(OSError):  # The health check then fails, as it should on a read-only disk.
            (home / FILE).touch()

    next_beat = loop.call_soon(beat)
    ready_anyway = loop.call_later(READY_SECONDS, _tell_systemd, "READY=1")
    try:
        yield
    finally:
        next_beat.cancel()
        ready_anyway.cancel()


def _tell_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.setblocking(False)
            # A leading @ stands for Linux's abstract namespace.
            sender.sendto(state.encode(), f"\0{address[1:]}" if address[0] == "@" else address)
