"""During a hand-off, a person's private messages go to the admins and not to the model."""

import re
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select, update

from bot import business
from bot.chat.context import HandlerContext
from bot.chat.faq import drafts
from bot.chat.handoff import handoff_log
from bot.chat.handoff.handoff_log import Line
from bot.clock import now
from bot.locales import Text, joined, quoted, t
from bot.media.faq import Entry
from bot.runtime import timers
from bot.runtime.approvals import cards
from bot.runtime.dialogue import phrases
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard, OutgoingFile
from bot.store.tables import Chat, Handoff, HandoffWait, Outgoing, Person

REMINDER_TIMER, QUIET_TIMER = TIMERS = "handoff_reminder", "handoff_quiet"
FIRST_REMINDER = timedelta(minutes=30)
NEXT_REMINDER = timedelta(days=1)
QUIET_TIME = timedelta(days=1)
"""An answered chat goes back to the bot once neither side has written for this long."""
LONGEST_UNDELIVERED = timedelta(days=14)
"""A hand-off stays open for this long if its answer cannot be delivered."""
SEND_ENTRY = "faq_send"
SUGGESTED_LENGTH = 700
ERASED = "erased"
"""The tag of a message whose text was erased. Telegram's copy may still hold that text."""


async def hand_back(ctx: HandlerContext, number: int) -> None:
    handoff = await require(ctx.tx, number)
    if handoff.person_id != ctx.person.id:
        ctx.require_staff()
    outbox.send(ctx.tx, await people.private_chat(ctx.tx, handoff.person), t("handoff.ended"))
    names = {"who": people.named(handoff.person), "by": people.named(ctx.person)}
    left = handoff.person_id == ctx.person.id
    news = t("handoff.left" if left else "handoff.returned", **names)
    await people.tell_admins(ctx.tx, news, data_subject=handoff.person_id)
    await drop(ctx.tx, handoff.person_id)


async def end_quiet(tx: Tx, handoff_id: int) -> None:
    """Give an answered chat back to the bot. This handles `QUIET_TIMER`."""
    if (handoff := await tx.get(Handoff, handoff_id)) and not handoff.unanswered:
        chat = await people.private_chat(tx, handoff.person)
        if now() < handoff.since + LONGEST_UNDELIVERED and await _may_still_reply(tx, chat):
            await _end_after_quiet(tx, handoff)
            return
        if not chat.window_is_closed:  # This news is not worth a WhatsApp template.
            outbox.send(tx, chat, t("handoff.went_quiet"))
        await drop(tx, handoff.person_id)


async def _may_still_reply(tx: Tx, chat: Chat) -> bool:
    """Return whether an answer has yet to reach the chat, or its 24-hour window has opened anew."""
    unsent = select(Outgoing.id).filter_by(chat_id=chat.id, pending=True, remote_id=None)
    is_held = await tx.scalar(unsent.where(Outgoing.receipt.is_not(None)).limit(1)) is not None
    return is_held or (chat.reply_until is not None and not chat.window_is_closed)


async def drop(tx: Tx, person_id: int) -> None:
    """End the person's hand-off, if they have one."""
    if handoff := await of(tx, person_id):
        for tag in tags(handoff):
            await outbox.edit_tagged(tx, tag)
        for timer in TIMERS:
            await timers.cancel(tx, timer, handoff.id)
        handoff_log.archive(tx, handoff, handoff_log.read(handoff))
        await tx.delete(handoff)


async def mention(ctx: HandlerContext) -> None:
    """After a command, remind the user that their messages still go to the admins."""
    if ctx.chat.private and (handoff := await of(ctx.tx, ctx.person.id)):
        tell_user(ctx.tx, handoff, ctx.chat, t("handoff.already"))


async def unanswered(tx: Tx) -> Sequence[Handoff]:
    return (await tx.scalars(select(Handoff).where(Handoff.unanswered))).all()


async def card(tx: Tx, handoff: Handoff, head: str | None = None) -> tuple[Text, Keyboard]:
    """Return a hand-off's card as it stands now. `head` is the key of its first line's text."""
    head = head or ("handoff.wanted" if handoff.unanswered else "handoff.with_person")
    taken = await cards.taken_line(tx, handoff.taken_by)
    suggested, send_it = suggestion(handoff)
    lines = handoff_log.shown(handoff)
    parts = [
        joined([t(head, who=people.named(handoff.person)), taken, handoff.note]),
        joined(lines) if lines else None,
        suggested,
        t("handoff.how"),
    ]
    return joined(parts, "\n\n"), [*send_it, *admin_buttons(handoff)]


async def send_files(tx: Tx, handoff: Handoff, chat: Chat) -> None:
    """Send a chat the files that the person has sent since they were last answered."""
    who, tag, subject = people.named(handoff.person), admins_tag(handoff), handoff.person_id
    for file in filter(None, (line.file for line in handoff_log.since_answer(handoff))):
        caption = who if file.takes_caption else ""
        await people.tell_admins(tx, caption, tag=tag, file=file, chat=chat, data_subject=subject)


