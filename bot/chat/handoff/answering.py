"""Passes an admin's words and files on to a customer.

The admin replies to a message about that customer, or taps a button that asks for the answer.
"""

import secrets
from datetime import timedelta
from typing import Literal

from sqlalchemy import select

from bot.chat import conversations, turns
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.chat.handoff import handoffs
from bot.chat.staff import prompts
from bot.clock import now
from bot.locales import Text, joined, quoted, t
from bot.runtime import lifecycle, run_questions
from bot.runtime.approvals import cards
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow
from bot.store import outbox, people, receipts
from bot.store.chat_key import ChatKey
from bot.store.database import Tx
from bot.store.outbox import Button, FileKind, OutgoingFile
from bot.store.tables import RUNNABLE, Chat, Handoff, Outgoing, Person, Role, Run, RunState

Recipient = int | str
"""A recipient is a hand-off's number, which is valid while that lasts, or `person:ID`."""

FOLLOW_UP = timedelta(minutes=2)
"""A file that comes this soon after an answer may be meant for the same customer."""
ALBUM_GAP = timedelta(seconds=2)
_ANSWERED_BY_FILE = "\n"
"""This answer closes a prompt whose file has been dealt with. Nobody can type it."""


async def send(
    tx: Tx,
    admin: Person,
    origin: Chat,
    customer: Person,
    text: str,
    file: OutgoingFile | None = None,
) -> None:
    """Send an admin's message to a customer. The `origin` chat is told whether it arrives.

    A customer who was with the bot is now in a hand-off, so that their reply reaches a person.
    """
    if not admin.is_staff:
        raise Refused(t("access.admins_only"))
    who = people.named(customer)
    if customer.role == Role.BLOCKED:
        raise Refused(t("handoff.blocked", who=who))
    if (handoff := await handoffs.of(tx, customer.id)) is None:
        tx.add(handoff := Handoff(person=customer))
        await tx.flush()
    to_faq = await handoffs.mark_answered(tx, handoff, admin, text)
    buttons = [*to_faq, *await cards.next_button(tx, origin)]
    chat, tag = await people.private_chat(tx, customer), handoffs.admins_tag(handoff)
    message = handoffs.tell_user(tx, handoff, chat, t("handoff.staff", words=text), file)
    await receipts.request(tx, message, origin, tag=tag, buttons=buttons)
    words = quoted(text) if text.strip() else t("handoff.a_file")
    copy = t("handoff.answered", words=words, who=who, by=people.named(admin))
    for other in await people.admin_chats(tx):  # The copy keeps two admins from both answering.
        if other.private and other.key != ChatKey(admin.channel, admin.external_id):
            await people.tell_admins(tx, copy, tag=tag, chat=other, data_subject=customer.id)


async def reply(
    ctx: HandlerContext, customer: Person, message: MessageReceived, *, confirm: bool = False
) -> None:
    """Send an admin's message to the customer.

    In a group, always ask for confirmation first, because it may be meant for a colleague.
    """
    ctx.require_staff_chat()
    if not message.can_be_passed_on:
        raise Refused(t("handoff.no_media"))
    language = (await people.private_chat(ctx.tx, customer)).language
    text, file = message.marked(language).words, message.file
    if confirm or not ctx.chat.private:
        await _ask_to_confirm(ctx, customer, text, file)
    else:
        await send(ctx.tx, ctx.person, ctx.chat, customer, text, file)
    if message.location and message.location.is_live:
        ctx.reply(t("handoff.live_location"))


