"""One event being handled: all that a command or a tap may use."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from bot.chat.events import Event
from bot.chat.mailbox import Post
from bot.chat.progress import Live
from bot.llm.queue import Queue
from bot.locales import Text, t
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.approvals import Approvals
from bot.runtime.tools.definition import Refused
from bot.runtime.tools.registry import Toolbox
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Chat, Person


@dataclass(frozen=True)
class House:
    """The parts that outlive an event."""

    agents: AgentFolder
    toolbox: Toolbox
    approvals: Approvals
    live: Live
    post: Post
    open_access: bool
    queue: Queue
    hears: bool
    """Voice notes can be transcribed."""


@dataclass(frozen=True)
class Visit:
    """A handler's changes and replies commit together, or not at all if it raises `Refused`."""

    house: House
    tx: Tx
    event: Event
    received_at: datetime
    person: Person
    chat: Chat

    def reply(self, text: Text, buttons: outbox.Keyboard = ()) -> None:
        outbox.send(self.tx, self.chat, text, buttons, about=self.person.id)

    def confide(self, text: Text, about: int | None = None) -> None:
        """Reply with a text that only admins may read."""
        outbox.send(self.tx, self.chat, text, about=about or self.person.id, admins_only=True)

    @property
    def is_confidential(self) -> bool:
        """Whether an admin is writing in their own chat or in the admins' group."""
        return self.person.is_admin and (self.chat.private or self.chat.takes_cards)

    def require_admin(self) -> None:
        if not self.person.is_admin:
            raise Refused(t("access.admins_only"))

    def require_admin_in_confidence(self) -> None:
        """For what only admins may read."""
        self.require_admin()
        if not self.is_confidential:
            raise Refused(t("access.not_here"))

    def require_privacy(self) -> None:
        if not self.chat.private:
            raise Refused(t("access.not_here"))

    def require_chat_owner(self) -> None:
        if not (self.chat.private or self.event.runs_chat or self.person.is_admin):
            raise Refused(t("access.group_admins_only"))


Handler = Callable[..., Awaitable[None]]
"""Takes a `Visit`, then what followed the command, or the arguments of the button's action."""
