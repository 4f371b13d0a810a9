"""Writes the list of /pending: the counts, then a numbered line and a button for each item."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from math import ceil

from babel.dates import format_timedelta
from sqlalchemy import select

from bot.chat.handoff import handoff_log
from bot.chat.pending import items
from bot.chat.pending.items import Item
from bot.clock import now
from bot.locales import Text, clipped, in_each_language, joined, localize, quoted, t
from bot.runtime.approvals import cards, limits
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard, in_rows
from bot.store.tables import Approval, Chat, Handoff, Outgoing, Person

OPEN = "open_item"
TAG = "inbox"
"""The list has this tag. While it shows a card, it has the card's tag instead."""
PAGE, BUTTONS_IN_A_ROW = 10, 5
LINE_LENGTH = 90
MARKS = {
    "urgent": "🚨",
    "approval": "📝",
    "handoff": "🙋",
    "access": "🚪",
    "task": "📌",
    "answered": "💬",
    "under_way": "⏳",
}


async def announce(tx: Tx, lead: Text | None) -> None:
    """Send the list to every chat that gets cards, if anything needs action."""
    for chat in await people.admin_chats(tx):
        waiting = await seen_in(tx, chat)
        if any(item.needs_action for item in waiting):
            text, buttons = await page(tx, chat, waiting, 0)
            await delete_lists(tx, chat)
            await people.tell_admins(tx, joined([lead, text], "\n\n"), buttons, tag=TAG, chat=chat)


async def rewrite_all(tx: Tx) -> None:
    """Bring every list up to date, so that none quotes a person who has been erased."""
    for message in await outbox.tagged(tx, TAG):
        if message.chat_id in await people.admin_chat_ids(tx):
            text, buttons = await page(tx, message.chat, await seen_in(tx, message.chat), 0)
        else:  # A former admin may read no new list.
            text, buttons, message.admins_only = t("forget.erased"), (), False
        outbox.edit(message, text, buttons, await outbox.card_language(tx, message.chat))


async def delete_lists(tx: Tx, chat: Chat, but: Outgoing | None = None) -> None:
    for message in await tx.scalars(select(Outgoing).filter_by(tag=TAG, chat_id=chat.id)):
        if message is not but and not message.deleted:
            outbox.delete(message)


async def seen_in(tx: Tx, chat: Chat) -> list[Item]:
    """Return a chat's items. Only an admin can let someone in, so staff see no access requests."""
    reader = await _reader(tx, chat)
    return await items.waiting(tx, with_access=reader is None or reader.is_admin)


async def _reader(tx: Tx, chat: Chat) -> Person | None:
    """Return the one person who reads this chat, unless it is a group."""
    return await people.get_person(tx, chat.channel, chat.external_id) if chat.private else None


def on_page(waiting: Sequence[Item], number: int) -> tuple[int, Sequence[Item]]:
    """Return the nearest page that exists, and its items."""
    number = max(0, min(number, ceil(len(waiting) / PAGE) - 1))
    return number, waiting[number * PAGE : (number + 1) * PAGE]


async def page(tx: Tx, chat: Chat, waiting: Sequence[Item], number: int) -> tuple[Text, Keyboard]:
    number, shown = on_page(waiting, number)
    if not shown:
        return t("pending.none"), ()
    numbered = list(enumerate(shown, number * PAGE + 1))
    reader = await _reader(tx, chat)
    lines = [await _line(tx, n, item, reader) for n, item in numbered]
    keys = [Button(str(n), (OPEN, item.kind, item.id)) for n, item in numbered]
    refresh = Button(t("pending.refresh"), (cards.LIST, number))
    later = len(waiting) - numbered[-1][0]
    previous = [Button(t("pending.previous"), (cards.LIST, number - 1))] if number else []
    more = [Button(t("pending.more", count=later), (cards.LIST, number + 1))] if later else []
    text = joined([_counts(waiting), *lines, t("pending.how")], "\n\n")
    return text, [*in_rows(keys, BUTTONS_IN_A_ROW), [*previous, refresh, *more]]


def _counts(waiting: Sequence[Item]) -> Text:
    counts = Counter(item.label for item in waiting)
    parts = (t(f"pending.count_{label}", count=count) for label, count in counts.items())
    return t("pending.head", counts=joined(parts, ", "))


async def _line(tx: Tx, number: int, item: Item, reader: Person | None) -> Text:
    row = await items.row_of(tx, item)
    what: Text
    words: Text | None = None
    if isinstance(row, Approval):
        who, what, words = row.person, row.card["title"], _summary(row)
    elif isinstance(row, Handoff):
        who, what = row.person, t("pending.handoff" if row.unanswered else "pending.answered")
        if said := handoff_log.main_question(row) or handoff_log.last_words(row):
            words = quoted(said, LINE_LENGTH)
    else:
        who, what = row, t("pending.access")
    taker = await tx.get(Person, item.taken_by) if item.taken_by else None
    if taker is reader and len(await people.staff(tx)) < 2:
        taker = None
    is_locked = reader and isinstance(row, Approval) and not limits.allows(reader, row)
    facts = [
        _name(who),
        _age(item),
        t("pending.taken", who=_name(taker)) if taker else None,
        t("pending.over_limit") if is_locked and item.needs_action else None,
    ]
    head = joined([f"{number}.", MARKS[item.label], _one_line(what)], " ")
    return joined([head, joined(facts, " · "), words])


def _summary(approval: Approval) -> Text | None:
    """Return what a task is waiting for, or the longest thing that a request's user wrote."""
    if not approval.is_request:
        return _one_line(details) if (details := approval.card["details"]) else None
    messages = cards.messages_of(approval)
    return quoted(max(messages, key=len), LINE_LENGTH) if messages else None


def _one_line(text: Text) -> Text:
    return in_each_language(lambda x: clipped(localize(text, x).partition("\n")[0], LINE_LENGTH))


def _name(person: Person) -> str:
    return people.marked(person, quoted(person.name, 24)) if person.name else people.named(person)


def _age(item: Item) -> Text | None:
    if not item.since:
        return None
    waited = timedelta(seconds=max(now().timestamp() - item.since, 60))
    return in_each_language(
        lambda x: format_timedelta(waited, "minute", threshold=1, format="short", locale=x)
    )
