"""Passes each inbox event to its handler, and marks it handled in the same transaction."""

import logging
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from pydantic import ValidationError
from sqlalchemy import bindparam, literal_column, select, update
from sqlalchemy.orm import aliased, lazyload

from bot.chat import access, chat_language, turns
from bot.chat.authoring import edit_agent
from bot.chat.commands import continuing, edited, menu, table
from bot.chat.context import Handler, HandlerContext, Services
from bot.chat.events import EVENT, ButtonPressed, Event, MessageReceived
from bot.chat.handoff import answering, relay
from bot.chat.rate_limit import RateLimiter, per_minute
from bot.chat.staff import replies
from bot.chat.transport import adapting
from bot.locales import Text, joined, t
from bot.runtime.recovery import crash_guard, error_alerts, set_aside
from bot.runtime.recovery.crash_guard import CrashGuard, KeepsCrashing
from bot.runtime.recovery.failures import explain
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.base import Base
from bot.store.chat_key import ChatKey
from bot.store.database import Database, Tx, changes_a_row
from bot.store.tables import Chat, Conversation, Handoff, Incoming, Person

log = logging.getLogger(__name__)

BATCH = 200
_COMMAND = re.compile(r"/(\w{1,32})(?:\s+(.*))?", re.DOTALL | re.ASCII)
_BEFORE_THE_AGENT = (
    replies.handle,
    answering.take_file,
    edit_agent.take_file,
    relay.take,
    answering.take_unaddressed,
)
"""Each of these may take a message, in this order. If none does, the message goes to the agent."""

_UNHANDLED = (
    select(Incoming.id, Incoming.event, Incoming.received_at)
    .filter_by(handled=False, **{name: bindparam(name) for name in ChatKey._fields})
    .order_by(Incoming.id)
    .limit(BATCH)
)
_inbox = Base.metadata.tables[Incoming.__tablename__]
_MARK_HANDLED = (
    update(_inbox)
    .where(_inbox.c.id.in_(bindparam("ids", expanding=True)), ~_inbox.c.handled)
    .values(handled=True, event="")
)
_opened = aliased(Conversation)
_CURRENT = select(_opened.id).filter_by(chat_id=Chat.id).order_by(_opened.opened.desc()).limit(1)
_IS_AUTHOR = (Person.channel == bindparam("channel")) & (
    Person.external_id == bindparam("author_id")
)
_AUTHOR_AND_CHAT = (
    select(Person, Chat, Conversation, Handoff)
    .select_from(select(literal_column("1")).subquery())  # There is one row, even if both are new.
    .outerjoin(Person, _IS_AUTHOR)
    .outerjoin(Chat, people.CHAT_BY_KEY)
    .outerjoin(Conversation, Conversation.id == _CURRENT.correlate(Chat).scalar_subquery())
    .outerjoin(Handoff, Handoff.person_id == Person.id)
    .options(lazyload(Handoff.person))
)


@dataclass(frozen=True)
class _Received:
    id: int
    event: Event
    at: datetime
    language: str | None = None
    """The language that the event's text is clearly in, if there is one."""


