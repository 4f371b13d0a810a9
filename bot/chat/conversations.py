"""Choosing an agent, and moving between a chat's conversations."""

import re

from sqlalchemy import Select, select

from bot.chat.context import House, Visit
from bot.locales import Text, joined, quoted, t
from bot.runtime.agents.schema import Agent, Listing, NoSuchAgent
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import Button, Enclosure
from bot.store.tables import Conversation

PAGE = 8
LISTS = "chats"
"""With a chat's id, the tag of the messages that list its conversations by title."""


async def current(visit: Visit) -> Conversation:
    """The chat's conversation. If its agent is gone, say so once and move to the default."""
    conversation = await visit.tx.scalar(_recent(visit).limit(1))
    if conversation:
        try:
            if _may_use(visit, visit.house.agents.listing(conversation.agent)):
                return conversation
            if not visit.chat.private:  # An admin chose it: a member doesn't undo that.
                raise Refused(t("access.admins_only"))
        except NoSuchAgent:
            pass
    default = visit.house.agents.listing(visit.house.agents.default_id())
    if not _may_use(visit, default):
        raise Refused(t("agent.pick_one"))
    if conversation:
        visit.reply(t("agent.gone", id=conversation.agent, default=default.text("name")))
    return await _resume(visit, default.id)


async def agent_command(visit: Visit, agent_id: str) -> None:
    if agent_id:
        await switch(visit, agent_id)
        return
    if not (listings := await offered(visit.tx, visit.house, admin=visit.person.is_admin)):
        raise Refused(t("run.not_open"))
    in_use = await visit.tx.scalar(_recent(visit).limit(1))
    in_use_id = in_use.agent if in_use else visit.house.agents.default_id()
    buttons = [
        Button(
            joined(["✓" if each.id == in_use_id else None, each.text("name")], " "),
            ("agent", each.id),
        )
        for each in listings
    ]
    visit.reply(t("agent.choose"), [buttons[n : n + 2] for n in range(0, len(buttons), 2)])


async def offered(tx: Tx, house: House, *, admin: bool) -> list[Listing]:
    """The agents to choose from. One whose workflows are not open yet stays hidden."""
    workflows = house.toolbox.workflows
    closed = {name for name, each in workflows.items() if not await each.is_open(tx)}
    allowed = (each for each in house.agents.listings() if admin or not each.admins_only)
    return [each for each in allowed if not closed & {*each.workflows}]


async def switch(visit: Visit, agent_id: str) -> None:
    visit.require_chat_owner()
    agent = _usable(visit, agent_id)
    _introduce(visit, agent, await _resume(visit, agent.id))


def link_word(agent_id: str) -> str:
    """What follows `?start=` in a link that opens this agent. Telegram allows few characters."""
    return "agent-" + re.sub(r"[^A-Za-z0-9_-]", "_", agent_id)[:58]


async def follow_link(visit: Visit, word: str) -> bool:
    """False if it is no link to an agent. The bare id will do too."""
    for listing in visit.house.agents.listings():
        if word.casefold() in (link_word(listing.id).casefold(), listing.id.casefold()):
            if listing not in await offered(visit.tx, visit.house, admin=True):
                raise Refused(t("run.not_open"))
            await switch(visit, listing.id)
            return True
    if word.startswith("agent-"):
        raise NoSuchAgent(word.removeprefix("agent-"))
    return False


async def new(visit: Visit, _: str) -> None:
    visit.require_chat_owner()
    conversation = await current(visit)
    agent = _usable(visit, conversation.agent)
    if conversation.title is not None:
        await _open(visit, Conversation(chat_id=visit.chat.id, agent=agent.id))
    visit.reply(joined([t("chats.new", name=agent.text("name")), greeting(agent)], "\n\n"))


async def chats_command(visit: Visit, _: str) -> None:
    await page(visit, 0)


async def page(visit: Visit, offset: int) -> None:
    query = _recent(visit).where(Conversation.title.is_not(None)).offset(offset).limit(PAGE + 1)
    found = (await visit.tx.scalars(query)).all()
    names = {each.id: each.text("name") for each in visit.house.agents.listings()}
    buttons = [
        [Button(joined([names.get(c.agent, c.agent), c.title], ": "), ("reopen", c.id))]
        for c in found[:PAGE]
    ]
    if len(found) > PAGE:
        buttons.append([Button(t("chats.older"), ("chats", offset + PAGE))])
    text = t("chats.choose" if found else "chats.none")
    outbox.send(visit.tx, visit.chat, text, buttons, tag=f"{LISTS}:{visit.chat.id}")


async def reopen(visit: Visit, conversation_id: int) -> None:
    visit.require_chat_owner()
    conversation = await visit.tx.get_one(Conversation, conversation_id)
    agent = _usable(visit, conversation.agent)
    _introduce(visit, agent, await _open(visit, conversation))


def greeting(agent: Agent) -> Text | None:
    return agent.text("greeting") if agent.greeting else None


def _recent(visit: Visit) -> Select[Conversation]:
    return (
        select(Conversation).filter_by(chat_id=visit.chat.id).order_by(Conversation.opened.desc())
    )


def _may_use(visit: Visit, listing: Listing) -> bool:
    return visit.person.is_admin or not listing.admins_only


def _usable(visit: Visit, agent_id: str) -> Agent:
    if not _may_use(visit, visit.house.agents.listing(agent_id)):
        raise Refused(t("access.admins_only"))
    return visit.house.agents.load(agent_id)


async def _resume(visit: Visit, agent_id: str) -> Conversation:
    last = await visit.tx.scalar(_recent(visit).filter_by(agent=agent_id).limit(1))
    return await _open(visit, last or Conversation(chat_id=visit.chat.id, agent=agent_id))


async def _open(visit: Visit, conversation: Conversation) -> Conversation:
    latest = await visit.tx.scalar(_recent(visit).limit(1))
    conversation.opened, conversation.untidy = latest.opened + 1 if latest else 1, True
    visit.tx.add(conversation)
    await visit.tx.flush()
    return conversation


def _introduce(visit: Visit, agent: Agent, conversation: Conversation) -> None:
    title = conversation.title
    lead = (
        greeting(agent)
        if title is None or not agent.speaks
        else t("chats.resumed", title=quoted(title))
    )
    text = joined([joined([agent.text("name"), agent.text("description")]), lead], "\n\n")
    avatar = visit.house.agents.avatar(agent)
    photo = Enclosure("photo", str(avatar)) if avatar else None
    outbox.send(visit.tx, visit.chat, text, enclosure=photo)