def suggestion(handoff: Handoff) -> tuple[Text | None, Keyboard]:
    """Return the text and the button that offer the FAQ's closest entry, if one is close."""
    if handoff.suggestion is None:
        return None, ()
    entry = Entry(**handoff.suggestion)
    send_it = Button(t("faq.send_it"), (SEND_ENTRY, handoff.id, entry.key), "primary")
    return t("faq.suggested", words=quoted(entry.text, SUGGESTED_LENGTH)), [[send_it]]


async def withdraw_suggestion(tx: Tx, handoff: Handoff) -> None:
    """Remove the button that sends an entry, so that no second admin sends it too."""
    for message in await outbox.tagged(tx, admins_tag(handoff)):
        outbox.remove_buttons(message, SEND_ENTRY)


async def remind(tx: Tx, handoff_id: int) -> None:
    """Remind the admins of a person who has had no answer. This handles `REMINDER_TIMER`."""
    if (handoff := await tx.get(Handoff, handoff_id)) and handoff.unanswered:
        await _remind_after(tx, handoff, NEXT_REMINDER)
        text, buttons = await card(tx, handoff, "handoff.waiting")
        tag = admins_tag(handoff)
        await people.tell_admins(tx, text, buttons, tag=tag, data_subject=handoff.person_id)


async def mark_answered(tx: Tx, handoff: Handoff, admin: Person, words: str) -> Keyboard:
    """Record an admin's answer, and return the buttons to show once it has been delivered."""
    question, suggested = handoff_log.main_question(handoff), handoff.suggestion
    handoff_log.add(tx, handoff, Line("admin", words if words.strip() else "📎"))
    handoff.unanswered, handoff.needs_search, handoff.suggestion = False, False, None
    handoff.since, handoff.taken_by = now(), handoff.taken_by or admin.id
    await timers.cancel(tx, REMINDER_TIMER, handoff.id)
    await _end_after_quiet(tx, handoff)
    first_wait = update(HandoffWait).filter_by(id=handoff.id, answered_at=None)
    await tx.execute(first_wait.values(answered_at=now()))
    if suggested:
        await withdraw_suggestion(tx, handoff)
    if suggested and words == Entry(**suggested).text:
        return []
    return await drafts.offer(tx, admin, handoff.faq_folder, handoff.person, question, words)


async def record(tx: Tx, handoff: Handoff, text: str, file: OutgoingFile | None) -> None:
    """Record a message from the person. Mere thanks for an answer need no further answer."""
    handoff_log.add(tx, handoff, Line("user", text, file, needs_answer=True))
    if not (handoff.unanswered or file) and _is_only_thanks(text):
        await _end_after_quiet(tx, handoff)
    else:
        await mark_unanswered(tx, handoff)


def _is_only_thanks(text: str) -> bool:
    return "?" not in text and phrases.is_only(text, "thanks")


async def mark_unanswered(tx: Tx, handoff: Handoff) -> None:
    handoff.needs_search = bool(handoff.faq_folder)
    if not handoff.unanswered:
        handoff.unanswered, handoff.since = True, now()
        await timers.cancel(tx, QUIET_TIMER, handoff.id)
        await _remind_after(tx, handoff, FIRST_REMINDER)


async def _end_after_quiet(tx: Tx, handoff: Handoff) -> None:
    due_at = business.hours().deadline(now() + QUIET_TIME)
    await timers.schedule(tx, QUIET_TIMER, handoff.id, due_at)


async def _remind_after(tx: Tx, handoff: Handoff, wait: timedelta) -> None:
    await timers.schedule(tx, REMINDER_TIMER, handoff.id, business.hours().next_open(now() + wait))


def tell_user(
    tx: Tx, handoff: Handoff, chat: Chat, text: Text, file: OutgoingFile | None = None
) -> Outgoing:
    leave = Button(t("handoff.leave"), ("hand_back", handoff.id))
    return outbox.send(tx, chat, text, [[leave]], tag=_users_tag(handoff), file=file)


async def tell_admins(
    tx: Tx, handoff: Handoff, text: Text, chat: Chat | None = None, more: Keyboard = ()
) -> None:
    buttons, data_subject = [*admin_buttons(handoff), *more], handoff.person.id
    await people.tell_admins(
        tx, text, buttons, tag=admins_tag(handoff), chat=chat, data_subject=data_subject
    )


def admin_buttons(handoff: Handoff) -> Keyboard:
    buttons = [
        Button(t("handoff.answer"), ("answer_user", handoff.id)),
        Button(t("handoff.hand_back"), ("hand_back", handoff.id)),
    ]
    return [buttons]


async def of(tx: Tx, person_id: int) -> Handoff | None:
    return await tx.scalar(select(Handoff).filter_by(person_id=person_id))


async def require(tx: Tx, number: int) -> Handoff:
    if (handoff := await tx.get(Handoff, number)) is None:
        raise Refused(t("handoff.over"))
    return handoff


def tags(handoff: Handoff) -> tuple[str, str]:
    return admins_tag(handoff), _users_tag(handoff)


def admins_tag(handoff: Handoff) -> str:
    return f"handoff:{handoff.id}"


def id_in(tag: str | None) -> int | None:
    """Return the id of the hand-off if this is its `admins_tag`."""
    match = re.fullmatch(r"handoff:(\d+)", tag or "")
    return int(match[1]) if match else None


def _users_tag(handoff: Handoff) -> str:
    return f"{admins_tag(handoff)}:user"
