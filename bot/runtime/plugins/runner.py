"""Every call of the owner's code goes through the runner."""

import inspect
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from bot.clock import now
from bot.runtime.plugins import calls, transactions
from bot.runtime.plugins.circuit_breaker import CircuitBreaker
from bot.runtime.plugins.code import PluginCode, PluginFault
from bot.runtime.plugins.interrupts import Interrupted, call_with_timeout
from bot.runtime.recovery.faults import PLUGIN, Faults
from bot.store.database import StoreUnavailable, Tx

T = TypeVar("T")
Expected = tuple[type[Exception], ...]


class _Outage(Exception):
    """The connection was lost during a plugin's call, which is no fault of the plugin."""


class PluginRunner:
    """The runner turns whatever goes wrong into a `PluginFault`, and tells the admins of it.

    Each method takes None in place of a `PluginCode` for built-in code, and calls that directly.
    """

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._breakers: dict[PluginCode, CircuitBreaker] = {}
        self.changed_at = now()
        """When the owner last changed the plugins. `review` finds this out."""

    async def call(
        self,
        code: PluginCode | None,
        work: Callable[[], Awaitable[T]],
        seconds: float,
        expected: Expected = (),
        *,
        proves_health: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """Return the result of `work`, or raise an `expected` exception or a `PluginFault`."""
        if code is None:
            return await work()
        breaker = self.breaker(code)
        breaker.require_callable()
        try:
            result = await calls.Call(breaker, seconds).run(_awaited(work))
        except expected:
            raise
        except Exception as error:
            breaker.failed(fault := code.fault_from(error))
            raise fault from None
        if proves_health(result):
            breaker.succeeded()
        return result

    async def call_in(
        self,
        tx: Tx,
        code: PluginCode | None,
        work: Callable[[Tx], Awaitable[T]],
        seconds: float,
        expected: Expected = (),
    ) -> T:
        """Call code inside the bot's transaction. If the code fails, its changes are undone."""
        if code is None:
            return await work(tx)

        async def committed(inner: Tx) -> T:
            try:
                result = await work(inner)
                await inner.commit()
            except StoreUnavailable as error:
                if connection.invalidated:
                    raise _Outage(error) from None
                raise
            return result

        connection, began = await tx.connection(), time.monotonic()
        try:
            async with transactions.savepoint(tx, seconds) as inner:
                return await self.call(
                    code, partial(committed, inner), seconds, (*expected, _Outage)
                )
        except _Outage as outage:
            raise outage.args[0] from None
        except PluginFault as fault:
            if time.monotonic() - began > seconds / 2:  # Every other writer may have waited.
                self.breaker(code).pause(fault)
            raise

    def breaker(self, code: PluginCode) -> CircuitBreaker:
        return self._breakers.setdefault(code, CircuitBreaker(code, self._faults))

    def review(self, folder: Path) -> None:
        """At start-up, end the faults from before the owner last changed the plugins."""
        with suppress(OSError):
            latest = max(each.stat().st_mtime for each in [folder, *folder.rglob("*.py")])
            self.changed_at = datetime.fromtimestamp(latest, UTC)
        self._faults.end_all(PLUGIN, before=self.changed_at)


def call_now(
    code: PluginCode | None,
    work: Callable[[], T],
    expected: Expected = (),
    seconds: float | None = None,
) -> T:
    """Call code where the bot cannot await. The caller must pass on the `PluginFault`."""
    if code is None or calls.current.get():
        return work()
    try:
        return call_with_timeout(seconds or calls.BLOCKING_SECONDS, work)
    except expected:
        raise
    except Interrupted as error:
        raise calls.blocking_fault(code, error) from error
    except BaseException as error:
        raise code.fault_from(error) from error


async def resolved(value: Any) -> Any:
    """Return a function's result, whether the function was plain or `async`."""
    return await value if inspect.isawaitable(value) else value


async def _awaited(work: Callable[[], Awaitable[T]]) -> T:
    return await work()
