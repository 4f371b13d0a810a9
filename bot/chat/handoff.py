"""During a hand-off, a person's private messages go to the admins and not to the model."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select

from bot.chat import teaching, turns
from bot.chat.context import HandlerContext, Services
from bot.chat.events import MessageReceived
from bot.clock import now
from bot.locales import Text, joined, quoted, t
from bot.runtime import run_log, steps, timers
from bot.runtime.actions import Attachment
from bot.runtime.prompt import history
from bot.runtime.said import Said
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused
from bot.runtime.tools.executor import open_calls
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard, OutgoingFile
from bot.store.tables import Chat, Handoff, Outgoing, Person, Run, RunState, StepKind, StepState

REMINDER_TIMER = "handoff_reminder"
FIRST_REMINDER = timedelta(minutes=30)
NEXT_REMINDER = timedelta(days=1)
TRANSCRIPT_LINES = 12
MAX_JOINED_LENGTH = 4000
MAX_UNSENT = 12
"""At most this many of a person's messages may wait in the outbox for one admin chat.

The limit leaves room for an album and its text.
"""
ERASED = "erased"
"""The tag of a message whose text was erased. Telegram's copy may still hold that text."""


async def hand_over(ctx: Context, note: Text | None = None) -> None:
    """Hand the user's private chat to the admins, who get its latest turns and this note."""
    async with ctx.write() as tx:
        if not await people.admins(tx):
            raise Refused(t("handoff.nobody"))
        person = await tx.get_one(Person, ctx.user.id)
        chat = await people.private_chat(tx, person)
        if await of(tx, person.id):
            outbox.send(tx, chat, t("handoff.already"))
            return
        handoff = Handoff(person=person)
        tx.add(handoff)
        await tx.flush()
        await _mark_unanswered(tx, handoff)
        head = t("handoff.wanted", who=ctx.user.label)
        question, topics = await teaching.offer(tx, ctx.service(Services).agents, chat)
        run = await tx.get(Run, ctx.run_id)
        said = Said.so_far(run) if run and run.workflow else Said()
        for file in said.files:
            await _forward_to_admins(tx, handoff, "", file)
        lines = await _transcript(tx, chat, said.opening)
        card = joined([joined([head, note, *lines]), question], "\n\n")
        await _tell_admins(tx, handoff, card, topics=topics)
        await _stop_bot_replies(tx, chat, person)
        queued = select(Run).filter_by(chat_id=chat.id, state=RunState.QUEUED).order_by(Run.id)
        for turn in list(await tx.scalars(queued)):
            if not turn.pending_attachments:
                await relay_queued_turn(
                    tx, turn, [Attachment(**turn.attachment)] if turn.attachment else []
                )
        tell_user(tx, handoff, chat, t("handoff.begun"))


async def relay_queued_turn(tx: Tx, turn: Run, files: Sequence[Attachment]) -> bool:
    """Relay a queued turn to the admins if its chat is in a hand-off. Return whether it was."""
    handoff = await of(tx, turn.person_id) if turn.chat.private else None
    if handoff is None:
        return False
    for asking in await run_log.open_questions(tx, turn.chat_id, turn.person_id):
        if run_log.awaits(asking, run_log.question_of(asking), turn.input_text, turn.sent_at):
            return False
    await _mark_unanswered(tx, handoff)
    for file in files:
        await _forward_to_admins(tx, handoff, "", file)
    await _forward_to_admins(tx, handoff, turn.input_text, None)
    if not (turn.input_text.strip() or any(map(outgoing_file, files))):
        run_log.tell(tx, turn, t("handoff.no_media"))
    await history.discard(tx, turn)
    return True


