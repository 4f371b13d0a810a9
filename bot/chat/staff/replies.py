"""Handles replies to cards, hand-offs and prompts, so that they never reach the model."""

from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.chat.handoff import answering, handoffs
from bot.chat.pending import listing
from bot.chat.staff import prompts
from bot.locales import t
from bot.runtime import lifecycle
from bot.runtime.tools.definition import Refused
from bot.store.tables import Erasure, Run


async def handle(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Return whether the message was handled. Raise `Refused` if it replies to the wrong one."""
    if not message.reply_to:
        return False
    tag = await ctx.replied_tag()
    kind = tag.partition(":")[0]
    if kind == handoffs.ERASED:
        # The reply put the erased text in the inbox, so the files need cleaning again.
        ctx.tx.add(Erasure(chat_id=ctx.chat.id))
        ctx.reply(t("forget.no_replies"))
        return True
    if number := handoffs.id_in(tag):
        ctx.require_staff_chat()
        customer = (await handoffs.require(ctx.tx, number)).person
        await prompts.close(ctx)
        await answering.reply(ctx, customer, message)
        return True
    prompt = await prompts.find(ctx) if ctx.person.is_staff else None
    if prompt and prompt.chat_id != ctx.chat.id:
        prompt = None
    if prompt and tag in _own_tags(prompt):
        return False
    if kind == listing.TAG:
        raise Refused(t("pending.no_replies"))
    if kind == "card":
        raise Refused(t("card.no_replies"))
    if kind == lifecycle.PROMPT_TAG:
        raise Refused(t("prompt.no_replies"))
    if prompt:
        raise Refused(t("prompt.other_reply"))
    return False


async def edit(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Offer to send an admin's edited reply to its customer. Return whether it is such a reply."""
    if (number := handoffs.id_in(await ctx.replied_tag())) is None:
        return False
    customer = (await handoffs.require(ctx.tx, number)).person
    await answering.reply(ctx, customer, message, confirm=True)
    return True


def _own_tags(prompt: Run) -> list[str]:
    """Return the tags of the messages under which a reply answers this prompt."""
    tags = [lifecycle.question_tag(prompt, step) for step in prompt.steps]
    if prompt.workflow == "decide_in_words":
        tags.append(f"card:{prompt.input_text.split()[0]}")
    return tags
