"""A channel for programs: people who speak and tap on cue, and what their screens show."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from bot.chat.events import Place, Said, Sender, Tapped
from bot.chat.mailbox import Key, Letter, Post


@dataclass
class Stage:
    post: Post
    name: str = "stage"
    files: dict[str, bytes] = field(default_factory=dict)
    screen: dict[int, Letter] = field(default_factory=dict)
    """Every message as it looks now, oldest first."""

    async def settle(self) -> list[Letter]:
        """Wait until the bot has nothing left to do. Returns the new messages."""
        new: list[Letter] = []
        with self.post.changed.watch() as watch:
            while True:
                busy = await self.post.busy()
                new += await self.deliver()
                if not busy:
                    return [letter for letter in new if not letter.passing]
                await watch.wait()

    async def deliver(self) -> list[Letter]:
        new = []
        for letter in await self.post.due(self.name):
            if letter.withdrawn:
                self.screen.pop(letter.id, None)
            else:
                new += [] if letter.id in self.screen else [letter]
                self.screen[letter.id] = letter
            await self.post.settle(letter, letter.id)
        return new

    async def fetch(self, ref: str) -> bytes:
        return self.files[ref]

    def actor(self, person_id: int, language: str = "en") -> "Actor":
        sender = Sender(id=person_id, name=f"User {person_id}", language=language)
        return Actor(self, sender, Place(channel=self.name, address=person_id))


@dataclass(frozen=True)
class Actor:
    stage: Stage
    sender: Sender
    place: Place

    @property
    def messages(self) -> list[Letter]:
        return [letter for letter in self.stage.screen.values() if letter.place == self.place]

    def button(self, label: str) -> Key | None:
        """The newest button on their screen whose label contains this."""
        keys = (key for letter in reversed(self.messages) for row in letter.keys for key in row)
        return next((key for key in keys if label.casefold() in key.label.casefold()), None)

    async def send(self, text: str, **more: Any) -> None:
        await self.stage.post.accept([Said(text=text, **self._from_me(), **more)])

    async def press(self, data: str, **more: Any) -> None:
        await self.stage.post.accept([Tapped(data=data, **self._from_me(), **more)])

    async def say(self, text: str, **more: Any) -> str:
        """Send a message, and return all that the bot then writes to them."""
        await self.send(text, **more)
        return await self.hear()

    async def tap(self, label: str, **more: Any) -> str:
        if (key := self.button(label)) is None:
            raise LookupError(f"There is no button {label!r}.")
        await self.press(key.data, **more)
        return await self.hear()

    async def hear(self) -> str:
        return "\n".join(x.text for x in await self.stage.settle() if x.place == self.place)

    def _from_me(self) -> dict[str, Any]:
        return {"key": uuid.uuid4().hex, "place": self.place, "sender": self.sender}
