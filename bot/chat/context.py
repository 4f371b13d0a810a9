"""Defines what the handler of a command or a button receives."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from bot.chat.events import ButtonPressed, Event, MessageReceived
from bot.chat.progress import ProgressReporter
from bot.chat.transport.channel import Capabilities
from bot.chat.transport.mailbox import Mailbox
from bot.llm.encoder import Encoder
from bot.llm.queue import Queue
from bot.locales import Text, t
from bot.runtime.agents.live import LiveAgents
from bot.runtime.approvals import Approvals
from bot.runtime.faq.search import FaqSearch
from bot.runtime.live_texts import LiveTexts
from bot.runtime.plugins.runner import PluginRunner
from bot.runtime.tools.definition import Refused
from bot.runtime.tools.registry import ToolRegistry
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Chat, Conversation, Handoff, Outgoing, Person


@dataclass(frozen=True)
class Services:
    """These are the long-lived dependencies that all handlers share."""

    agents: LiveAgents
    registry: ToolRegistry
    approvals: Approvals
    progress: ProgressReporter
    mailbox: Mailbox
    open_access: bool
    queue: Queue
    voice_enabled: bool
    """Voice notes can be transcribed."""
    plugins: PluginRunner
    encoder: Encoder
    texts: LiveTexts
    faq: FaqSearch
    start_setup: Callable[["HandlerContext"], Awaitable[bool]]
    """This answers /start in place of the greeting if a set-up is due, and says whether it did."""


@dataclass
class HandlerContext:
    """A handler's changes and replies commit together, or not at all if it raises `Refused`."""

    services: Services
    tx: Tx
    event: Event
    received_at: datetime
    person: Person
    chat: Chat
    conversation: Conversation | None
    """The chat's current conversation. `conversations.current` checks it, or opens one."""
    handoff: Handoff | None
    """The hand-off that the person was in when the event began to be handled."""

    @property
    def channel(self) -> Capabilities:
        return self.services.mailbox.capabilities(self.chat.channel)

    @property
    def desk_only(self) -> bool:
        """Whether only the desks are offered here. A bot by invitation keeps the rest private."""
        return self.channel.desk_only or (self.channel.public and not self.services.open_access)

    @property
    def message(self) -> MessageReceived:
        """The event, for a handler that only a message can reach."""
        assert isinstance(self.event, MessageReceived)
        return self.event

    @property
    def sent_at(self) -> datetime:
        """When the event was sent. The channel's clock may be ahead of ours."""
        return min(self.event.at, self.received_at)

    async def tapped_message(self) -> Outgoing | None:
        if not isinstance(self.event, ButtonPressed):
            return None
        return await self.tx.get(Outgoing, int(self.event.data.partition(":")[0]))

    async def replied_tag(self) -> str:
        """Return the tag of the bot's message that the event replies to, or an empty string."""
        if not (isinstance(self.event, MessageReceived) and self.event.reply_to):
            return ""
        tag = select(Outgoing.tag).filter_by(chat_id=self.chat.id, remote_id=self.event.reply_to)
        return await self.tx.scalar(tag) or ""

    def reply(self, text: Text, buttons: outbox.Keyboard = (), **options: Any) -> None:
        """Send a message to this chat, with any of the options of `outbox.send`.

        By default, the message is this person's data, which their /forget erases.
        """
        options.setdefault("data_subject", self.person.id)
        outbox.send(self.tx, self.chat, text, buttons, **options)

    @property
    def in_admin_chat(self) -> bool:
        """Whether an admin is writing in their own chat or in the admins' group."""
        return self.person.is_admin and (self.chat.private or self.chat.is_admin_group)

    @property
    def in_staff_chat(self) -> bool:
        """Whether an admin or staff is writing in their own chat or in the admins' group."""
        return self.person.is_staff and (self.chat.private or self.chat.is_admin_group)

    def require_staff(self) -> None:
        if not self.person.is_staff:
            raise Refused(t("access.admins_only"))

    def require_staff_chat(self) -> None:
        """Refuse unless the reply would be read by admins and staff alone."""
        self.require_staff()
        if not self.in_staff_chat:
            raise Refused(t("access.not_here"))

    def require_admin(self) -> None:
        if not self.person.is_admin:
            raise Refused(t("access.admins_only"))

    def require_admin_chat(self) -> None:
        """Refuse unless the reply would be read by admins alone."""
        self.require_admin()
        if not self.in_admin_chat:
            raise Refused(t("access.not_here"))

    def require_privacy(self) -> None:
        if not self.chat.private:
            raise Refused(t("access.not_here"))

    def require_chat_owner(self) -> None:
        if not (self.chat.private or self.event.is_group_admin or self.person.is_admin):
            raise Refused(t("access.group_admins_only"))


Handler = Callable[..., Awaitable[None]]
"""A handler takes a `HandlerContext`, then the command's text or the button's arguments."""
