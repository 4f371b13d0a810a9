"""Chooses a chat's agent, and moves between the chat's conversations."""

import re
from contextlib import suppress

from sqlalchemy import Select, select

from bot import business
from bot.chat.context import HandlerContext, Services
from bot.locales import Text, in_each_language, joined, quoted, t
from bot.runtime.agents import characters, names
from bot.runtime.agents.schema import Agent, AgentError, AgentSummary, NoSuchAgent
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard, OutgoingFile, in_rows
from bot.store.tables import Chat, Conversation, Disclosure, Run, RunState


async def current(ctx: HandlerContext) -> Conversation:
    """Return the chat's current conversation.

    If its agent no longer exists, tell the user once and switch to the default agent.
    """
    if conversation := ctx.conversation:
        try:
            if _may_use(ctx, ctx.services.agents.summary(conversation.agent)):
                _disclose(ctx, conversation.agent)
                return conversation
            if not ctx.chat.private:  # An admin chose this agent, and a member may not change that.
                raise Refused(t("access.admins_only"))
        except NoSuchAgent:
            pass
    default = _default(ctx)
    if conversation:
        ctx.reply(t("agent.gone", id=conversation.agent, default=default.text("name")))
    return await _resume(ctx, default.id)


async def in_use(tx: Tx, chat: Chat) -> Conversation | None:
    """Return the chat's current conversation, for code that has no `HandlerContext`."""
    return await tx.scalar(_recent(chat).limit(1))


async def last_turn(tx: Tx, conversation: Conversation) -> Run | None:
    """Return the conversation's newest run that has not been undone."""
    turns = select(Run).filter_by(chat_id=conversation.chat_id, conversation_id=conversation.id)
    turns = turns.where(Run.state != RunState.UNDONE)
    return await tx.scalar(turns.order_by(Run.id.desc()).limit(1))


async def agent_command(ctx: HandlerContext, words: str) -> None:
    """Switch to the agent that the words name. If they fit several, or are missing, ask."""
    summaries = await offered_here(ctx)
    if words:
        is_id = any(x.id.casefold() == words.casefold() for x in ctx.services.agents.summaries())
        found = [] if is_id else names.matching(words, {x.id: _names(x) for x in summaries})
        if len(found) < 2:
            await switch(ctx, found[0] if found else words)
            return
        summaries = [each for each in summaries if each.id in found]
    if not summaries:
        raise Refused(t("run.not_open"))
    in_use_id = ctx.conversation.agent if ctx.conversation else ctx.services.agents.default_id()
    buttons = [
        Button(
            joined(["✓" if each.id == in_use_id else None, each.text("name")], " "),
            ("agent", each.id),
        )
        for each in summaries
    ]
    ctx.reply(t("agent.choose"), in_rows(buttons, 2))


async def offered(tx: Tx, services: Services, *, admin: bool) -> list[AgentSummary]:
    """Return the agents to choose from, except those with a workflow that is not available."""
    allowed = [each for each in services.agents.summaries() if admin or not each.admins_only]
    workflows = services.registry.workflows
    needed = workflows.keys() & {name for each in allowed for name in each.workflows}
    closed = {name for name in needed if not await workflows[name].is_open(tx, services.plugins)}
    return [each for each in allowed if not closed & {*each.workflows}]


async def offered_here(ctx: HandlerContext) -> list[AgentSummary]:
    """Return the agents that this person can choose from, on this channel."""
    summaries = await offered(ctx.tx, ctx.services, admin=ctx.person.is_admin)
    return [each for each in summaries if _may_use(ctx, each)]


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
        await begin(ctx, agent.id)
    text = joined([t("chats.new", name=agent.text("name")), greeting(ctx, agent)], "\n\n")
    ctx.reply(text, markdown=agent.character)


async def begin(ctx: HandlerContext, agent_id: str) -> Conversation:
    return await _open(ctx, Conversation(chat_id=ctx.chat.id, agent=agent_id))


async def reopen(ctx: HandlerContext, conversation: Conversation, recalled: Text | None) -> None:
    agent = _usable(ctx, conversation.agent)
    _introduce(ctx, agent, await _open(ctx, conversation), recalled)


async def listed(ctx: HandlerContext, conversation_id: int) -> Conversation:
    """Return the conversation that was tapped in a list, unless it has been deleted since."""
    ctx.require_chat_owner()
    conversation = await ctx.tx.get_one(Conversation, conversation_id)
    if conversation.title is None:
        raise Refused(t("chats.gone"))
    return conversation


def list_tag(chat_id: int) -> str:
    """Return the tag of the lists and offers that quote any of a chat's conversations."""
    return f"chats:{chat_id}"


def send_list(ctx: HandlerContext, text: Text, buttons: Keyboard) -> None:
    ctx.reply(text, buttons, tag=list_tag(ctx.chat.id))


