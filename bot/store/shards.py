"""Which chats this process serves, when several processes share one database."""

import zlib
from dataclasses import dataclass

from bot.store.chat_key import ChatKey

SHARDS = 64


def shard_of(chat: ChatKey) -> int:
    """All topics of a forum are in one shard, because they share a flood limit."""
    return zlib.crc32(f"{chat.channel}:{chat.external_id}".encode(errors="replace")) % SHARDS


@dataclass(frozen=True)
class ShardAssignment:
    """With three processes, the first serves shards 0, 3, 6 and so on, and the second 1, 4, 7."""

    node_index: int = 0
    node_count: int = 1

    @property
    def shards(self) -> range:
        return range(self.node_index, SHARDS, self.node_count)

    def holds(self, chat: ChatKey) -> bool:
        return shard_of(chat) in self.shards
