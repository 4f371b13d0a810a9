"""During a hand-off, a person's private messages go to the admins and not to the model."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select

from bot import business
from bot.chat.context import HandlerContext
from bot.clock import now
from bot.locales import Text, t
from bot.runtime import timers
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard, OutgoingFile
from bot.store.tables import Chat, Handoff, Outgoing, Person

REMINDER_TIMER = "handoff_reminder"
FIRST_REMINDER = timedelta(minutes=30)
NEXT_REMINDER = timedelta(days=1)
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


async def drop(tx: Tx, person_id: int) -> bool:
    """End the person's hand-off, and return whether they had one."""
    if handoff := await of(tx, person_id):
        for tag in tags(handoff):
            await outbox.edit_tagged(tx, tag)
        await timers.cancel(tx, REMINDER_TIMER, handoff.id)
        await tx.delete(handoff)
    return handoff is not None


async def mention(ctx: HandlerContext) -> None:
    """After a command, remind the user that their messages still go to the admins."""
    if ctx.chat.private and (handoff := await of(ctx.tx, ctx.person.id)):
        tell_user(ctx.tx, handoff, ctx.chat, t("handoff.already"))


async def unanswered(tx: Tx) -> Sequence[Handoff]:
    return (await tx.scalars(select(Handoff).where(Handoff.unanswered))).all()


async def show(tx: Tx, handoff: Handoff, chat: Chat | None = None) -> None:
    await tell_admins(tx, handoff, t("handoff.waiting", who=people.named(handoff.person)), chat)


async def remind(tx: Tx, handoff_id: int) -> None:
    """Remind the admins of a person who has had no answer. This handles `REMINDER_TIMER`."""
    if (handoff := await tx.get(Handoff, handoff_id)) and handoff.unanswered:
        await _remind_after(tx, handoff, NEXT_REMINDER)
        await show(tx, handoff)


async def mark_answered(tx: Tx, handoff: Handoff, admin: Person, words: str) -> Keyboard:
    """Record an admin's answer, and return the buttons to show once it has been delivered."""
    handoff.unanswered = False
    await timers.cancel(tx, REMINDER_TIMER, handoff.id)
    return []


async def mark_unanswered(tx: Tx, handoff: Handoff) -> None:
    if not handoff.unanswered:
        handoff.unanswered = True
        await _remind_after(tx, handoff, FIRST_REMINDER)


async def _remind_after(tx: Tx, handoff: Handoff, wait: timedelta) -> None:
    await timers.schedule(tx, REMINDER_TIMER, handoff.id, business.hours().next_open(now() + wait))


def tell_user(
    tx: Tx, handoff: Handoff, chat: Chat, text: Text, file: OutgoingFile | None = None
) -> Outgoing:
    leave = Button(t("handoff.leave"), ("hand_back", handoff.id))
    return outbox.send(tx, chat, text, [[leave]], tag=_users_tag(handoff), file=file)


async def tell_admins(
    tx: Tx, handoff: Handoff, text: Text, chat: Chat | None = None, topics: Keyboard = ()
) -> None:
    buttons, data_subject = [*admin_buttons(handoff), *topics], handoff.person.id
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


def _users_tag(handoff: Handoff) -> str:
    return f"{admins_tag(handoff)}:user"