class Router:
    def __init__(self, db: Database, services: Services, guard: CrashGuard) -> None:
        self._db, self._services, self._guard = db, services, guard
        self._rate = RateLimiter()

    async def handle_inbox(self, chat: ChatKey) -> bool:
        """Handle a batch of the chat's events, in order. Return whether more may be waiting."""
        async with self._db.read() as tx:
            rows = (await tx.execute(_UNHANDLED, chat._asdict())).all()
        self._services.texts.refresh()
        dropped = []
        for row_id, stored, received_at in rows:
            event = await self._parsed(stored)
            verdict = self._rate.check(event) if event else "drop"
            if event and (verdict == "pass" or await self._is_from_staff(event)):
                language = await chat_language.detected(self._text_for_the_bot(event))
                why = await self._services.mailbox.files.collect(event)
                route = partial(_route_without_file, why=why) if why else _route
                await self._handle_or_set_aside(
                    _Received(row_id, event, received_at, language), route
                )
            elif event and verdict == "warn":
                warn = partial(_refuse, text=t("limit.rate", limit=per_minute(event)))
                await self._handle_or_refuse(_Received(row_id, event, received_at), warn)
            else:
                dropped.append(row_id)
        if dropped:
            await self._db.write_with_retry(partial(_mark_handled, ids=dropped))
        return len(rows) == BATCH

    def _text_for_the_bot(self, event: Event) -> str:
        """Return an event's text, unless it is a name or a search that follows a command."""
        if not isinstance(event, MessageReceived):
            return ""
        typed = _COMMAND.fullmatch(event.own_text)
        workflow = typed and self._services.registry.workflows.get(typed[1].lower())
        return "" if typed and (not workflow or workflow.admins_only) else event.own_text

    async def _is_from_staff(self, event: Event) -> bool:
        async with self._db.read() as tx:
            person = await people.get_person(tx, event.chat_key.channel, event.author.id)
            return person is not None and person.is_staff

    async def _parsed(self, stored: str) -> Event | None:
        try:
            return EVENT.validate_json(stored)
        except ValidationError as error:
            log.error("An event in the inbox cannot be read, and is skipped.")
            await error_alerts.report(self._db, error)
            return None

    async def _handle_or_set_aside(self, received: _Received, handler: Handler) -> None:
        key, risky = f"event:{received.id}", self._may_run_a_plugin(received.event)
        try:
            async with self._guard.watching(key) if risky else nullcontext():
                await self._handle_or_refuse(received, handler)
        except KeepsCrashing:
            await self._handle_or_refuse(received, partial(_set_aside, key=key))

    def _may_run_a_plugin(self, event: Event) -> bool:
        """Return whether the event may list a plugin's workflows, or show or decide its request."""
        is_text = isinstance(event, MessageReceived) and not event.text.lstrip().startswith("/")
        if is_text and adapting.typed_number(event) is None:
            return False
        registry = self._services.registry
        lists = any(each.available and not each.builtin for each in registry.workflows.values())
        shows = any(each.request_hook and not each.builtin for each in registry.tools.values())
        return lists or shows or bool(registry.tables) or set_aside.has_decision_hooks(registry)

    async def _handle_or_refuse(self, received: _Received, handler: Handler) -> None:
        """Handle an event. If that fails, tell the user why. If that fails too, drop the event.

        A failing event therefore never blocks the events behind it.
        """
        for _ in range(2):
            try:
                await self._db.write_with_retry(
                    partial(self._handle, received=received, handler=handler)
                )
                return
            except Exception as error:
                text = error.text if isinstance(error, Refused) else await explain(self._db, error)
                handler = partial(_refuse, text=text)
        await self._db.write_with_retry(partial(_mark_handled, ids=[received.id]))

    async def _handle(self, tx: Tx, received: _Received, handler: Handler) -> None:
        if not await _mark_handled(tx, [received.id]):
            return  # A process that has just taken this chat over has handled the event.
        event, author = received.event, received.event.author
        keys = {**event.chat_key._asdict(), "author_id": author.id}
        found = (await tx.execute(_AUTHOR_AND_CHAT, keys)).one()
        person, chat, conversation, handoff = found
        person = person or await people.new_person(tx, event.chat_key.channel, author.id)
        await chat_language.follow_phone(tx, person, author.language)
        key = event.chat_key._asdict()
        chat = chat or Chat(**key, private=event.private, language=person.language)
        person.assign(name=author.name, username=author.username)
        chat.assign(unreachable=None)
        if found.Person is None or found.Chat is None:
            tx.add_all([person, chat])
            await tx.flush()
        # An admin replies to a card in order to write to its customer, in the customer's language.
        is_reply = isinstance(event, MessageReceived) and event.reply_to is not None
        written = None if person.is_staff and is_reply else received.language
        await chat_language.follow_writer(tx, chat, person, written)
        await handler(
            HandlerContext(
                self._services, tx, event, received.at, person, chat, conversation, handoff
            )
        )


async def _route(ctx: HandlerContext) -> None:
    event = ctx.event = await adapting.as_tap(ctx.tx, ctx.chat, ctx.event)
    typed = _COMMAND.fullmatch(event.own_text) if isinstance(event, MessageReceived) else None
    registry, name = ctx.services.registry, typed[1].lower() if typed else ""
    command = table.find(registry, name) if typed else None
    if typed and not command and not ctx.chat.private:
        return  # The command is another bot's.
    data = event.data if isinstance(event, ButtonPressed) else None
    action = None if data is None else await outbox.action_of(ctx.tx, ctx.chat, data)
    own_data = action[0] in table.OWN_DATA_TAPS if action else command and command.about_own_data
    if not ((own_data and ctx.chat.private) or await access.admit(ctx)):
        return
    if isinstance(event, ButtonPressed):
        if action is None:
            raise Refused(t("tap.stale"))
        await table.TAPS[str(action[0])](ctx, *action[1:])
    elif event.edited:
        await edited.handle(ctx, event)
    elif typed:
        if command is None or (ctx.desk_only and menu.is_beyond_the_desk(registry, name)):
            raise Refused(t("start.unknown", name=typed[1]))
        await command.run(ctx, typed[2] or "")
    else:
        for takes in _BEFORE_THE_AGENT:
            if await takes(ctx, event):
                return
        message = event.marked(ctx.chat.language)
        if not await continuing.typed(ctx, message):
            await turns.take_turn(ctx, message)


async def _route_without_file(ctx: HandlerContext, why: Text) -> None:
    """Say why a message's file is missing, and handle its caption as a message of its own."""
    has_caption = isinstance(ctx.event, MessageReceived) and ctx.event.text.strip()
    await _refuse(ctx, joined([why, t("files.words_alone") if has_caption else None]))
    if has_caption:
        ctx.event = ctx.event.model_copy(update={"attachment": None})
        await _route(ctx)


async def _refuse(ctx: HandlerContext, text: Text) -> None:
    # Check access again, because the first check was rolled back with the handler.
    if await access.admit(ctx) and not await outbox.is_pending(ctx.tx, ctx.chat, text):
        ctx.reply(text)


async def _set_aside(ctx: HandlerContext, key: str) -> None:
    """Skip the event. Its changes were rolled back, so its button or command still works."""
    crashes = await crash_guard.allow_retry(ctx.tx, key)
    log.error("An event is set aside: the bot died %s times while handling it.", crashes)
    kind = "tap" if isinstance(ctx.event, ButtonPressed) else "command"
    ctx.reply(t(f"set_aside.{kind}"))
    what, who = t(f"set_aside.a_{kind}"), people.named(ctx.person)
    alert = t("set_aside.event_alert", what=what, who=who, count=crashes)
    await people.tell_admins(ctx.tx, alert, data_subject=ctx.person.id, staff=False)


async def _mark_handled(tx: Tx, ids: Sequence[int]) -> bool:
    return await changes_a_row(tx, _MARK_HANDLED, ids=ids)
