"""Which chats are this process's, when several serve one database."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, SQLColumnExpression, func, true

SHARDS = 64


@dataclass(frozen=True)
class Share:
    """A chat belongs to a shard by its address, and the shards are dealt out like cards."""

    seat: int = 0
    seats: int = 1

    @property
    def shards(self) -> range:
        return range(self.seat, SHARDS, self.seats)

    def holds(self, address: int) -> bool:
        return abs(address) % SHARDS in self.shards

    def covers(self, address: SQLColumnExpression[int]) -> ColumnElement[bool]:
        return true() if self.seats == 1 else func.abs(address) % SHARDS % self.seats == self.seat
