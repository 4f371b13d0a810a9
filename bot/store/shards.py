"""Which chats are this process's, when several serve one database."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, SQLColumnExpression, func, true

SHARDS = 64


@dataclass(frozen=True)
class ShardAssignment:
    """A chat belongs to a shard by its address, and the shards are dealt out like cards."""

    node_index: int = 0
    node_count: int = 1

    @property
    def shards(self) -> range:
        return range(self.node_index, SHARDS, self.node_count)

    def holds(self, address: int) -> bool:
        return abs(address) % SHARDS in self.shards

    def covers(self, address: SQLColumnExpression[int]) -> ColumnElement[bool]:
        return (
            true()
            if self.node_count == 1
            else func.abs(address) % SHARDS % self.node_count == self.node_index
        )
