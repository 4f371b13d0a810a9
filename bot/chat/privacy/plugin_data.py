"""Applies /export, /forget and the retention time to the plugins' own tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import inspect, select, update

from bot.clock import now
from bot.errors import OperatorError
from bot.runtime.plugins import migrations
from bot.runtime.plugins.code import PluginCode, PluginFault
from bot.runtime.plugins.migrations import STATE
from bot.runtime.plugins.runner import PluginRunner, resolved
from bot.runtime.plugins.tables import Table
from bot.store.database import Tx
from bot.store.tables import Person

HOOK_SECONDS = 5.0


@dataclass(frozen=True)
class PluginData:
    """A method raises `PluginFault` if a table's own `export` or `erase` fails."""

    models: Sequence[type[Table]]
    plugins: PluginRunner

    async def export(self, tx: Tx, person_id: int) -> dict[str, Any]:
        """Return the person's data by table, without the tables that hold none."""
        found = {
            each.__tablename__: await self._call(tx, each, "export", person_id)
            for each in self.models
        }
        return {name: rows for name, rows in found.items() if rows}

    async def erase(self, tx: Tx, person_id: int) -> None:
        for model in reversed(self.models):
            await self._call(tx, model, "erase", person_id)
            await _mark_erased(tx, model)

    async def erase_from_copy(self, tx: Tx, person_id: int) -> None:
        if await self._upgrade_copy(tx):
            for model in reversed(self.models):
                await self._call(tx, model, "erase", person_id)

    async def expire(self, tx: Tx, before: datetime) -> None:
        """Apply the retention time. The admins are told of a fault, and the next sweep retries."""
        for model in reversed(self._expiring):
            with suppress(PluginFault):
                await self._call(tx, model, "expire", before)

    async def expire_in_copy(self, tx: Tx, before: datetime) -> None:
        if self._expiring and await self._upgrade_copy(tx):
            await self.expire(tx, before)

    async def catch_up(self, tx: Tx) -> None:
        """Repeat each /forget that a table has missed.

        A table misses one while its plugin is removed, or when it comes from an older backup.
        """
        for model in reversed(self.models):
            since = select(STATE.c.erased_through).filter_by(name=model.__tablename__)
            missed = select(Person.id).where(Person.forgotten_at > since.scalar_subquery())
            for person_id in list(await tx.scalars(missed)):
                try:
                    await self._call(tx, model, "erase", person_id)
                except PluginFault as fault:
                    raise OperatorError(f"A /forget cannot be completed. {fault}") from None
                await _mark_erased(tx, model)

    @property
    def _expiring(self) -> list[type[Table]]:
        """The models that have an `expire` of their own."""
        return [each for each in self.models if PluginCode.of(each.expire, "expire")]

    async def _upgrade_copy(self, tx: Tx) -> bool:
        """Migrate a backup's tables to fit the plugins. Return False if it has none of them."""
        stored = await (await tx.connection()).run_sync(lambda c: inspect(c).get_table_names())
        if has_any := any(model.__tablename__ in stored for model in self.models):
            await migrations.upgrade_in(tx, self.models)
        return has_any

    async def _call(self, tx: Tx, model: type[Table], hook: str, argument: int | datetime) -> Any:
        function = getattr(model, hook)

        async def call(session: Tx) -> Any:
            result = await resolved(function(session, argument))
            return to_jsonable_python(result, bytes_mode="base64", fallback=str)

        code = PluginCode.of(function, f"{model.__name__}.{hook}", never_paused=True)
        return await self.plugins.call_in(tx, code, call, HOOK_SECONDS)


async def _mark_erased(tx: Tx, model: type[Table]) -> None:
    await tx.execute(update(STATE).filter_by(name=model.__tablename__).values(erased_through=now()))
