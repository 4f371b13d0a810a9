"""Handles /pending and its buttons, which turn the list into an item's card and back."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import exists, select

from bot.chat import access
from bot.chat.commands.tracing import TRACE
from bot.chat.context import HandlerContext
from bot.chat.handoff import handoffs
from bot.chat.pending import items, listing
from bot.chat.pending.items import Group, Item, Kind, Row
from bot.chat.staff import prompts
from bot.locales import Text, joined, t
from bot.runtime import approvals
from bot.runtime.approvals import cards, limits
from bot.store import outbox, people
from bot.store.outbox import Button, Keyboard
from bot.store.tables import Approval, Handoff, Outgoing

TAKE = "take_item"


@dataclass(frozen=True)
class _View:
    text: Text
    buttons: Keyboard
    tag: str
    """A card keeps its own tag here, so that a reply or a decision treats it as any other copy."""
    data_subject: int | None = None


async def command(ctx: HandlerContext, _: str) -> None:
    """Handle /pending: show the staff all that waits, and anyone else their own requests."""
    if ctx.person.is_staff:
        await show_page(ctx)
        return
    ctx.require_privacy()
    still_open = [*await approvals.pending(ctx.tx), *await approvals.awaiting_retry(ctx.tx)]
    own = [joined(["•", x.card["title"]], " ") for x in still_open if x.person_id == ctx.person.id]
    ctx.reply(joined([t("pending.yours"), *own]) if own else t("pending.none"))


async def show_page(ctx: HandlerContext, number: int = 0, *_: int) -> None:
    """Show a page of the list. A stored button may have a second argument, which is unused."""
    await _show_list(ctx, await _waiting(ctx), number)


async def open_item(ctx: HandlerContext, kind: Kind, number: int) -> None:
    waiting = await _waiting(ctx)
    if item := _find(waiting, kind, number):
        await _show_card(ctx, waiting, item, with_files=True)
    else:
        await _show_list(ctx, waiting, 0, t("pending.gone"))


async def open_next(ctx: HandlerContext, group: int, since: str, kind: Kind, number: int) -> None:
    """Open the next item that is this person's to deal with, or else the list."""
    waiting, place = await _waiting(ctx), (group, float(since), kind, number)
    requests = () if ctx.person.is_admin else await approvals.pending(ctx.tx)
    locked = {("approval", x.id) for x in requests if not limits.allows(ctx.person, x)}
    free = (x for x in waiting if x.needs_action and x.taken_by in (None, ctx.person.id))
    if item := next((x for x in free if x.place > place and (x.kind, x.id) not in locked), None):
        await _show_card(ctx, waiting, item, with_files=True)
    else:
        await _show_list(ctx, waiting, 0)


async def take(ctx: HandlerContext, kind: Kind, number: int, seen_with: int) -> None:
    """Take an item, or release one's own.

    `seen_with` is whoever had the item when the button was made, or 0. If that has changed, the tap
    only shows who has it now.
    """
    waiting = await _waiting(ctx)
    if (item := _find(waiting, kind, number)) is None:
        await _show_list(ctx, waiting, 0, t("pending.gone"))
        return
    row = await items.row_of(ctx.tx, item)
    if isinstance(row, Approval | Handoff) and (row.taken_by or 0) == seen_with:
        row.taken_by = None if seen_with == ctx.person.id else ctx.person.id
        if isinstance(row, Approval):
            await cards.update(ctx.tx, row)
        else:
            await _tell_colleagues(ctx, row)
    await _show_card(ctx, waiting, item, with_files=False)


async def _tell_colleagues(ctx: HandlerContext, handoff: Handoff) -> None:
    names = {"who": people.named(handoff.person), "by": people.named(ctx.person)}
    news = t("handoff.taken" if handoff.taken_by else "handoff.released", **names)
    for chat in await people.admin_chats(ctx.tx):
        if chat is not ctx.chat:
            await handoffs.tell_admins(ctx.tx, handoff, news, chat)


async def _waiting(ctx: HandlerContext) -> list[Item]:
    ctx.require_staff_chat()
    return await listing.seen_in(ctx.tx, ctx.chat)


def _find(waiting: Sequence[Item], kind: Kind, number: int) -> Item | None:
    return next((item for item in waiting if (item.kind, item.id) == (kind, number)), None)


