"""Implements /pending."""

from collections.abc import Sequence
from functools import partial

from bot.chat import access, handoff
from bot.chat.context import HandlerContext
from bot.locales import Text, joined, t
from bot.runtime import approvals, cards
from bot.store import people
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Approval, Chat

CARDS_AT_ONCE = 5


async def pending(ctx: HandlerContext, _: str) -> None:
    """Handle /pending: send an admin the cards again, or show anyone else their own requests."""
    if ctx.person.is_staff:
        await more_cards(ctx)
        return
    ctx.require_privacy()
    still_open = [*await approvals.pending(ctx.tx), *await approvals.awaiting_retry(ctx.tx)]
    own = [approval for approval in still_open if approval.person_id == ctx.person.id]
    ctx.reply(joined([t("pending.yours"), *_titles(own)]) if own else t("pending.none"))


def _titles(requests: Sequence[Approval]) -> list[Text]:
    return [joined(["•", approval.card["title"]], " ") for approval in requests]


async def more_cards(ctx: HandlerContext, *after: int) -> None:
    ctx.require_staff_chat()
    await ctx.services.approvals.refresh(ctx.tx)
    if slow := [] if after else await approvals.awaiting_retry(ctx.tx):
        ctx.reply_to_admins(joined([t("pending.under_way"), *_titles(slow)]))
    if not await show_waiting(ctx.tx, None, ctx.chat, after) and not slow:
        ctx.reply(t("pending.none"))


async def show_waiting(
    tx: Tx, lead: Text | None, chat: Chat | None = None, after: tuple[int, ...] = ()
) -> bool:
    """Send the next few cards that wait for an admin. Return False if there are none."""
    shows = {
        **{
            (-1 if cards.is_urgent(x) else 0, x.id): partial(cards.show, tx, x, chat)
            for x in await approvals.pending(tx)
        },
        **{(1, x.id): partial(handoff.show, tx, x, chat) for x in await handoff.unanswered(tx)},
        **{
            (2, x.id): partial(access.request_access, tx, x, chat)
            for x in await access.access_requests(tx)
        },
    }
    waiting = sorted(key for key in shows if key > after)
    if waiting and lead:
        await people.tell_admins(tx, lead, chat=chat)
    for key in waiting[:CARDS_AT_ONCE]:
        await shows[key]()
    if later := waiting[CARDS_AT_ONCE:]:
        more = Button(t("pending.show"), ("pending", *waiting[CARDS_AT_ONCE - 1]))
        await people.tell_admins(tx, t("pending.more", count=len(later)), [[more]], chat=chat)
    return bool(waiting)
