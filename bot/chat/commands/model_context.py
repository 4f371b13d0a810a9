"""/context shows what the model remembers, and /pin keeps a message in its context."""

from sqlalchemy import Select, delete, select, update

from bot.chat import conversations, turns
from bot.chat.context import HandlerContext, Services
from bot.llm.model import Message, Request
from bot.locales import Text, quoted, t
from bot.runtime.prompt import history
from bot.runtime.prompt.context_window import ContextWindow
from bot.runtime.tools import effects
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Failed, Flow
from bot.store.tables import UNFINISHED, Conversation, HistoryMessage, Run

COUNT_SECONDS = 2.0
MAX_PINNED = 3000
"""A conversation's pinned messages may total this many characters.

That is about a tenth of the default context. With a small context the limit is lower, or the
history would have to be compacted at every turn.
"""


async def context(ctx: HandlerContext, _: str) -> None:
    """Handle /context in a run, because counting needs the model and no transaction may wait."""
    conversation = await conversations.current(ctx)
    await turns.start_workflow(ctx, str(conversation.id), workflow=show_context)


@tool(read_only=True, timeout=COUNT_SECONDS)
async def count_context(ctx: Context, conversation: int) -> Text:
    """Return how many tokens each part of a conversation's prompt takes."""
    services, window = ctx.service(Services), ctx.service(ContextWindow)
    async with ctx.read() as tx:
        agent = services.agents.load((await tx.get_one(Conversation, conversation)).agent)
    tools = [services.registry.tools[name].spec for name in agent.tools]
    sizes = await window.sizes(conversation, agent, Request([Message("user", "")], tools=tools))
    return t("context.sizes", used=sizes.prompt + sizes.notes + sizes.turns, **vars(sizes))


@workflow(private=False)
def show_context(flow: Flow) -> Text:
    try:
        return flow.call(count_context, conversation=flow.goal)
    except Failed:
        return t("context.loading")


async def pin(ctx: HandlerContext, text: str) -> None:
    """Pin the command's text, or else the message replied to, or else the person's last message."""
    conversation = await conversations.current(ctx)
    message: HistoryMessage | Run | None
    if text := text or effects.without_note(ctx.message.quote) or "":
        message = HistoryMessage(
            conversation_id=conversation.id, person_id=ctx.person.id, role="user", text=text
        )
        history.set_title(conversation, text)
    elif message := await _last_message(ctx, conversation):
        text = message.input_text if isinstance(message, Run) else message.text
    if not (message and text.strip()):
        raise Refused(t("pin.nothing"))
    message.pinned = True
    history.request_warmup(ctx.tx, conversation)
    ctx.tx.add(message)
    info = ctx.services.queue.loaded
    limit = min(MAX_PINNED, info.context // 2) if info else MAX_PINNED
    if await _pinned_length(ctx, conversation) > limit:
        raise Refused(t("pin.full", limit=limit))
    ctx.reply(t("pin.done", words=quoted(text, 120)))


async def unpin(ctx: HandlerContext, _: str) -> None:
    ctx.require_chat_owner()
    conversation = await conversations.current(ctx)
    pins = {"conversation_id": conversation.id, "pinned": True}
    never_a_turn = delete(HistoryMessage).filter_by(**pins, run_id=None)
    await ctx.tx.execute(never_a_turn)
    await ctx.tx.execute(update(HistoryMessage).filter_by(**pins).values(pinned=False))
    await ctx.tx.execute(update(Run).filter_by(**pins, chat_id=ctx.chat.id).values(pinned=False))
    await history.reset_title(ctx.tx, conversation)
    ctx.reply(t("pin.cleared"))


async def _last_message(
    ctx: HandlerContext, conversation: Conversation
) -> HistoryMessage | Run | None:
    """Return the person's last message. Until it has been answered, only its run holds it."""
    theirs = {"conversation_id": conversation.id, "person_id": ctx.person.id}
    run = _unanswered(ctx).filter_by(**theirs).order_by(Run.id.desc())
    line = (
        select(HistoryMessage).filter_by(**theirs, role="user").order_by(HistoryMessage.id.desc())
    )
    return await ctx.tx.scalar(run.limit(1)) or await ctx.tx.scalar(line.limit(1))


async def _pinned_length(ctx: HandlerContext, conversation: Conversation) -> int:
    pins = {"conversation_id": conversation.id, "pinned": True}
    said = await ctx.tx.scalars(select(HistoryMessage.text).filter_by(**pins))
    coming = await ctx.tx.scalars(_unanswered(ctx).filter_by(**pins))
    return sum(map(len, [*said, *(run.input_text for run in coming)]))


def _unanswered(ctx: HandlerContext) -> Select[Run]:
    return (
        select(Run).filter_by(chat_id=ctx.chat.id, workflow=None).where(Run.state.in_(UNFINISHED))
    )
