"""A channel for tests and evaluations, whose users are driven by code."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from bot.chat.events import Author, ButtonPressed, MessageReceived
from bot.chat.transport.channel import Capabilities, OutgoingMessage, RenderedButton
from bot.chat.transport.mailbox import Mailbox
from bot.store.chat_key import ChatKey


@dataclass
class InMemoryChannel:
    mailbox: Mailbox
    name: str = "stage"
    capabilities: Capabilities = field(default_factory=Capabilities)
    files: dict[str, bytes] = field(default_factory=dict)
    screen: dict[int, OutgoingMessage] = field(default_factory=dict)
    """Every message as it looks now, oldest first."""

    async def settle(self) -> list[OutgoingMessage]:
        """Wait until the bot has nothing left to do, and return the new messages."""
        new: list[OutgoingMessage] = []
        with self.mailbox.watch_activity() as activity:
            while True:
                busy = await self.mailbox.busy()
                new += await self.deliver()
                if not busy:
                    return [message for message in new if not message.transient]
                await activity.wait()

    async def deliver(self) -> list[OutgoingMessage]:
        new = []
        while pending := await self.mailbox.pending(self.name):  # A delivery may cause a receipt.
            for message in pending:
                if message.deleted:
                    self.screen.pop(message.id, None)
                else:
                    new += [] if message.id in self.screen else [message]
                    self.screen[message.id] = message
                await self.mailbox.mark_delivered(message, str(message.id))
        return new

    async def fetch(self, ref: str) -> bytes:
        if ref not in self.files:
            raise OSError("There is no such file.")
        return self.files[ref]

    def actor(self, external_id: int | str, language: str = "en") -> "FakeUser":
        author = Author(id=str(external_id), name=f"User {external_id}", language=language)
        return FakeUser(self, author, ChatKey(self.name, author.id))


@dataclass(frozen=True)
class FakeUser:
    channel: InMemoryChannel
    author: Author
    chat_key: ChatKey
    private: bool = True

    @property
    def messages(self) -> list[OutgoingMessage]:
        return [
            message for message in self.channel.screen.values() if message.chat_key == self.chat_key
        ]

    def button(self, label: str) -> RenderedButton | None:
        """Return the newest button on the user's screen whose label contains this text."""
        buttons = (
            button
            for message in reversed(self.messages)
            for row in message.buttons
            for button in row
        )
        return next(
            (button for button in buttons if label.casefold() in button.label.casefold()), None
        )

    async def send(self, text: str, **more: Any) -> None:
        await self.channel.mailbox.accept([MessageReceived(text=text, **self._from_me(), **more)])

    async def press(self, data: str, **more: Any) -> None:
        await self.channel.mailbox.accept([ButtonPressed(data=data, **self._from_me(), **more)])

    async def say(self, text: str, **more: Any) -> str:
        """Send a message, and return all that the bot then writes to them."""
        await self.send(text, **more)
        return await self.hear()

    async def tap(self, label: str, **more: Any) -> str:
        if (button := self.button(label)) is None:
            raise LookupError(f"There is no button {label!r}.")
        await self.press(button.data, **more)
        return await self.hear()

    async def hear(self) -> str:
        return "\n".join(x.text for x in await self.channel.settle() if x.chat_key == self.chat_key)

    def _from_me(self) -> dict[str, Any]:
        return {
            "key": uuid.uuid4().hex,
            "chat_key": self.chat_key,
            "private": self.private,
            "author": self.author,
        }
