"""Stops code that does not await, and so cannot be cancelled, by raising an exception in it."""

import asyncio
import ctypes
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar

from bot.runtime.plugins.code import Position

T = TypeVar("T")

REPEAT_SECONDS = 0.5
"""Code that goes on after an interruption is interrupted again this often."""


class Interrupted(BaseException):
    """This is raised in code that has run out of time. No `except Exception` can swallow it."""


def call_with_timeout(seconds: float, work: Callable[[], T]) -> T:
    """Call `work`, and raise `Interrupted` in it if it has not returned after this long.

    A signal ends a sleep, a wait for a socket or a lock, and a Python loop. It does not end a
    computation inside a C library. Only the main thread gets signals, so others have no limit.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    working, interruptions = True, 0

    def interrupt(_signal: int, frame: FrameType | None) -> None:
        nonlocal interruptions
        if working and frame and frame.f_code is not call_with_timeout.__code__:
            interruptions += 1
            if interruptions > 2:
                _raise_in_handler(frame)
            raise Interrupted

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, REPEAT_SECONDS)
    try:
        return work()
    finally:
        working = False
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def _raise_in_handler(frame: FrameType) -> None:
    """Interrupt the next line too. That line is in the `except:` that swallows interruptions."""

    def trace(_frame: FrameType, event: str, _argument: object) -> Any:
        if event == "line":
            raise Interrupted  # Python turns tracing off when a trace function raises.
        return trace

    for each, _ in traceback.walk_stack(frame):
        if each.f_code is call_with_timeout.__code__:
            break
        each.f_trace = trace
    sys.settrace(lambda *_: None)


class InterruptibleThread(threading.Thread):
    """This thread does one piece of work. The process can exit while it still runs."""

    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__(daemon=True)
        self._work, self.working, self.interrupted = work, True, False
        self.result: Future[Any] = Future()
        self.result.set_running_or_notify_cancel()

    def run(self) -> None:
        with suppress(Interrupted):
            try:
                try:
                    value = self._work()
                finally:
                    self.working = False
            except StopIteration as error:  # An asyncio future cannot hold this exception.
                self.result.set_exception(RuntimeError(error).with_traceback(error.__traceback__))
            except BaseException as error:
                self.result.set_exception(error)
            else:
                self.result.set_result(value)

    def stack(self) -> list[Position]:
        frame = sys._current_frames().get(self.ident or 0) if self.working else None
        return list(traceback.walk_stack(frame))[::-1] if frame else []

    def interrupt(self) -> None:
        """Raise `Interrupted` in the thread when it next runs Python code, until the work ends."""
        if self.working and self.ident:
            self.interrupted = True
            raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in_thread(ctypes.c_ulong(self.ident), ctypes.py_object(Interrupted))
            asyncio.get_running_loop().call_later(REPEAT_SECONDS, self.interrupt)
