"""/remember and /memory manage the facts that agents know in all of a person's private chats."""

from collections.abc import Sequence

from sqlalchemy import delete, select

from bot.chat import conversations, turns
from bot.chat.context import HandlerContext
from bot.locales import Text, joined, quoted, t
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard, in_rows
from bot.store.tables import Fact

MAX_FACTS = 20
MAX_LENGTH = 200
PAGE = 5


async def remember(ctx: HandlerContext, text: str) -> None:
    ctx.require_privacy()
    text = text or ctx.message.quote or ""
    await keep(ctx.tx, ctx.person.id, text)
    conversation = await conversations.current(ctx)
    history.request_warmup(ctx.tx, conversation)
    agent = ctx.services.agents.load(conversation.agent)
    summaries = await conversations.offered_here(ctx)
    users = [each.text("name") for each in ctx.services.agents.valid(summaries) if each.uses_memory]
    if not users:
        raise Refused(t("run.not_open"))
    hint = t("facts.unused", name=agent.text("name"), others=joined(users, ", "))
    unused = None if agent.uses_memory else hint
    ctx.reply(joined([t("facts.kept", words=quoted(text)), unused]))
    replacing = ctx.services.registry.workflow("replace_fact", builtin=True)
    if replacing and len(await of(ctx.tx, ctx.person.id)) > 1:
        await turns.start_workflow(ctx, text, workflow=replacing)


async def keep(tx: Tx, person_id: int, text: str) -> None:
    """Store a fact, unless the person has the same one. Raise `Refused` at a limit."""
    if not (text := tidied(text)):
        raise Refused(t("facts.how"))
    if len(text) > MAX_LENGTH:
        raise Refused(t("limit.length", limit=MAX_LENGTH))
    kept = [fact.text for fact in await of(tx, person_id)]
    if text not in kept:
        if len(kept) >= MAX_FACTS:
            raise Refused(t("facts.full", limit=MAX_FACTS))
        tx.add(Fact(person_id=person_id, text=text))


def tidied(text: str) -> str:
    return " ".join(text.split())


async def show(ctx: HandlerContext, _: str) -> None:
    ctx.require_privacy()
    await outbox.edit_tagged(ctx.tx, _tag(ctx))  # Only the newest list has buttons.
    ctx.reply(*await _render_page(ctx, 0), tag=_tag(ctx))


async def turn_page(ctx: HandlerContext, offset: int, deleted: int = 0) -> None:
    await ctx.tx.execute(delete(Fact).filter_by(id=deleted, person_id=ctx.person.id))
    newest = max(await outbox.tagged(ctx.tx, _tag(ctx)), key=lambda message: message.id)
    outbox.edit(newest, *await _render_page(ctx, offset))


async def _render_page(ctx: HandlerContext, offset: int) -> tuple[Text, Keyboard]:
    if not (facts := await of(ctx.tx, ctx.person.id)):
        return joined([t("facts.none"), t("facts.how")], " "), ()
    offset = offset if offset < len(facts) else 0
    shown = list(enumerate(facts, start=1))[offset : offset + PAGE]
    lines = [t("facts.line", n=n, day=f.created_at.date(), words=f.text) for n, f in shown]
    delete_buttons = [
        Button(t("facts.delete", n=n), ("facts", offset, fact.id)) for n, fact in shown
    ]
    more = [Button(t("facts.more"), ("facts", offset + PAGE))] if len(facts) > PAGE else []
    return joined([t("facts.head"), *lines]), [*in_rows(delete_buttons, 3), more]


async def of(tx: Tx, person_id: int) -> Sequence[Fact]:
    theirs = select(Fact).filter_by(person_id=person_id).order_by(Fact.id)
    return (await tx.scalars(theirs)).all()


def _tag(ctx: HandlerContext) -> str:
    return f"facts:{ctx.person.id}"
