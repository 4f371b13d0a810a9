"""/cards makes a group the admins' group, for as long as its sender remains an admin."""

from sqlalchemy import select

from bot.chat.context import HandlerContext
from bot.chat.pending import listing
from bot.locales import t
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.tables import Chat, Outgoing


async def toggle(ctx: HandlerContext, _: str) -> None:
    """Handle /cards: make this group the admins' group, or an ordinary group again."""
    ctx.require_admin()
    chat = ctx.chat
    if chat.private:
        raise Refused(t("pending.in_a_group"))
    if chat.is_admin_group:
        ctx.reply(t("pending.cards_off"))
        await _close(ctx.tx, chat)
        await listing.announce(ctx.tx, t("pending.moved"))
    else:
        chat.is_admin_group, chat.cards_admin_id = True, ctx.person.id
        ctx.reply(t("pending.cards_on"))


async def close_lapsed(tx: Tx) -> None:
    """Stop the cards in each group whose admin was removed, or was never recorded."""
    groups = await tx.scalars(select(Chat).where(Chat.is_admin_group))
    valid = await people.admin_groups(tx)
    if lapsed := [group for group in groups if group not in valid]:
        for group in lapsed:
            why = "admin_removed" if group.cards_admin_id else "admin_unknown"
            outbox.send(tx, group, t(f"pending.{why}"))
            await _close(tx, group)
        await people.tell_admins(tx, t("pending.group_lapsed"))
        await listing.announce(tx, None)


async def _close(tx: Tx, group: Chat) -> None:
    """Stop a group's cards. Its unsent alerts and hand-off messages go to each admin instead."""
    group.is_admin_group, group.cards_admin_id = False, None
    chats = [chat for chat in await people.admin_chats(tx) if chat.private]
    unsent = select(Outgoing).filter_by(chat=group, admins_only=True, pending=True, remote_id=None)
    for row in list(await tx.scalars(unsent.order_by(Outgoing.id))):
        # Cards and their photos are not copied, because /pending lists them.
        if row.tag.startswith("handoff:") if row.tag else not (row.file or row.buttons):
            copied = "person_id", "admins_only", "text", "file", "buttons", "tag"
            values = {name: getattr(row, name) for name in copied}
            tx.add_all(Outgoing(chat=chat, **values) for chat in chats)
        await tx.delete(row)
