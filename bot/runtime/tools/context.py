"""What a tool may know and touch."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bot.locales import Text
from bot.store import outbox, people
from bot.store.database import Database, Tx
from bot.store.tables import Person, Run, Step


@dataclass(frozen=True)
class User:
    id: int
    language: str
    is_admin: bool
    label: str
    """Name, handle and id, safe to write on a card."""

    @classmethod
    def of(cls, person: Person) -> "User":
        return cls(person.id, person.language, person.is_admin, people.named(person))


@dataclass
class ToolEnvironment:
    """One installation."""

    home: Path
    db: Database
    rehearsal: bool
    fetch: Callable[[str], Awaitable[bytes]] = field(init=False, repr=False)
    """The channel's, which is built later."""

    def context(self, run: Run, step: Step, tx: Tx | None = None) -> "Context":
        decision = step.payload.get("by"), step.payload.get("reason", "")
        return Context(User.of(run.person), step.key, *decision, self, tx)


@dataclass(frozen=True)
class Context:
    """Given to a tool whose first parameter has this type. The model never sees it."""

    user: User
    """Who asked."""
    key: str
    """Names this call, the same at every attempt: an idempotency key."""
    decided_by: str | None
    """The label of the admin who decided on this call, if one did."""
    reason: str
    """Their own words, if they gave a reason for rejecting it."""
    _environment: ToolEnvironment
    _tx: Tx | None

    @property
    def home(self) -> Path:
        return self._environment.home

    @property
    def rehearsal(self) -> bool:
        """This is the demo or an evaluation, which must leave the owner's services alone."""
        return self._environment.rehearsal

    @asynccontextmanager
    async def read(self) -> AsyncIterator[Tx]:
        if self._tx:
            yield self._tx
        else:
            async with self._environment.db.read() as tx:
                yield tx

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Tx]:
        """A transaction. In an approval's hooks, the one that holds the request or decision."""
        if self._tx:
            yield self._tx
        else:
            async with self._environment.db.write() as tx:
                yield tx

    async def tell_admins(self, text: Text) -> None:
        async with self.write() as tx:
            await people.tell_admins(tx, text, data_subject=self.user.id)

    async def fetch(self, ref: str) -> bytes:
        """The contents of an attachment. Raises OSError."""
        return await self._environment.fetch(ref)

    async def send_file(self, path: Path, caption: Text) -> None:
        """To the user's own chat. The file must stay until it has gone out."""
        async with self.write() as tx:
            chat = await people.private_chat(tx, await tx.get_one(Person, self.user.id))
            outbox.send(tx, chat, caption, file=outbox.OutgoingFile("document", str(path)))
