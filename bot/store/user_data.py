"""What is kept of a person, for /export, /forget and the retention time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression

from bot.store.database import Tx


@dataclass(frozen=True)
class ErasureScope:
    """One person's rows, or everyone's from before a moment."""

    person_id: int | None = None
    before: datetime | None = None

    def covers(
        self, person: SQLColumnExpression[Any], moment: SQLColumnExpression[datetime]
    ) -> ColumnElement[bool]:
        return moment < self.before if self.before else person == self.person_id


class HoldsUserData:
    """For a table above the store that holds people's words. It sees to them itself."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        """Their rows as plain values, under a key of its own."""
        raise NotImplementedError

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        raise NotImplementedError
