"""How a chat is known outside the database."""

from typing import NamedTuple, Self

TELEGRAM = "telegram"
PUBLIC_CHANNELS = {"web": "🌐 web", "whatsapp": "🟢 WhatsApp"}
"""Only customers write on these channels. Admins see each customer with their channel's mark."""


class ChatKey(NamedTuple):
    channel: str
    external_id: str
    """The channel's own id for the chat. A private chat has the same one as its person."""
    topic: int = 0
    """The topic of a forum, or 0."""

    def __str__(self) -> str:
        return f"{self.channel}:{self.topic}:{self.external_id}"

    @classmethod
    def parse(cls, text: str) -> Self:
        channel, topic, external_id = text.split(":", 2)
        return cls(channel, external_id, int(topic))
