"""Supervises one call of the owner's code, and the tasks and threads that the call starts."""

import asyncio
import ctypes
import time
import types
from collections.abc import Callable, Collection, Coroutine, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

from bot.runtime.plugins.circuit_breaker import CircuitBreaker
from bot.runtime.plugins.code import LimitExceeded, PluginCode, Position, stack_of
from bot.runtime.plugins.interrupts import Interrupted, InterruptibleThread, call_with_timeout

T = TypeVar("T")

BLOCKING_SECONDS = 5.0
"""Code on the event loop may run this long without an `await`. The whole bot waits meanwhile."""
GRACE_SECONDS = 2.0
"""A cancelled call has this long to end. After that its tasks are never resumed."""
TICK_SECONDS = 0.25

current: ContextVar["Call | None"] = ContextVar("plugin_call", default=None)
"""This is set in the owner's code, and in each task and thread that the code starts."""


class Call:
    """A call is one use of a tool, a hook, a workflow or an `available` function."""

    def __init__(self, breaker: CircuitBreaker, seconds: float) -> None:
        self.breaker, self.code, self.seconds = breaker, breaker.code, seconds
        self.loop = asyncio.get_running_loop()
        self.exceeded: LimitExceeded | None = None
        """Why the call was stopped, if it passed a limit."""
        self._threads: list[InterruptibleThread] = []
        self._coroutines: dict[asyncio.Task[Any], Coroutine[Any, Any, Any]] = {}
        self._dropped: set[asyncio.Task[Any]] = set()
        self._busy_seconds = 0.0
        self._returned = False
        """Once this is set, any task that is left runs in the background."""

    async def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Return the coroutine's result, or raise what it raised. Raises `LimitExceeded`."""
        _install_factories(self.loop)
        context = copy_context()
        context.run(current.set, self)
        task = self._main = self.start_task(coroutine, context=context)
        try:
            if not await self.wait([task], self.seconds):
                self.stop(f"timed out after {self.seconds:g} s", blocked_others=False)
        except asyncio.CancelledError:
            self._cancel()
            raise
        finally:
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            if not task.done():
                await self.wait([task], 2 * GRACE_SECONDS, count_own_time=False)
        if self.exceeded:
            raise self.exceeded
        self._returned = True
        try:
            return task.result()
        except asyncio.CancelledError as error:  # The bot did not ask for this cancellation.
            raise self.code.fault_from(error) from None

    async def wait(
        self, ends: Collection[asyncio.Future[Any]], seconds: float, *, count_own_time: bool = True
    ) -> bool:
        """Wait for the first of these futures, and return whether one has ended in time.

        The time is counted in ticks, so a call is not blamed while other code blocks the loop.
        """
        busy_before, waited = self._busy_seconds, 0.0
        while waited < seconds and not any(end.done() for end in ends):
            tick = min(TICK_SECONDS, seconds - waited)
            await asyncio.wait(ends, timeout=tick, return_when=asyncio.FIRST_COMPLETED)
            waited = max(waited + tick, self._busy_seconds - busy_before if count_own_time else 0)
        return any(end.done() for end in ends)

    def stop(self, why: str, *, blocked_others: bool) -> None:
        """Stop a call that has passed a limit, and note the line that it had reached."""
        stack = [each for coroutine in self._coroutines.values() for each in _stack(coroutine)]
        stack += [each for thread in self._threads for each in thread.stack()]
        self.fail(LimitExceeded(self.code.describe(why, stack), blocked_others=blocked_others))

    def fail(self, fault: LimitExceeded) -> None:
        if self.exceeded is None:
            self.exceeded = fault
            self.breaker.failed(fault)  # Other calls must know of it before this one has ended.
        self._cancel()

    def start_task(self, coroutine: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:
        def forget(task: asyncio.Task[T]) -> None:
            del self._coroutines[task]
            if task in self._dropped:
                # Freeing a coroutine resumes it, and this one might then loop for ever. So it is
                # never freed.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(coroutine))
            else:
                coroutine.close()  # The task may have been cancelled before it began.
            if _has_unseen_error(task):
                self.loop.call_later(GRACE_SECONDS, report, task)

        def report(task: asyncio.Task[T]) -> None:
            if self._returned and _has_unseen_error(task) and (error := task.exception()):
                self.breaker.failed(self.code.fault_from(error))

        task = asyncio.Task(self._contained(coroutine), loop=self.loop, **options)
        self._coroutines[task] = coroutine
        task.add_done_callback(forget)
        return task

    def start_thread(self, work: Callable[[], T]) -> Future[T]:
        thread = InterruptibleThread(work)
        thread.start()
        self._threads = [*(each for each in self._threads if each.working), thread]
        self.breaker.threads.add(thread)
        return thread.result

    def _cancel(self) -> None:
        """Cancel the call's main task. Other tasks go on, because later calls may share them."""
        if self._main.cancel():
            self.loop.call_later(GRACE_SECONDS, self._drop_if_running)
        for thread in self._threads:
            if not thread.interrupted:
                thread.interrupt()

    async def _contained(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Convert the exceptions that would end the event loop, such as `SystemExit`."""
        try:
            return await self._await_with_limits(coroutine)
        except (Exception, asyncio.CancelledError):
            raise
        except Interrupted as error:
            self.fail(fault := blocking_fault(self.code, error))
            raise fault from None
        except BaseException as error:
            raise self.code.fault_from(error) from None

    @types.coroutine
    def _await_with_limits(self, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, None, T]:
        """Do what `await coroutine` does, with a time limit on each step."""
        task = asyncio.current_task()
        assert task
        resume = partial(coroutine.send, None)
        while True:
            began = time.monotonic()
            try:
                awaited = call_with_timeout(self._blocking_seconds, resume)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                self._busy_seconds += time.monotonic() - began
            try:
                yield awaited
                resume = partial(coroutine.send, None)
            except BaseException as error:
                if task in self._dropped:
                    raise
                resume = partial(coroutine.throw, error)

    def _drop_if_running(self) -> None:
        if not self._main.done():
            self._dropped.update(task for task in self._coroutines if task.cancel())

    @property
    def _blocking_seconds(self) -> float:
        # Calls that began before a pause would each hold up the bot for as long again.
        return min(1 if self.breaker.paused_by else max(self.seconds, 1), BLOCKING_SECONDS)


def blocking_fault(code: PluginCode, error: Interrupted) -> LimitExceeded:
    why = "blocked the whole bot, and was stopped. Do slow work in a plain tool, or await it"
    return LimitExceeded(code.describe(why, stack_of(error)), blocked_others=True)


def _has_unseen_error(task: Any) -> bool:
    """Return whether the task has failed, and no code has asked for its exception yet."""
    return bool(task._log_traceback)


def _stack(coroutine: Any) -> Iterator[Position]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await


def _install_factories(loop: asyncio.AbstractEventLoop) -> None:
    """Have the loop add each task and thread that the owner's code starts to the current call."""
    if loop.get_task_factory() is not _new_task:
        loop.set_task_factory(_new_task)
        loop.set_default_executor(_Executor())


def _new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    call = current.get()
    if call and not _belongs_to_store(coroutine):
        return call.start_task(coroutine, **options)
    return asyncio.Task(coroutine, loop=loop, **options)


def _belongs_to_store(coroutine: Any) -> bool:
    """Return whether the database's own code starts this task, which must outlive a call."""
    frame = getattr(coroutine, "cr_frame", None)
    module = frame.f_globals.get("__name__", "") if frame else ""
    return module.startswith(("bot.store.", "sqlalchemy.", "asyncpg."))


class _Executor(ThreadPoolExecutor):
    """The bot's own work shares a few threads. The owner's work gets threads of its own."""

    def submit(self, work: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        if call := current.get():
            return call.start_thread(partial(work, *arguments, **named))
        return super().submit(work, *arguments, **named)
