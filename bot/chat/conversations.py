"""Choosing an agent, and moving between a chat's conversations."""

import re

from sqlalchemy import Select, select

from bot.chat.context import HandlerContext, Services
from bot.locales import Text, joined, quoted, t
from bot.runtime.agents.schema import Agent, AgentSummary, NoSuchAgent
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import Button, OutgoingFile
from bot.store.tables import Conversation

PAGE = 8
LIST_TAG = "chats"
"""Messages that list a chat's conversations are tagged with this prefix and the chat's id."""


async def current(ctx: HandlerContext) -> Conversation:
    """Return the chat's current conversation.

    If its agent no longer exists, tell the user once and switch to the default agent.
    """
    if conversation := ctx.conversation:
        try:
            if _may_use(ctx, ctx.services.agents.summary(conversation.agent)):
                return conversation
            if not ctx.chat.private:  # An admin chose this agent, and a member may not change that.
                raise Refused(t("access.admins_only"))
        except NoSuchAgent:
            pass
    default = ctx.services.agents.summary(ctx.services.agents.default_id())
    if not _may_use(ctx, default):
        raise Refused(t("agent.pick_one"))
    if conversation:
        ctx.reply(t("agent.gone", id=conversation.agent, default=default.text("name")))
    return await _resume(ctx, default.id)


async def agent_command(ctx: HandlerContext, agent_id: str) -> None:
    if agent_id:
        await switch(ctx, agent_id)
        return
    if not (summaries := await offered(ctx.tx, ctx.services, admin=ctx.person.is_admin)):
        raise Refused(t("run.not_open"))
    in_use_id = ctx.conversation.agent if ctx.conversation else ctx.services.agents.default_id()
    buttons = [
        Button(
            joined(["✓" if each.id == in_use_id else None, each.text("name")], " "),
            ("agent", each.id),
        )
        for each in summaries
    ]
    ctx.reply(t("agent.choose"), [buttons[n : n + 2] for n in range(0, len(buttons), 2)])


async def offered(tx: Tx, services: Services, *, admin: bool) -> list[AgentSummary]:
    """Return the agents to choose from, except those with a workflow that is not available."""
    workflows = services.registry.workflows
    closed = {name for name, each in workflows.items() if not await each.is_open(tx)}
    allowed = (each for each in services.agents.summaries() if admin or not each.admins_only)
    return [each for each in allowed if not closed & {*each.workflows}]


async def switch(ctx: HandlerContext, agent_id: str) -> None:
    ctx.require_chat_owner()
    agent = _usable(ctx, agent_id)
    _introduce(ctx, agent, await _resume(ctx, agent.id))


def start_parameter(agent_id: str) -> str:
    """Return the `?start=` value of a link to this agent. Telegram allows few characters."""
    return "agent-" + re.sub(r"[^A-Za-z0-9_-]", "_", agent_id)[:58]


async def follow_link(ctx: HandlerContext, word: str) -> bool:
    """Open the agent that a link or a bare id names. Return False if it names none."""
    for summary in ctx.services.agents.summaries():
        if word.casefold() in (start_parameter(summary.id).casefold(), summary.id.casefold()):
            if summary not in await offered(ctx.tx, ctx.services, admin=True):
                raise Refused(t("run.not_open"))
            await switch(ctx, summary.id)
            return True
    if word.startswith("agent-"):
        raise NoSuchAgent(word.removeprefix("agent-"))
    return False


async def new(ctx: HandlerContext, _: str) -> None:
    ctx.require_chat_owner()
    conversation = await current(ctx)
    agent = _usable(ctx, conversation.agent)
    if conversation.title is not None:
        await _open(ctx, Conversation(chat_id=ctx.chat.id, agent=agent.id))
    ctx.reply(joined([t("chats.new", name=agent.text("name")), greeting(agent)], "\n\n"))


async def chats_command(ctx: HandlerContext, _: str) -> None:
    await page(ctx, 0)


async def page(ctx: HandlerContext, offset: int) -> None:
    query = _recent(ctx).where(Conversation.title.is_not(None)).offset(offset).limit(PAGE + 1)
    found = (await ctx.tx.scalars(query)).all()
    names = {each.id: each.text("name") for each in ctx.services.agents.summaries()}
    buttons = [
        [Button(joined([names.get(c.agent, c.agent), c.title], ": "), ("reopen", c.id))]
        for c in found[:PAGE]
    ]
    if len(found) > PAGE:
        buttons.append([Button(t("chats.older"), ("chats", offset + PAGE))])
    text = t("chats.choose" if found else "chats.none")
    outbox.send(ctx.tx, ctx.chat, text, buttons, tag=f"{LIST_TAG}:{ctx.chat.id}")


async def reopen(ctx: HandlerContext, conversation_id: int) -> None:
    ctx.require_chat_owner()
    conversation = await ctx.tx.get_one(Conversation, conversation_id)
    agent = _usable(ctx, conversation.agent)
    _introduce(ctx, agent, await _open(ctx, conversation))


def greeting(agent: Agent) -> Text | None:
    return agent.text("greeting") if agent.greeting else None


def _recent(ctx: HandlerContext) -> Select[Conversation]:
    return select(Conversation).filter_by(chat_id=ctx.chat.id).order_by(Conversation.opened.desc())


def _may_use(ctx: HandlerContext, summary: AgentSummary) -> bool:
    return ctx.person.is_admin or not summary.admins_only


def _usable(ctx: HandlerContext, agent_id: str) -> Agent:
    if not _may_use(ctx, ctx.services.agents.summary(agent_id)):
        raise Refused(t("access.admins_only"))
    return ctx.services.agents.load(agent_id)


async def _resume(ctx: HandlerContext, agent_id: str) -> Conversation:
    last = ctx.conversation and await ctx.tx.scalar(_recent(ctx).filter_by(agent=agent_id).limit(1))
    return await _open(ctx, last or Conversation(chat_id=ctx.chat.id, agent=agent_id))


async def _open(ctx: HandlerContext, conversation: Conversation) -> Conversation:
    conversation.opened = ctx.conversation.opened + 1 if ctx.conversation else 1
    ctx.conversation = conversation
    ctx.tx.add(conversation)
    await ctx.tx.flush()
    history.request_warmup(ctx.tx, conversation)
    return conversation


def _introduce(ctx: HandlerContext, agent: Agent, conversation: Conversation) -> None:
    title = conversation.title
    lead = (
        greeting(agent)
        if title is None or not agent.generates_replies
        else t("chats.resumed", title=quoted(title))
    )
    text = joined([joined([agent.text("name"), agent.text("description")]), lead], "\n\n")
    avatar = ctx.services.agents.avatar(agent)
    photo = OutgoingFile("photo", str(avatar)) if avatar else None
    outbox.send(ctx.tx, ctx.chat, text, file=photo)
