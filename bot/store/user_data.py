"""Defines how tables export and erase personal data, for /export, /forget and retention."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression

from bot.store.database import Tx


@dataclass(frozen=True)
class ErasureScope:
    """The scope selects the rows to erase: one person's, or everyone's from before a time."""

    person_id: int | None = None
    before: datetime | None = None

    def covers(
        self, person: SQLColumnExpression[Any], moment: SQLColumnExpression[Any]
    ) -> ColumnElement[bool]:
        return moment < self.before if self.before else person == self.person_id


class HoldsUserData:
    """A table inherits this class if it holds personal data that `chat/privacy/` does not list.

    The table then exports and erases that data itself.
    """

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        """Return one person's rows as plain values, under keys that no other table uses."""
        raise NotImplementedError

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        raise NotImplementedError
