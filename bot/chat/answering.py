"""Admins answer a hand-off by replying to one of its messages, or with the Answer button."""

import secrets
from typing import Literal

from bot.chat import handoff, prompts
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.locales import Text, joined, quoted, t
from bot.runtime import run_log
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows import Flow, workflow
from bot.store import outbox, people
from bot.store.chat_key import ChatKey
from bot.store.database import Tx
from bot.store.outbox import Button, FileKind, OutgoingFile
from bot.store.tables import Chat, Person


async def reply(ctx: HandlerContext, number: int, message: MessageReceived) -> None:
    """Relay an admin's reply to the customer.

    In a group, ask for confirmation first, because the reply may be meant for a colleague.
    """
    ctx.require_staff_chat()
    customer = (await handoff.require(ctx.tx, number)).person
    file = message.attachment.outgoing if message.attachment else None
    if message.attachment and not file:
        raise Refused(t("handoff.no_media"))
    await prompts.close(ctx)
    if ctx.chat.private:
        await _send(ctx.tx, number, ctx.person, ctx.chat, message.text, file)
        return
    tag = f"{run_log.PROMPT_TAG}:{secrets.token_hex(8)}"
    own = tag, ctx.person.id
    kind, ref = (file.kind, file.ref or "") if file else ("", "")
    buttons = [
        Button(t("handoff.send"), ("send_reply", *own, number, message.text, kind, ref), "success"),
        Button(t("run.cancel"), ("drop_reply", *own)),
    ]
    lines = [
        t("handoff.confirm", who=people.named(customer)),
        quoted(message.text, len(message.text)) if message.text.strip() else None,
        t(f"handoff.with_{kind}") if file else None,
    ]
    outbox.send(
        ctx.tx,
        ctx.chat,
        joined(lines),
        [buttons],
        tag=tag,
        data_subject=customer.id,
        admins_only=True,
    )


async def send_reply(
    ctx: HandlerContext,
    tag: str,
    author_id: int,
    number: int,
    text: str,
    kind: FileKind | Literal[""],
    ref: str,
) -> None:
    """Send a reply that was written in a group, once its author has confirmed it."""
    _require_author(ctx, author_id)
    file = OutgoingFile(kind, ref=ref) if kind else None
    await _send(ctx.tx, number, ctx.person, ctx.chat, text, file)
    await outbox.edit_tagged(ctx.tx, tag)


async def drop_reply(ctx: HandlerContext, tag: str, author_id: int) -> None:
    _require_author(ctx, author_id)
    await outbox.edit_tagged(ctx.tx, tag, t("handoff.not_sent"))


async def answer_button(ctx: HandlerContext, number: int) -> None:
    ctx.require_staff()
    customer_id = (await handoff.require(ctx.tx, number)).person_id
    await prompts.start(ctx, answer_user, str(number), customer_id)


@workflow(admins_only=True, staff=True)
def answer_user(flow: Flow) -> None:
    """Ask an admin for their answer to a hand-off. The Answer button starts this prompt."""
    if text := flow.ask(
        flow.call(handoff_question, number=flow.goal), choices={"": t("run.cancel")}
    ):
        flow.call(send_answer, handoff=flow.goal, words=text)


@tool(read_only=True)
async def handoff_question(ctx: Context, number: int) -> Text:
    """Return the question that asks an admin for their answer to a hand-off."""
    async with ctx.read() as tx:
        return t("handoff.write", who=people.named((await handoff.require(tx, number)).person))


@tool(repeatable=True)
async def send_answer(ctx: Context, handoff: int, words: str) -> None:
    """Send an admin's answer to a user who asked for a person."""
    async with ctx.write() as tx:
        admin = await tx.get_one(Person, ctx.user.id)
        await _send(tx, handoff, admin, await people.private_chat(tx, admin), words, None)


async def _send(
    tx: Tx, number: int, admin: Person, origin: Chat, text: str, file: OutgoingFile | None
) -> None:
    """Send the answer, confirm it in the chat where it was written, and copy the other admins."""
    if not admin.is_staff:
        raise Refused(t("access.admins_only"))
    case = await handoff.require(tx, number)
    await handoff.mark_answered(tx, case, admin, text)
    chat = await people.private_chat(tx, case.person)
    handoff.tell_user(tx, case, chat, t("handoff.staff", words=text), file)
    who, tag = people.named(case.person), handoff.admins_tag(case)
    await people.tell_admins(
        tx, t("handoff.sent", who=who), tag=tag, chat=origin, data_subject=case.person_id
    )
    copy = t("handoff.answered", words=quoted(text), who=who, by=people.named(admin))
    for other in await people.admin_chats(tx):  # The copy keeps two admins from both answering.
        if other.private and other.key != ChatKey(admin.channel, admin.external_id):
            await people.tell_admins(tx, copy, tag=tag, chat=other, data_subject=case.person_id)


def _require_author(ctx: HandlerContext, author_id: int) -> None:
    ctx.require_staff_chat()
    if ctx.person.id != author_id:
        raise Refused(t("tap.not_yours"))