async def _show_list(
    ctx: HandlerContext, waiting: Sequence[Item], number: int, lead: Text | None = None
) -> None:
    for item in listing.on_page(waiting, number)[1]:
        if item.group == Group.TASK:
            await ctx.services.approvals.refresh(ctx.tx, await ctx.tx.get_one(Approval, item.id))
    text, buttons = await listing.page(ctx.tx, ctx.chat, waiting, number)
    await _show(ctx, _View(joined([lead, text], "\n\n"), buttons, listing.TAG))


async def _show_card(
    ctx: HandlerContext, waiting: Sequence[Item], item: Item, *, with_files: bool
) -> None:
    await prompts.close(ctx)  # An open prompt would take the words for this card's customer.
    row = await items.row_of(ctx.tx, item)
    card = await _card(ctx, item, row)
    if with_files and isinstance(row, Approval):
        await cards.send_files(ctx.tx, row, cards.files_of(row), ctx.chat)
    elif with_files and isinstance(row, Handoff):
        await handoffs.send_files(ctx.tx, row, ctx.chat)
    after = cards.NEXT, item.group, repr(item.since), item.kind, item.id
    back = Button(t("pending.back"), (cards.LIST, waiting.index(item) // listing.PAGE), stays=True)
    trace = Button(t("pending.trace"), (TRACE, card.tag), stays=True)
    onward = Button(t("pending.next"), after, stays=True)
    navigation = [back, onward] if item.kind == "access" else [back, trace, onward]
    buttons = [*card.buttons, await _take_button(ctx, item, row), navigation]
    await _show(ctx, _View(card.text, buttons, card.tag, card.data_subject))


async def _card(ctx: HandlerContext, item: Item, row: Row) -> _View:
    if isinstance(row, Handoff):
        return _View(*await handoffs.card(ctx.tx, row), handoffs.admins_tag(row), row.person_id)
    if not isinstance(row, Approval):
        return _View(*access.request_card(row), access.tag(row), row.id)
    if item.group == Group.UNDER_WAY:
        return _View(cards.closed_text(row, t("card.under_way")), (), cards.tag(row), row.person_id)
    await ctx.services.approvals.refresh(ctx.tx, row)
    text = await cards.open_text(ctx.tx, row)
    return _View(text, cards.buttons(row), cards.tag(row), row.person_id)


async def _take_button(ctx: HandlerContext, item: Item, row: Row) -> list[Button]:
    if not isinstance(row, Approval | Handoff) or item.group == Group.UNDER_WAY:
        return []
    if len(await people.staff(ctx.tx)) < 2:
        return []
    is_own = row.taken_by == ctx.person.id
    label = "pending.release" if is_own else "pending.take_over" if row.taken_by else "pending.take"
    return [Button(t(label), (TAKE, item.kind, item.id, row.taken_by or 0))]


async def _show(ctx: HandlerContext, view: _View) -> None:
    """Edit the tapped message. If later messages have pushed it up, move it below them instead."""
    tx, tapped = ctx.tx, await ctx.tapped_message()
    if tapped and tapped.tag != listing.TAG and not cards.is_opened_card(tapped):
        # This message has only a copy of the Next button, and must keep its text.
        outbox.edit(tapped, None, outbox.keyboard_of(tapped), whole=True)
        if card := await cards.opened_card(tx, ctx.chat):
            outbox.delete(card)
        tapped = None
    await listing.delete_lists(tx, ctx.chat, but=tapped)
    if tapped and not await _is_buried(ctx, tapped):
        tapped.tag, tapped.person_id = view.tag, view.data_subject
        language = await outbox.card_language(tx, ctx.chat)
        outbox.edit(tapped, view.text, view.buttons, language, whole=True)
        return
    if tapped:
        outbox.delete(tapped)
    await people.tell_admins(
        tx, view.text, view.buttons, tag=view.tag, chat=ctx.chat, data_subject=view.data_subject
    )


async def _is_buried(ctx: HandlerContext, message: Outgoing) -> bool:
    later = exists().where(Outgoing.chat_id == ctx.chat.id, Outgoing.id > message.id)
    return bool(await ctx.tx.scalar(select(later.where(~Outgoing.deleted))))
