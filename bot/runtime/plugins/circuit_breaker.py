"""Reports the faults of one piece of plugin code, and stops calling it while it does harm."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from bot.clock import now
from bot.runtime.plugins.code import LimitExceeded, PluginCode, PluginFault
from bot.runtime.plugins.interrupts import InterruptibleThread
from bot.runtime.recovery.faults import PLUGIN, Faults

MAX_STUCK_THREADS = 20
"""Code with this many threads that could not be stopped is not called until one has ended."""
PAUSE = timedelta(minutes=1)
"""Code that has blocked the whole bot is not called for this long."""
QUIET = timedelta(minutes=10)
"""A success this long after the last failure ends a fault. Sooner would flood the admins."""


@dataclass
class CircuitBreaker:
    code: PluginCode
    faults: Faults
    threads: set[InterruptibleThread] = field(default_factory=set)
    _disabled_by: PluginFault | None = None
    _pause: tuple[datetime, str] | None = None

    @property
    def paused_by(self) -> str | None:
        """Return the fault for which the code is not being called, if there is one."""
        return self._pause[1] if self._pause and now() < self._pause[0] else None

    def require_callable(self) -> None:
        if self._disabled_by:
            self.failed(self._disabled_by)
            raise PluginFault(str(self._disabled_by))
        self.threads = {each for each in self.threads if each.working}
        if sum(each.interrupted for each in self.threads) >= MAX_STUCK_THREADS:
            raise PluginFault(
                self.code.describe("was not called, because earlier calls still hang")
            )
        if self.paused_by:
            raise PluginFault(
                self.code.describe("was not called, because it has just blocked the bot")
            )

    def failed(self, fault: PluginFault) -> None:
        if isinstance(fault, LimitExceeded) and fault.blocked_others:
            self.pause(fault)
        self.faults.failed(PLUGIN, self.code.label, str(fault))

    def succeeded(self) -> None:
        self.faults.succeeded(PLUGIN, self.code.label, QUIET)

    def disable(self, fault: PluginFault) -> None:
        """Refuse every further call in this process."""
        self._disabled_by = fault
        self.failed(fault)

    def pause(self, fault: PluginFault) -> None:
        if not (self.code.never_paused or self.paused_by):
            self._pause = now() + PAUSE, str(fault)
