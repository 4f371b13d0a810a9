"""Calls a tool's approval hooks, inside the transaction that stores the request or the decision."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from bot.locales import joined, quoted, t
from bot.runtime.approvals.cards import MAX_DETAILS
from bot.runtime.plugins.code import PluginCode, UsageError
from bot.runtime.plugins.runner import resolved
from bot.runtime.plugins.transactions import WRITE_SECONDS
from bot.runtime.steps import CallStep
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Card, Cost, Refused, Tool
from bot.runtime.tools.signature import Arguments
from bot.store.database import Tx
from bot.store.tables import Run, Step, Verdict

T = TypeVar("T")


@dataclass(frozen=True)
class Hooks:
    """These are the hooks of one call. Each raises `Refused` or `PluginFault`."""

    environment: ToolEnvironment
    tx: Tx
    tool: Tool[Any]
    run: Run
    step: Step

    async def card(self) -> Card:
        if self.tool.request_hook is None:
            return _plain_card(self.tool, CallStep.of(self.step).arguments)
        return await self._call("on_request", self.tool.request_hook, _as_card)

    async def decided(self, verdict: Verdict) -> None:
        if self.tool.decision_hook:
            await self._call("on_decision", self.tool.decision_hook, lambda _: None, verdict)
        else:
            self._arguments()  # The owner may have changed the tool's parameters meanwhile.

    async def changes(self, words: str) -> dict[str, Any]:
        assert self.tool.amend_hook
        return await self._call("on_amend", self.tool.amend_hook, _as_changes, words)

    async def cost(self) -> Cost | None:
        if self.tool.cost_hook is None or not self.tool.builtin:
            return None
        context = self.environment.context(self.run, self.step, self.tx)
        return await self.tool.cost_hook(context, **self._arguments())

    async def _call(
        self,
        name: str,
        hook: Callable[..., Awaitable[Any]],
        checked: Callable[[Any], T],
        *leading: object,
    ) -> T:
        async def work(session: Tx) -> T:
            context = self.environment.context(self.run, self.step, session)
            return checked(await resolved(hook(context, *leading, **self._arguments())))

        # A decision is made only once, so its hook cannot be left out and called later.
        never_paused = name == "on_decision"
        code = PluginCode.of(
            hook, f"{name} of the tool {self.tool.name}", never_paused=never_paused
        )
        plugins = self.environment.plugins
        return await plugins.call_in(self.tx, code, work, WRITE_SECONDS, (Refused,))

    def _arguments(self) -> dict[str, Any]:
        return self.tool.signature.parse(CallStep.of(self.step).arguments)


def _plain_card(tool: Tool[Any], arguments: Arguments) -> Card:
    """Return the card for a tool without `on_request`: what it does, and the exact arguments."""
    shown = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in arguments.items()
    }
    details = "\n".join(f"{name}: {quoted(value, MAX_DETAILS)}" for name, value in shown.items())
    if len(details) >= MAX_DETAILS:
        raise Refused(t("approval.too_long", limit=MAX_DETAILS))
    effect = t("card.plain", tool=tool.name, what=quoted(tool.description.partition("\n")[0], 200))
    return Card(tool.name, joined([effect, details or None]))


def _as_card(result: object) -> Card:
    if not isinstance(result, Card):
        raise UsageError(f"it must return a Card, and returned {type(result).__name__}")
    return result


def _as_changes(result: object) -> dict[str, Any]:
    if not isinstance(result, Mapping):
        raise UsageError(
            f"it must return a dict of arguments, and returned {type(result).__name__}"
        )
    return dict(to_jsonable_python(result))