async def replace_list(ctx: HandlerContext, text: Text, buttons: Keyboard) -> None:
    """Show a list in place of the one that was tapped, or else as a new message."""
    if tapped := await ctx.tapped_message():
        outbox.edit(tapped, text, buttons)
    else:
        send_list(ctx, text, buttons)


def agent_name(ctx: HandlerContext, conversation: Conversation) -> Text:
    known = (each for each in ctx.services.agents.summaries() if each.id == conversation.agent)
    return next((each.text("name") for each in known), conversation.agent)


def advisers(ctx: HandlerContext) -> list[Agent]:
    """Return the person's agents that can be given a plan, because they only talk about it."""
    agents, tools = ctx.services.agents, ctx.services.registry.tools
    return [
        each
        for each in agents.valid([x for x in agents.summaries() if _may_use(ctx, x)])
        if not (each.has_intents or each.answer_from or each.workflows)
        and all(tools[name].read_only for name in each.tools)
    ]


def offers_comparison(ctx: HandlerContext) -> bool:
    """Return whether this is a private chat with a persona, and another agent could be asked."""
    if not (ctx.chat.private and ctx.conversation):
        return False
    with suppress(AgentError):  # The turn itself reports a broken file.
        agent = ctx.services.agents.load(ctx.conversation.agent)
        if agent.prompt.strip() and not (agent.tools or agent.documents or agent.has_intents):
            return any(each.id != agent.id for each in advisers(ctx))
    return False


def greeting(ctx: HandlerContext, agent: Agent) -> Text | None:
    """Return the agent's first words. A desk puts the name of its business above them."""
    name = (agent.discloses and business.name()) or None
    if not agent.greeting:
        return name
    words = in_each_language(lambda each: characters.greeting(agent, each, ctx.person.name))
    return joined([name, words])


def disclose_workflow(ctx: HandlerContext, name: str) -> None:
    """Say that a desk is automatic when a command starts its workflow, whatever the agent."""
    with suppress(AgentError):  # Commands work even while `agents.json` is broken.
        for summary in ctx.services.agents.summaries() if ctx.chat.disclosure is None else ():
            if name in summary.workflows:
                _disclose(ctx, summary.id)


def _disclose(ctx: HandlerContext, agent_id: str) -> None:
    """Have the first reply that a chat gets from a desk say that the desk is automatic."""
    if ctx.chat.disclosure is None and ctx.services.agents.summary(agent_id).discloses:
        ctx.chat.disclosure = Disclosure.DUE


def _recent(chat: Chat) -> Select[Conversation]:
    return select(Conversation).filter_by(chat_id=chat.id).order_by(Conversation.opened.desc())


def _names(summary: AgentSummary) -> list[str]:
    return [summary.name, *(summary.text_in("name", each) for each in summary.translations)]


def _may_use(ctx: HandlerContext, summary: AgentSummary) -> bool:
    if ctx.desk_only and not any(each.is_desk for each in ctx.services.agents.valid([summary])):
        return False
    return ctx.person.is_admin or not summary.admins_only


def _default(ctx: HandlerContext) -> AgentSummary:
    """Return the default agent. Where only desks are offered, another desk may take its place."""
    agents = ctx.services.agents
    for each in agents.summary(agents.default_id()), *(agents.summaries() if ctx.desk_only else ()):
        if _may_use(ctx, each):
            return each
    raise Refused(t("run.not_open" if ctx.desk_only else "agent.pick_one"))


def _usable(ctx: HandlerContext, agent_id: str) -> Agent:
    if not _may_use(ctx, ctx.services.agents.summary(agent_id)):
        raise Refused(t("run.not_open" if ctx.desk_only else "access.admins_only"))
    return ctx.services.agents.load(agent_id)


async def _resume(ctx: HandlerContext, agent_id: str) -> Conversation:
    last = ctx.conversation and await ctx.tx.scalar(
        _recent(ctx.chat).filter_by(agent=agent_id).limit(1)
    )
    return await _open(ctx, last or Conversation(chat_id=ctx.chat.id, agent=agent_id))


async def _open(ctx: HandlerContext, conversation: Conversation) -> Conversation:
    conversation.opened = ctx.conversation.opened + 1 if ctx.conversation else 1
    ctx.conversation = conversation
    _disclose(ctx, conversation.agent)
    ctx.tx.add(conversation)
    await ctx.tx.flush()
    history.request_warmup(ctx.tx, conversation)
    return conversation


def _introduce(
    ctx: HandlerContext, agent: Agent, conversation: Conversation, recalled: Text | None = None
) -> None:
    title = conversation.title
    lead = (
        greeting(ctx, agent)
        if title is None or not agent.generates_replies
        else t("chats.resumed", title=quoted(title))
    )
    text = joined([joined([agent.text("name"), agent.text("description")]), lead, recalled], "\n\n")
    avatar = ctx.services.agents.avatar(agent)
    photo = OutgoingFile("photo", str(avatar)) if avatar else None
    ctx.reply(text, file=photo, markdown=agent.character)
