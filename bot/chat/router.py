"""Emptying the inbox. An event is marked handled in the transaction that handles it."""

import logging
import re
from collections.abc import Sequence
from functools import partial

from pydantic import ValidationError
from sqlalchemy import select, update

from bot.chat import access, handoff, replies, turns
from bot.chat.commands import table
from bot.chat.context import Handler, HandlerContext, Services
from bot.chat.events import EVENT, ButtonPressed, Event, MessageReceived
from bot.chat.rate_limit import RateLimiter, per_minute
from bot.locales import Text, language_of, t
from bot.runtime.loop import explained
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Database, StoreUnavailable, Tx
from bot.store.tables import Incoming

log = logging.getLogger(__name__)

BATCH = 1000
_COMMAND = re.compile(r"/(\w{1,32})(?:\s+(.*))?", re.DOTALL | re.ASCII)


class Dispatcher:
    def __init__(self, db: Database, services: Services) -> None:
        self._db, self._services = db, services
        self._rate = RateLimiter()
        self._verdicts: dict[int, str] = {}

    async def serve(self) -> None:
        await self._db.follow(self._one_round, Incoming)

    async def _one_round(self) -> None:
        """One event from each chat that has any, so that a flood delays no other."""
        async with self._db.read() as tx:
            waiting = select(Incoming.id, Incoming.event).filter_by(handled=False)
            waiting = waiting.where(self._db.assignment.covers(Incoming.address))
            rows = (await tx.execute(waiting.order_by(Incoming.id).limit(BATCH))).all()
            admins = {admin.id for admin in await people.admins(tx)} if rows else set()
        firsts: dict[object, tuple[int, Event]] = {}
        dropped = []
        for row in rows:
            event = _parsed(row.event)
            if event and row.id not in self._verdicts:
                limited = event.author.id not in admins
                self._verdicts[row.id] = self._rate.check(event) if limited else "pass"
            if event is None or self._verdicts[row.id] == "drop":
                dropped.append(row.id)
            else:
                firsts.setdefault(event.chat_key, (row.id, event))
        if dropped:
            async with self._db.write() as tx:
                await _finish(tx, dropped)
        for row_id, event in firsts.values():
            await self._dispatch(row_id, event)
        for row_id in (*dropped, *(row_id for row_id, _ in firsts.values())):
            self._verdicts.pop(row_id, None)

    async def _dispatch(self, row_id: int, event: Event) -> None:
        """Handle it, or else say why not, or else drop it: no event blocks those behind it."""
        handle: Handler = _handle
        if self._verdicts[row_id] == "warn":
            handle = partial(_refuse, text=t("limit.rate", limit=per_minute(event)))
        for _ in range(2):
            try:
                await self._visit(row_id, event, handle)
                return
            except StoreUnavailable:
                raise
            except Exception as error:
                text = error.text if isinstance(error, Refused) else explained(error)
                handle = partial(_refuse, text=text)
        async with self._db.write() as tx:
            await _finish(tx, [row_id])

    async def _visit(self, row_id: int, event: Event, handle: Handler) -> None:
        chat_key, author = event.chat_key, event.author
        async with self._db.write() as tx:
            if (row := await tx.get_one(Incoming, row_id)).handled:
                return  # By a process that has just taken this chat over.
            person = await people.find_person(tx, chat_key.channel, author.id)
            person.name, person.username = author.name, author.username
            if author.language and not person.chose_language:
                person.language = language_of(author.language)
            chat = await people.find_chat(
                tx, chat_key.channel, chat_key.address, chat_key.topic, private=chat_key.private
            )
            chat.language, chat.unreachable = person.language, None
            await handle(HandlerContext(self._services, tx, event, row.received_at, person, chat))
            await _finish(tx, [row_id])


async def _handle(ctx: HandlerContext) -> None:
    event = ctx.event
    written = _COMMAND.fullmatch(event.text.strip()) if isinstance(event, MessageReceived) else None
    command = table.find(ctx.services.registry, written[1].lower()) if written else None
    for_another_bot = written and not command and not ctx.chat.private
    tap = event.data if isinstance(event, ButtonPressed) else None
    action = None if tap is None else await outbox.tapped(ctx.tx, ctx.chat, tap)
    name = action[0] if action else written and written[1].lower()
    anyones = ctx.chat.private and name in table.WITHOUT_ACCESS
    if for_another_bot or not (anyones or await access.admit(ctx)):
        return
    if isinstance(event, ButtonPressed):
        if action is None:
            raise Refused(t("tap.stale"))
        await table.TAPS[str(action[0])](ctx, *action[1:])
    elif written:
        if command is None:
            raise Refused(t("start.unknown", name=written[1]))
        await command.run(ctx, written[2] or "")
    elif not (await replies.handle(ctx, event) or await handoff.relay(ctx, event)):
        await turns.take_turn(ctx, event)


async def _refuse(ctx: HandlerContext, text: Text) -> None:
    # Admitted again, since the first time was undone with the rest.
    if await access.admit(ctx) and not await outbox.is_pending(ctx.tx, ctx.chat, text):
        ctx.reply(text)


async def _finish(tx: Tx, row_ids: Sequence[int]) -> None:
    await tx.execute(
        update(Incoming).where(Incoming.id.in_(row_ids)).values(handled=True, event="")
    )


def _parsed(stored: str) -> Event | None:
    try:
        return EVENT.validate_json(stored)
    except ValidationError:
        log.error("An event in the inbox cannot be read, and is skipped.")
        return None