async def take_file(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Handle an admin's file, sticker or location, if it is for a customer. Return whether it is.

    A prompt's workflow gets only words, so this function takes everything else.
    """
    if not (ctx.in_staff_chat and (message.attachment or message.sticker or message.location)):
        return False
    latest = await turns.latest(ctx)
    prompt = await prompts.find(ctx)
    if prompt and prompt.chat_id == ctx.chat.id:
        if prompt.workflow == answer_user.name:
            await _answer_prompt(ctx, prompt, message, has_words=latest is not prompt)
            return True
        if not message.attachment or message.attachment.kind == "voice":
            return False
        ctx.reply(t("prompt.words_only"))
        if prompt.workflow == "decide_in_words" and prompt.subject_id:
            await reply(ctx, await ctx.tx.get_one(Person, prompt.subject_id), message, confirm=True)
        return True
    if not ctx.chat.private or _opens_a_workflow(ctx, message):
        return False
    if await _follow_up(ctx, message, latest):
        return True
    if latest and latest.workflow == answer_user.name and latest.state == RunState.READY:
        # The admin's words have answered the prompt, and are about to be sent.
        await reply(ctx, await _customer(ctx.tx, latest.input_text), message, confirm=True)
        return True
    return False


async def take_unaddressed(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Offer to send a message that an admin has simply written under one about a hand-off.

    Return whether it was offered. The bot would otherwise answer the admin as a customer.
    """
    if not (ctx.person.is_staff and ctx.chat.private) or _opens_a_workflow(ctx, message):
        return False
    if (about := await _last_about_a_handoff(ctx)) is None:
        return False
    handoff = await ctx.tx.get(Handoff, handoffs.id_in(about.tag))
    if handoff is None or handoff.person_id == ctx.person.id:
        return False
    if message.attachment and not handoff.unanswered:
        return False  # `take_file` has taken any file that follows an answer closely.
    latest = await turns.latest(ctx)
    is_with_bot = latest and (latest.start_at > about.created_at or latest.state in RUNNABLE)
    if is_with_bot or await prompts.find(ctx) or await turns.is_awaited(ctx, message):
        return False
    await reply(ctx, handoff.person, message, confirm=True)
    return True


async def _last_about_a_handoff(ctx: HandlerContext) -> Outgoing | None:
    """Return the chat's last message if it is about a hand-off. Unconfirmed answers don't count."""
    kept = select(Outgoing).filter_by(chat_id=ctx.chat.id, deleted=False)
    seen = kept.where(Outgoing.remote_id.is_not(None)).order_by(Outgoing.id.desc())
    for message in await ctx.tx.scalars(seen.limit(cards.MESSAGES_SEARCHED)):
        if not outbox.find_button(message, "send_reply"):
            return message if handoffs.id_in(message.tag) else None
    return None


async def _answer_prompt(
    ctx: HandlerContext, prompt: Run, message: MessageReceived, *, has_words: bool
) -> None:
    """Send the file, and close the prompt unless more of the answer is on its way to it."""
    is_asking = prompt.state == RunState.ASKING
    is_late = is_asking and run_questions.question_of(prompt).is_late(ctx.sent_at)
    await reply(ctx, await _customer(ctx.tx, prompt.input_text), message, confirm=is_late)
    if has_words or (is_late and message.in_album):
        return
    if is_asking:
        await run_questions.answer(ctx.tx, prompt, _ANSWERED_BY_FILE)
    else:
        await lifecycle.end(ctx.tx, prompt, RunState.STOPPED)


async def _follow_up(ctx: HandlerContext, message: MessageReceived, latest: Run | None) -> bool:
    """Send the rest of an album, or offer to send a file that follows an answer."""
    answer = await receipts.latest(ctx.tx, ctx.chat, since=now() - FOLLOW_UP)
    if answer is None or (latest and latest.start_at > answer.created_at):
        return False
    if await outbox.tagged(ctx.tx, _declined_tag(answer.id)):
        return False
    customer = await people.find_person(ctx.tx, answer.chat.channel, answer.chat.external_id)
    same_album = (
        message.in_album and answer.file and ctx.received_at - answer.created_at <= ALBUM_GAP
    )
    await reply(ctx, customer, message, confirm=not same_album)
    return True


def _opens_a_workflow(ctx: HandlerContext, message: MessageReceived) -> bool:
    name = message.attachment.name.lower() if message.attachment else ""
    return any(name.endswith(each.opens) for each in ctx.services.registry.workflows.values())


async def _ask_to_confirm(
    ctx: HandlerContext, customer: Person, text: str, file: OutgoingFile | None
) -> None:
    handoff = await handoffs.of(ctx.tx, customer.id)
    recipient = handoff.id if handoff else f"person:{customer.id}"
    tag = f"{lifecycle.PROMPT_TAG}:{secrets.token_hex(8)}"
    own = tag, ctx.person.id
    kind, ref = (file.kind, file.ref or "") if file else ("", "")
    buttons = [
        Button(t("handoff.send"), ("send_reply", *own, recipient, text, kind, ref), "success"),
        Button(t("run.cancel"), ("drop_reply", *own)),
    ]
    to_bot = Button(t("handoff.for_the_bot"), ("keep_reply", *own, text))
    lines = [
        t("handoff.confirm", who=people.named(customer)),
        quoted(text, len(text)) if text.strip() else None,
        t(f"handoff.with_{kind if kind in ('photo', 'video') else 'document'}") if file else None,
    ]
    rows = [buttons, [to_bot] if not (ctx.message.reply_to or file) else []]
    ctx.reply(joined(lines), rows, tag=tag, data_subject=customer.id, admins_only=True)


async def send_reply(
    ctx: HandlerContext,
    tag: str,
    author_id: int,
    recipient: Recipient,
    text: str,
    kind: FileKind | Literal[""],
    ref: str,
) -> None:
    """Send a message once its author has confirmed it."""
    _require_author(ctx, author_id)
    file = OutgoingFile(kind, ref=ref) if kind else None
    await send(ctx.tx, ctx.person, ctx.chat, await _customer(ctx.tx, recipient), text, file)
    await outbox.edit_tagged(ctx.tx, tag)


async def drop_reply(ctx: HandlerContext, tag: str, author_id: int) -> None:
    """Send nothing. The admin's next file is then for the bot, and not a follow-up."""
    _require_author(ctx, author_id)
    await outbox.edit_tagged(ctx.tx, tag, t("handoff.not_sent"))
    if answer := await receipts.latest(ctx.tx, ctx.chat, since=now() - FOLLOW_UP):
        for message in await outbox.tagged(ctx.tx, tag):
            message.tag = _declined_tag(answer.id)


async def keep_reply(ctx: HandlerContext, tag: str, author_id: int, text: str) -> None:
    """Send nothing, and give the words to the bot."""
    await drop_reply(ctx, tag, author_id)
    await turns.say(ctx, (await conversations.current(ctx)).id, text)


def _declined_tag(answer_id: int) -> str:
    return f"{lifecycle.PROMPT_TAG}:after_{answer_id}"


async def answer_button(ctx: HandlerContext, recipient: Recipient) -> None:
    ctx.require_staff()
    customer = await _customer(ctx.tx, recipient)
    await prompts.start(ctx, answer_user, str(recipient), customer.id)


async def ask(ctx: HandlerContext, customer_id: int) -> None:
    """Ask the admin for a message to any customer, and send it."""
    await answer_button(ctx, f"person:{customer_id}")


@workflow(admins_only=True, staff=True)
def answer_user(flow: Flow) -> None:
    """Ask an admin for their message to a customer. The goal is a `Recipient`."""
    question = flow.call(handoff_question, number=flow.goal)
    if text := flow.ask(question, choices={"": t("run.cancel")}).strip():
        flow.call(send_answer, handoff=flow.goal, words=text)


@tool(read_only=True)
async def handoff_question(ctx: Context, number: str) -> Text:
    """Return the question that asks an admin for their message to a customer."""
    async with ctx.read() as tx:
        return t("handoff.write", who=people.named(await _customer(tx, number)))


@tool(repeatable=True)
async def send_answer(ctx: Context, handoff: str, words: str) -> None:
    """Send an admin's answer to a customer."""
    async with ctx.write() as tx:
        admin = await tx.get_one(Person, ctx.user.id)
        origin = await people.private_chat(tx, admin)
        await send(tx, admin, origin, await _customer(tx, handoff), words)


async def _customer(tx: Tx, recipient: Recipient) -> Person:
    kind, _, number = str(recipient).rpartition(":")
    if kind:
        return await tx.get_one(Person, int(number))
    return (await handoffs.require(tx, int(number))).person


def _require_author(ctx: HandlerContext, author_id: int) -> None:
    ctx.require_staff_chat()
    if ctx.person.id != author_id:
        raise Refused(t("tap.not_yours"))
