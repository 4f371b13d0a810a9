"""/compare, and the button under a persona's answer, give the same plan to another agent."""

from sqlalchemy import select

from bot.chat import conversations, turns
from bot.chat.commands import edited
from bot.chat.context import HandlerContext
from bot.chat.scheduling import SPLIT_LENGTH
from bot.locales import joined, quoted, t
from bot.runtime.agents import names
from bot.runtime.dialogue import plans
from bot.runtime.prompt import history
from bot.runtime.tools import effects
from bot.runtime.tools.definition import Refused
from bot.store.outbox import Button, in_rows
from bot.store.tables import Conversation, Document, Run, RunState

GIVE = "give"
SHOWN_LENGTH = 120

Plan = int | str
"""A plan is the id of a run, or the text of a message that was replied to."""


async def command(ctx: HandlerContext, text: str) -> None:
    """Give the plan to the agent that the text names. Any other text is itself the plan."""
    known = {each.id: joined([each.text("name")]).values() for each in conversations.advisers(ctx)}
    named = names.matching(text, known)
    plan = await _written_plan(ctx, text) if text and not named else await _meant_plan(ctx)
    if len(named) == 1:
        await give(ctx, plan, named[0])
    else:
        await offer(ctx, plan)


async def offer(ctx: HandlerContext, plan: Plan) -> None:
    ctx.require_chat_owner()
    source = await _source(ctx, plan)
    asked = source.conversation.agent if source and source.conversation else None
    others = [each for each in conversations.advisers(ctx) if each.id != asked]
    if not others:
        raise Refused(t("compare.nobody"))
    buttons = [Button(each.text("name"), (GIVE, plan, each.id)) for each in others]
    question = t("compare.choose", words=_shown(plan, source))
    conversations.send_list(ctx, question, in_rows(buttons, 2))


async def give(ctx: HandlerContext, plan: Plan, agent_id: str) -> None:
    """Start a new conversation with the agent, whose first message is the plan."""
    ctx.require_chat_owner()
    source = await _source(ctx, plan)
    agent = next((each for each in conversations.advisers(ctx) if each.id == agent_id), None)
    if agent is None or ctx.handoff:
        raise Refused(t("tap.stale"))
    if await turns.close_questions(ctx):
        ctx.reply(t("run.question_dropped"))
    conversation = await conversations.begin(ctx, agent.id)
    run = await turns.new_run(ctx, RunState.QUEUED, source.input_text if source else str(plan))
    run.conversation, run.offers_comparison = conversation, ctx.chat.private
    if source:
        await _copy_files(ctx, source, run, conversation)
    history.set_title(conversation, run.input_text)
    ctx.reply(t("compare.given", name=agent.text("name"), words=_shown(plan, source)))


async def _written_plan(ctx: HandlerContext, text: str) -> Plan:
    """Return the text. A long one becomes a turn, so that the rest of a split paste can join it."""
    message = ctx.message
    if len(text) < SPLIT_LENGTH or ctx.handoff:
        return text
    await turns.take_turn(ctx, message.model_copy(update={"text": text}))
    turn = await edited.turn_with(ctx, message.remote_id)
    return turn.id if turn else text


async def _meant_plan(ctx: HandlerContext) -> Plan:
    """Return the message that was replied to, or else the conversation's plan.

    A message stands for its whole turn, so that a file or the rest of a long paste goes with it.
    """
    message = ctx.message
    if message.quoted_id and (turn := await edited.turn_with(ctx, message.quoted_id)):
        return turn.id
    if quote := effects.without_note(message.quote):
        return quote
    if message.quoted_id:  # The bot never read that file, and no other plan was meant.
        raise Refused(t("compare.nothing"))
    if plan := await plans.find(ctx.tx, await conversations.current(ctx)):
        return plan
    raise Refused(t("compare.nothing"))


async def _source(ctx: HandlerContext, plan: Plan) -> Run | None:
    if isinstance(plan, str):
        return None
    run = await ctx.tx.get(Run, plan)
    if run is None or run.state == RunState.UNDONE:
        raise Refused(t("tap.stale"))
    return run


async def _copy_files(ctx: HandlerContext, source: Run, run: Run, to: Conversation) -> None:
    """Copy what came with the plan. The copy stays its author's, so that their /forget finds it."""
    line = await history.line_of(ctx.tx, source)
    run.person, run.quote, run.images = source.person, source.quote, (line or source).images
    run.pending_attachments = source.pending_attachments
    await ctx.tx.flush()
    its = select(Document).filter_by(conversation_id=source.conversation_id, run_id=source.id)
    for each in list(await ctx.tx.scalars(its.order_by(Document.id))):
        whose = {"conversation_id": to.id, "person_id": each.person_id, "run_id": run.id}
        ctx.tx.add(Document(name=each.name, text=each.text, **whose))
        to.has_documents = True
        history.set_title(to, run.input_text.strip() or each.name)


def _shown(plan: Plan, source: Run | None) -> str:
    return quoted((source.input_text.strip() or "📎") if source else str(plan), SHOWN_LENGTH)
