"""Defines the context that a tool receives."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from bot.clock import now
from bot.locales import Text
from bot.runtime.plugins import calls, transactions
from bot.runtime.plugins.code import PluginCode, check_recipient, check_text
from bot.runtime.plugins.runner import PluginRunner
from bot.runtime.recovery.faults import Faults
from bot.runtime.steps import CallStep
from bot.store import outbox, people
from bot.store.database import Database, Tx
from bot.store.tables import Person, Run, Step

S = TypeVar("S")


@dataclass(frozen=True)
class User:
    id: int
    language: str
    """The bot answers the user in this language."""
    is_admin: bool
    label: str
    """The label holds the name, handle and id, escaped so that it is safe on a card."""
    is_staff: bool = False
    """The user is an admin or staff."""

    @classmethod
    def of(cls, run: Run) -> "User":
        person = run.person
        return cls(
            person.id, run.chat.language, person.is_admin, people.named(person), person.is_staff
        )


@dataclass
class ToolEnvironment:
    """The environment holds what all tool calls of one installation share."""

    home: Path
    db: Database
    rehearsal: bool
    plugins: PluginRunner = field(init=False, repr=False)
    fetch: Callable[[str], Awaitable[bytes]] = field(init=False, repr=False)
    """This returns an attachment's contents, whichever channel it came from."""
    services: dict[type, Any] = field(default_factory=dict, repr=False)
    """The parts of the bot that built-in tools use, by class."""
    _reading: defaultdict[PluginCode, asyncio.Lock] = field(
        default_factory=lambda: defaultdict(asyncio.Lock), init=False, repr=False
    )

    def __post_init__(self) -> None:
        self.plugins = PluginRunner(Faults(self.db.outages))

    def context(self, run: Run, step: Step, tx: Tx | None = None) -> "Context":
        call = CallStep.of(step)
        return Context(User.of(run), step.key, call.decided_by, call.reason, self, tx, run.id)

    def transaction(self, *, writes: bool) -> AbstractAsyncContextManager[Tx]:
        if (call := calls.current.get()) is None:
            return self.db.write() if writes else self.db.read()
        opening = self.db.write() if writes else self._read_in_turn(call.code)
        return transactions.supervised(call, opening, writes=writes)

    @asynccontextmanager
    async def _read_in_turn(self, code: PluginCode) -> AsyncIterator[Tx]:
        """Let a tool use one connection at a time, so that its hung calls cannot take them all."""
        async with self._reading[code], self.db.read() as tx:
            yield tx


@dataclass(frozen=True)
class Context:
    """A tool gets a context if its first parameter has this type. The model never sees it."""

    user: User
    """The user whose run made the call."""
    key: str
    """The call's idempotency key, which is the same at every attempt."""
    decided_by: str | None
    """The label of the admin who decided on this call, if one did."""
    reason: str
    """The admin's reason for their decision, if they gave one."""
    _environment: ToolEnvironment
    _tx: Tx | None
    run_id: int = 0
    """The run that made the call. This is for built-in tools, and not in the public API."""

    @property
    def home(self) -> Path:
        return self._environment.home

    @property
    def rehearsal(self) -> bool:
        """Return whether this is a dry run (the demo or an evaluation), with no outside effects."""
        return self._environment.rehearsal

    def now(self) -> datetime:
        """Return the time in UTC, by the clock that the bot's timers follow."""
        return now()

    def service(self, kind: type[S]) -> S:
        """Return a part of the bot. This is for built-in tools, and not in the public API."""
        found: S = self._environment.services[kind]
        return found

    def read(self) -> AbstractAsyncContextManager[Tx]:
        """Open a transaction for reading, or join the one that is open."""
        return self._transaction(writes=False)

    def write(self) -> AbstractAsyncContextManager[Tx]:
        """Open a transaction, or join the one that is open.

        A hook joins the one that stores the request or the decision.
        """
        return self._transaction(writes=True)

    @asynccontextmanager
    async def _transaction(self, *, writes: bool) -> AsyncIterator[Tx]:
        outer = _open.get()
        if self._tx:
            yield self._tx
        elif outer and outer.context is self and outer.tx and (outer.writes or not writes):
            yield outer.tx
        else:
            async with self._environment.transaction(writes=writes) as tx:
                _open.set(opened := _Open(self, tx, writes))
                try:
                    yield tx
                finally:
                    opened.tx = None
                    _open.set(outer)

    async def tell_admins(self, text: Text) -> None:
        check_text(text, "the message")
        async with self.write() as tx:
            await people.tell_admins(tx, text, data_subject=self.user.id)

    async def tell(self, user_id: int, text: Text) -> bool:
        """Send a message to any user's private chat. Return False for an unknown or blocked one."""
        check_recipient(user_id, text)
        async with self.write() as tx:
            return await people.tell(tx, user_id, text, data_subject=self.user.id)

    async def fetch(self, ref: str) -> bytes:
        """Return the contents of an attachment, or raise OSError."""
        return await self._environment.fetch(ref)

    async def send_file(self, path: Path, caption: Text) -> None:
        """Send a file to the user's private chat. The file must stay on disk until it is sent."""
        async with self.write() as tx:
            chat = await people.private_chat(tx, await tx.get_one(Person, self.user.id))
            outbox.send(tx, chat, caption, file=outbox.OutgoingFile("document", str(path)))


@dataclass
class _Open:
    context: Context
    tx: Tx | None
    """This becomes None when the transaction ends, as a task that began in it may live longer."""
    writes: bool


_open: ContextVar[_Open | None] = ContextVar("open_transaction", default=None)
