"""This module runs a parser in a child process, under limits on memory, time and output.

Even a small file can take hours or gigabytes to parse, or crash a native library. Each file
therefore gets a process of its own, which `isolated_parser.py` implements.
"""

import asyncio
import logging
import pickle
import signal
from asyncio.subprocess import DEVNULL, Process
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from bot import processes
from bot.media import Unreadable

log = logging.getLogger(__name__)
T = TypeVar("T")

QUICK_SLOTS = 2
QUICK_SECONDS = 3.0
"""A parser that runs for longer gives up its slot, and needs the single slot for slow files."""


@dataclass(frozen=True)
class Limits:
    megabytes: int = 500
    """The parser may allocate this much memory."""
    seconds: float = 60.0
    """The parser may run this long. The wait for a slot does not count."""
    result_megabytes: int = 20


class _Slots:
    def __init__(self) -> None:
        self.quick, self.slow = asyncio.Semaphore(QUICK_SLOTS), asyncio.Lock()
        self.of_sender: WeakValueDictionary[int | None, asyncio.Lock] = WeakValueDictionary()


@lru_cache(maxsize=1)
def _slots_of(loop: asyncio.AbstractEventLoop) -> _Slots:
    return _Slots()


async def parse(parser: Callable[[], T], limits: Limits, sender: int | None) -> T:
    """Return the result of `parser`, which is a `partial` of a module's function.

    An `Unreadable` or an `OperatorError` from the parser is raised here. Any other failure, and a
    passed limit, raises `Unreadable`.

    Each sender has one file parsed at a time. Slow files queue apart from new ones, so a quick
    file does not wait for a slow one to end.
    """
    slots = _slots_of(asyncio.get_running_loop())
    async with slots.of_sender.setdefault(sender, asyncio.Lock()):
        async with slots.quick:
            attempt = asyncio.create_task(_run(parser, limits))
            try:
                await asyncio.wait([attempt], timeout=QUICK_SECONDS)
            except asyncio.CancelledError:
                await _cancel(attempt)
                raise
            if slots.slow.locked():
                await _cancel(attempt)
        if attempt.done() and not attempt.cancelled():
            return attempt.result()
        async with slots.slow:
            return await (_run(parser, limits) if attempt.cancelled() else attempt)


async def _cancel(attempt: asyncio.Task[Any]) -> None:
    attempt.cancel()
    await asyncio.wait([attempt])


async def _run(parser: Callable[[], T], limits: Limits) -> T:
    arguments = str(limits.megabytes), str(limits.seconds)
    child = await processes.start_async("bot.media.isolated_parser", *arguments, stderr=DEVNULL)
    try:
        async with asyncio.timeout(limits.seconds):
            output = await _exchange(child, pickle.dumps(parser), limits)
            status = await child.wait()
    except TimeoutError:
        raise Unreadable("slow", limits.seconds) from None
    finally:
        await asyncio.gather(processes.kill(child), _discard_output(child))
    if status:
        raise _explained(status, limits)
    kind, value = pickle.loads(output)
    if kind == "refusal":
        raise value
    if kind == "error":
        log.warning("A file's parser raised %s.", value)
        raise Unreadable("damaged")
    return cast(T, value)


async def _exchange(child: Process, request: bytes, limits: Limits) -> bytearray:
    assert child.stdin and child.stdout
    with suppress(ConnectionError):  # The child has ended, and its exit status says why.
        child.stdin.write(request)
        await child.stdin.drain()
    child.stdin.close()
    output = bytearray()
    while chunk := await child.stdout.read(1 << 20):
        output += chunk
        if len(output) > limits.result_megabytes * 10**6:
            raise Unreadable("result", limits.result_megabytes)
    return output


async def _discard_output(child: Process) -> None:
    """Empty the child's pipe, because asyncio reports its exit only once the pipe has closed."""
    assert child.stdout
    await child.stdout.read()


def _explained(status: int, limits: Limits) -> Unreadable:
    match -status:
        case signal.SIGABRT:  # Native code aborts when it cannot allocate, and so does the child.
            return Unreadable("memory", limits.megabytes)
        case signal.SIGALRM:
            return Unreadable("slow", limits.seconds)
    log.warning("A file's parser ended with status %s.", status)
    return Unreadable("interrupted" if -status in (signal.SIGKILL, signal.SIGTERM) else "damaged")