async def relay(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Relay a message to the admins if its chat is in a hand-off. Return whether it was."""
    handoff = ctx.handoff if ctx.chat.private else None
    if handoff is None or await turns.is_awaited(ctx, message):
        return False
    if message.attachment and message.attachment.kind == "voice" and ctx.services.voice_enabled:
        return False  # The voice note is relayed once it has been transcribed.
    for chat in await people.admin_chats(ctx.tx):
        if (
            not chat.unreachable
            and len(await _unsent_messages(ctx.tx, handoff, chat)) >= MAX_UNSENT
        ):
            raise Refused(t("handoff.too_fast"))
    await _mark_unanswered(ctx.tx, handoff)
    if not await _forward_to_admins(ctx.tx, handoff, message.text, message.attachment):
        ctx.reply(t("handoff.no_media"))
    return True


async def hand_back(ctx: HandlerContext, number: int) -> None:
    handoff = await require(ctx.tx, number)
    if handoff.person_id != ctx.person.id:
        ctx.require_admin()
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
    await _tell_admins(tx, handoff, t("handoff.waiting", who=people.named(handoff.person)), chat)


async def remind(tx: Tx, handoff_id: int) -> None:
    """Remind the admins of a person who has had no answer. This handles `REMINDER_TIMER`."""
    if (handoff := await tx.get(Handoff, handoff_id)) and handoff.unanswered:
        await timers.schedule(tx, REMINDER_TIMER, handoff.id, now() + NEXT_REMINDER)
        await show(tx, handoff)


async def mark_answered(tx: Tx, handoff: Handoff) -> None:
    handoff.unanswered = False
    await timers.cancel(tx, REMINDER_TIMER, handoff.id)


async def _mark_unanswered(tx: Tx, handoff: Handoff) -> None:
    if not handoff.unanswered:
        handoff.unanswered = True
        await timers.schedule(tx, REMINDER_TIMER, handoff.id, now() + FIRST_REMINDER)


async def _stop_bot_replies(tx: Tx, chat: Chat, person: Person) -> None:
    """End the bot's open questions, and any reply that the model is writing."""
    writing = select(Run).filter_by(chat_id=chat.id, state=RunState.READY, workflow=None)
    for run in [*await tx.scalars(writing), *await run_log.open_questions(tx, chat.id, person.id)]:
        if not open_calls(run):
            await run_log.end(tx, run, RunState.STOPPED)


async def _forward_to_admins(tx: Tx, handoff: Handoff, text: str, file: Attachment | None) -> bool:
    """Send a message to the admins, and return whether all of it could be sent."""
    who = people.named(handoff.person)
    if outgoing := outgoing_file(file):
        data_subject = handoff.person.id
        await people.tell_admins(
            tx, who, tag=admins_tag(handoff), file=outgoing, data_subject=data_subject
        )
    if text.strip():
        line = f"{who}: {quoted(text, len(text))}"
        for chat in await people.admin_chats(tx):
            # Append to the last unsent message, so that a burst does not delay other people's
            # cards.
            last = [*await _unsent_messages(tx, handoff, chat)][-1:]
            is_plain = last and not last[0].file and len(last[0].buttons) == 1
            if is_plain and len(last[0].text + line) < MAX_JOINED_LENGTH:
                language = await outbox.card_language(tx, chat)
                outbox.edit(last[0], f"{last[0].text}\n{line}", _admin_buttons(handoff), language)
            else:
                await _tell_admins(tx, handoff, line, chat)
    return not file or outgoing is not None


async def _unsent_messages(tx: Tx, handoff: Handoff, chat: Chat) -> Sequence[Outgoing]:
    query = select(Outgoing).filter_by(
        tag=admins_tag(handoff), chat_id=chat.id, pending=True, remote_id=None
    )
    return (await tx.scalars(query.order_by(Outgoing.id))).all()


def tell_user(
    tx: Tx, handoff: Handoff, chat: Chat, text: Text, file: OutgoingFile | None = None
) -> None:
    leave = Button(t("handoff.leave"), ("hand_back", handoff.id))
    outbox.send(tx, chat, text, [[leave]], tag=_users_tag(handoff), file=file)


async def _tell_admins(
    tx: Tx, handoff: Handoff, text: Text, chat: Chat | None = None, topics: Keyboard = ()
) -> None:
    buttons, data_subject = [*_admin_buttons(handoff), *topics], handoff.person.id
    await people.tell_admins(
        tx, text, buttons, tag=admins_tag(handoff), chat=chat, data_subject=data_subject
    )


def _admin_buttons(handoff: Handoff) -> Keyboard:
    buttons = [
        Button(t("handoff.answer"), ("answer_user", handoff.id)),
        Button(t("handoff.hand_back"), ("hand_back", handoff.id)),
    ]
    return [buttons]


async def _transcript(tx: Tx, chat: Chat, opening: str) -> list[Text]:
    """Return the chat's last lines, after the opening message if they no longer include it."""
    recent = select(Run).where(Run.chat_id == chat.id, Run.created_at > now() - timedelta(days=1))
    started = recent.where(Run.state != RunState.QUEUED, Run.parent_approval_id.is_(None))
    started = started.where(Run.subject_id.is_(None))  # An admin's prompts name other people.
    said: list[tuple[str, str]] = []
    for run in reversed(list(await tx.scalars(started.order_by(Run.id.desc()).limit(6)))):
        said.append(
            ("user", run.input_text if run.conversation else f"/{run.workflow} {run.input_text}")
        )
        for step in run.steps:
            said.append(("bot", steps.sent_text(step) or ""))
            if step.kind == StepKind.REPLY:
                said.append(("bot", steps.ReplyStep.of(step).note))
            elif step.kind == StepKind.ASK and step.state == StepState.OK:
                answer, _ = steps.answer_of(step)
                said.append(("user", steps.QuestionStep.of(step).choices.get(answer, answer)))
    shown = [(side, text) for side, text in said if text][-TRANSCRIPT_LINES:]
    if not any(opening in text for _, text in shown):
        shown.insert(0, ("user", opening))
    lines = [t(f"handoff.{side}", words=quoted(text, 200)) for side, text in shown if text]
    return ["", *lines, "", t("handoff.how")]


async def of(tx: Tx, person_id: int) -> Handoff | None:
    return await tx.scalar(select(Handoff).filter_by(person_id=person_id))


async def require(tx: Tx, number: int) -> Handoff:
    if (handoff := await tx.get(Handoff, number)) is None:
        raise Refused(t("handoff.over"))
    return handoff


def outgoing_file(file: Attachment | None) -> OutgoingFile | None:
    return file.outgoing if file else None


def tags(handoff: Handoff) -> tuple[str, str]:
    return admins_tag(handoff), _users_tag(handoff)


def admins_tag(handoff: Handoff) -> str:
    return f"handoff:{handoff.id}"


def _users_tag(handoff: Handoff) -> str:
    return f"{admins_tag(handoff)}:user"
