"""Passes a customer's messages on to the admins during a hand-off."""

from collections.abc import Sequence

from sqlalchemy import select

from bot import business
from bot.chat import handoff, turns
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.locales import quoted, t
from bot.runtime import run_log
from bot.runtime.actions import Attachment
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import OutgoingFile
from bot.store.tables import Chat, Handoff, Outgoing, Run

MAX_JOINED_LENGTH = 4000
MAX_UNSENT = 12
"""At most this many of a person's messages may wait in the outbox for one admin chat.

The limit leaves room for an album and its text.
"""


async def take(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Relay a message to the admins if its chat is in a hand-off. Return whether it was."""
    case = ctx.handoff if ctx.chat.private else None
    if case is None or await turns.is_awaited(ctx, message):
        return False
    if message.attachment and message.attachment.kind == "voice" and ctx.services.voice_enabled:
        return False  # The voice note is relayed once it has been transcribed.
    for chat in await people.admin_chats(ctx.tx):
        if not chat.unreachable and len(await _unsent_messages(ctx.tx, case, chat)) >= MAX_UNSENT:
            raise Refused(t("handoff.too_fast"))
    hours = business.hours()
    if not (case.unanswered or hours.is_open(ctx.received_at)) and (notice := hours.notice()):
        ctx.reply(notice)
    await handoff.mark_unanswered(ctx.tx, case)
    if not await forward(ctx.tx, case, message.text, message.attachment):
        ctx.reply(t("handoff.no_media"))
    return True


async def take_queued(tx: Tx, turn: Run, files: Sequence[Attachment]) -> bool:
    """Relay a queued turn to the admins if its chat is in a hand-off. Return whether it was."""
    case = await handoff.of(tx, turn.person_id) if turn.chat.private else None
    if case is None:
        return False
    for asking in await run_log.open_questions(tx, turn.chat_id, turn.person_id):
        if run_log.awaits(asking, run_log.question_of(asking), turn.input_text, turn.sent_at):
            return False
    await handoff.mark_unanswered(tx, case)
    for file in files:
        await forward(tx, case, "", file)
    await forward(tx, case, turn.input_text, None)
    if not (turn.input_text.strip() or any(map(outgoing_file, files))):
        run_log.tell(tx, turn, t("handoff.no_media"))
    await history.discard(tx, turn)
    return True


async def forward(tx: Tx, case: Handoff, text: str, file: Attachment | None) -> bool:
    """Send a message to the admins, and return whether all of it could be sent."""
    who = people.named(case.person)
    if outgoing := outgoing_file(file):
        data_subject = case.person.id
        await people.tell_admins(
            tx, who, tag=handoff.admins_tag(case), file=outgoing, data_subject=data_subject
        )
    if text.strip():
        line = f"{who}: {quoted(text, len(text))}"
        for chat in await people.admin_chats(tx):
            # Append to the last unsent message, so that a burst does not delay other people's
            # cards.
            last = [*await _unsent_messages(tx, case, chat)][-1:]
            is_plain = last and not last[0].file and len(last[0].buttons) == 1
            if is_plain and len(last[0].text + line) < MAX_JOINED_LENGTH:
                language = await outbox.card_language(tx, chat)
                outbox.edit(
                    last[0], f"{last[0].text}\n{line}", handoff.admin_buttons(case), language
                )
            else:
                await handoff.tell_admins(tx, case, line, chat)
    return not file or outgoing is not None


async def _unsent_messages(tx: Tx, case: Handoff, chat: Chat) -> Sequence[Outgoing]:
    query = select(Outgoing).filter_by(
        tag=handoff.admins_tag(case), chat_id=chat.id, pending=True, remote_id=None
    )
    return (await tx.scalars(query.order_by(Outgoing.id))).all()


def outgoing_file(file: Attachment | None) -> OutgoingFile | None:
    return file.outgoing if file else None
