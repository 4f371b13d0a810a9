"""Passes a customer's messages on to the admins during a hand-off.

These messages are held for a moment, so that a burst becomes one message. They also let cards and
the admins' own commands go first.
"""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select

from bot import business
from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.chat.handoff import handoff_log, handoffs
from bot.chat.handoff.handoff_log import Line
from bot.clock import now
from bot.locales import Text, joined, localize, quoted, t
from bot.runtime import lifecycle, run_questions
from bot.runtime.actions import Attachment
from bot.runtime.dialogue import phrases, said
from bot.runtime.dialogue.said import Said
from bot.runtime.prompt import history
from bot.runtime.steps import needed_approval
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import LONGEST_HOLD, OutgoingFile
from bot.store.tables import Chat, Handoff, Outgoing, Run

BURST_GAP = timedelta(seconds=2)
"""A message is held this long after its last line, in case another follows."""
MAX_JOINED_LENGTH = 4000
MAX_UNSENT = 12
"""At most this many of a person's messages may wait in the outbox for one admin chat.

The limit leaves room for an album and its text.
"""
MAX_REPLIED_TO = 80
EARLIER = timedelta(days=1)
"""A new hand-off gets the words and files of an unfinished request that is at most this old."""


async def take(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Relay a message to the admins if its chat is in a hand-off. Return whether it was."""
    handoff = ctx.handoff if ctx.chat.private else None
    if handoff is None or (not message.edited and await turns.is_awaited(ctx, message)):
        return False
    is_speech = message.attachment and message.attachment.has_speech and not message.edited
    if is_speech and ctx.services.voice_enabled:
        return False  # The recording is relayed once it has been transcribed.
    for chat in await people.admin_chats(ctx.tx):
        if (
            not chat.unreachable
            and len(await _unsent_messages(ctx.tx, handoff, chat)) >= MAX_UNSENT
        ):
            raise Refused(t("handoff.too_fast"))
    if message.words.strip() or message.file:
        hours, was_waiting = business.hours(), handoff.unanswered
        await handoffs.record(
            ctx.tx, handoff, message.marked(ctx.chat.language).words, message.file
        )
        begins_to_wait = handoff.unanswered and not was_waiting
        if begins_to_wait and not hours.is_open(ctx.received_at) and (notice := hours.notice()):
            ctx.reply(notice)
        await forward(ctx.tx, handoff, message.words, message.file, _note(message))
    if not message.can_be_passed_on:
        ctx.reply(t("handoff.no_media"))
    elif message.location and message.location.is_live:
        ctx.reply(t("handoff.live_location"))
    return True


def _note(message: MessageReceived) -> Text | None:
    """Return what an admin must know in order to read this message rightly."""
    if message.edited:
        return t("handoff.edited")
    if message.forwarded_from is not None:
        return t("handoff.forwarded", name=quoted(message.forwarded_from, 64))
    if message.quote:
        return t("handoff.in_reply", words=quoted(message.quote, MAX_REPLIED_TO))
    return None


async def take_queued(tx: Tx, turn: Run, files: Sequence[Attachment]) -> bool:
    """Relay a queued turn to the admins if its chat is in a hand-off. Return whether it was."""
    handoff = await handoffs.of(tx, turn.person_id) if turn.chat.private else None
    if handoff is None:
        return False
    for asking in await run_questions.open_questions(tx, turn.chat_id, turn.person_id):
        question = run_questions.question_of(asking)
        if run_questions.awaits(asking, question, turn.input_text, turn.sent_at):
            return False
    for file in files:
        await handoffs.record(tx, handoff, file.words, file.outgoing)
    await handoffs.record(tx, handoff, turn.input_text, None)
    await _forward_all(tx, handoff, [turn.input_text], files)
    if any(file.kind == "other" for file in files):
        lifecycle.tell(tx, turn, t("handoff.no_media"))
    await history.discard(tx, turn)
    return True


async def forward_earlier(tx: Tx, handoff: Handoff, run: Run, card: Text) -> None:
    """Send what the customer said and sent before this run began the hand-off.

    The admins get everything since the customer's last request, except the words that the
    hand-off's card shows in full.
    """
    # Holding the hand-off's card lets the cards of requests go first.
    for chat in await people.admin_chats(tx):
        for unsent in await _unsent_messages(tx, handoff, chat):
            unsent.held_until = now()
    earlier = [*await said.earlier_runs(tx, run)]
    last = None if earlier else await said.last_step(tx, run)
    if last and now() - last.run.created_at < EARLIER:
        earlier = [last.run, *await said.earlier_runs(tx, last.run)]
    words: list[str] = []
    files: list[Attachment] = []
    for each in run, *earlier:
        if each is not run and any(map(needed_approval, each.steps)):
            break
        so_far = Said.so_far(each)
        words[:0], files[:0] = so_far.words, so_far.files
    shown = localize(card, "en")
    informative = [x for x in dict.fromkeys(words) if not phrases.is_small_talk(x)]
    missing = [x for x in informative if quoted(x, len(x))[1:] not in shown]
    files = [*dict.fromkeys(files)]
    handoff_log.add(tx, handoff, *(Line("user", file.words, file.outgoing) for file in files))
    await _forward_all(tx, handoff, missing, files, t("handoff.earlier"))


async def _forward_all(
    tx: Tx,
    handoff: Handoff,
    texts: Sequence[str],
    files: Sequence[Attachment],
    note: Text | None = None,
) -> None:
    for file in files:
        await forward(tx, handoff, file.words, file.outgoing, note)
    for text in texts:
        await forward(tx, handoff, text, None, note)


async def forward(
    tx: Tx, handoff: Handoff, text: str, file: OutgoingFile | None, note: Text | None = None
) -> None:
    """Send the admins a customer's file and words.

    The words are never a caption, because /forget could not erase them there.
    """
    who = people.named(handoff.person)
    words: Text | None = quoted(text, len(text)) if text.strip() else None
    if file and not (words or file.takes_caption):
        words = t("handoff.a_file")
    for chat in await people.admin_chats(tx):
        language = await outbox.card_language(tx, chat)
        if file:
            caption = joined([who, None if words else note], " ") if file.takes_caption else ""
            _hold(_add(tx, handoff, chat, localize(caption, language), file))
        if words:
            await _add_line(tx, handoff, chat, localize(joined([note, words], " "), language))


async def _add_line(tx: Tx, handoff: Handoff, chat: Chat, line: str) -> None:
    """Add a line to the customer's last message for this chat if that is unsent, or start one."""
    last = next(reversed(await _unsent_messages(tx, handoff, chat)), None)
    start = f"{people.named(handoff.person)}: "
    if last and last.text.startswith(start) and len(last.text + line) < MAX_JOINED_LENGTH:
        text = f"{last.text}\n{line}"
    else:
        text = start + line
        last = _add(tx, handoff, chat, text)
        await tx.flush()
    outbox.edit(last, text, handoffs.admin_buttons(handoff), await outbox.card_language(tx, chat))
    _hold(last)


def _add(
    tx: Tx, handoff: Handoff, chat: Chat, text: str, file: OutgoingFile | None = None
) -> Outgoing:
    tag, person_id = handoffs.admins_tag(handoff), handoff.person.id
    return outbox.send(tx, chat, text, tag=tag, file=file, data_subject=person_id, admins_only=True)


def _hold(message: Outgoing) -> None:
    message.held_until = min(now() + BURST_GAP, (message.created_at or now()) + LONGEST_HOLD)


async def _unsent_messages(tx: Tx, handoff: Handoff, chat: Chat) -> Sequence[Outgoing]:
    query = select(Outgoing).filter_by(
        tag=handoffs.admins_tag(handoff), chat_id=chat.id, pending=True, remote_id=None
    )
    return (await tx.scalars(query.order_by(Outgoing.id))).all()
