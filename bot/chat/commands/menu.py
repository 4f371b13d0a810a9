"""/start, /help and the menus. They show only what can work, for that person in that place."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from bot.chat import conversations
from bot.chat.context import House, Visit
from bot.chat.mailbox import Menu
from bot.locales import LANGUAGES, Text, joined, say, t
from bot.runtime.agents.schema import AgentError, Listing
from bot.store import people
from bot.store.database import Database, Tx

GROUPS = {
    "turn": ("retry", "undo", "trace"),
    "memory": ("pin", "context", "remember", "memory"),
    "data": ("export", "forget"),
    "admin": ("people", "invite", "cards", "status"),
}
"""In /help these share a line each, so that it fits a phone's screen."""
_IN_GROUPS: tuple[Literal["members", "admins"], ...] = "members", "admins"


async def start(visit: Visit, word: str) -> None:
    if word and await conversations.follow_link(visit, word.strip()):
        visit.reply(t("start.privacy"))
        return
    agent = visit.house.agents.load((await conversations.current(visit)).agent)
    choice = len(await conversations.offered(visit.tx, visit.house, admin=visit.person.is_admin))
    lead = conversations.greeting(agent) or t(
        "start.hello" if visit.chat.private else "start.in_group"
    )
    more = t("start.agents" if choice > 1 else "start.help")
    visit.reply(joined([lead, more, t("start.privacy")], "\n\n"))


async def show_help(visit: Visit, _: str) -> None:
    admin, chat = visit.person.is_admin, visit.chat
    offer = await _offer(visit.tx, visit.house, admin=admin)
    if not chat.private:
        offer = _in_group(offer, runs_it=admin or visit.event.runs_chat, closed=chat.takes_cards)
    brief: list[Text] = []
    for group, names in GROUPS.items():
        if shown := [f"/{name}" for name in names if offer.pop(name, None)]:
            brief.append(t(f"help.{group}", commands=" ".join(shown)))
    lines = [joined([f"/{name}", text], " – ") for name, text in offer.items() if name != "help"]
    visit.reply(joined([*lines, "", *brief]))


async def menus(db: Database, house: House, channel: str) -> list[Menu]:
    def worded(lines: Mapping[str, Text], language: str) -> tuple[tuple[str, str], ...]:
        return tuple((name, say(text, language)) for name, text in lines.items())

    async with db.read() as tx:
        usual = await _offer(tx, house, admin=False)
        fuller = await _offer(tx, house, admin=True)
        admins = [admin for admin in await people.admins(tx) if admin.channel == channel]
    return [
        *(Menu(language, None, worded(usual, language)) for language in LANGUAGES),
        *(
            Menu(language, None, worded(_in_group(usual, runs_it=who == "admins"), language), who)
            for language in LANGUAGES
            for who in _IN_GROUPS
        ),
        *(Menu(admin.language, admin.id, worded(fuller, admin.language)) for admin in admins),
    ]


async def _offer(tx: Tx, house: House, *, admin: bool) -> dict[str, Text]:
    listings: list[Listing] = []
    with suppress(AgentError):  # The other commands work whatever the files say.
        listings = await conversations.offered(tx, house, admin=admin)
    talks = any(agent.speaks for agent in house.agents.sound(listings))
    remembers = any(agent.remembers for agent in house.agents.sound(listings))
    works = {
        "agent": len(listings) > 1,
        **dict.fromkeys(("new", "chats"), talks),
        "stop": True,
        **dict.fromkeys(("retry", "undo", "pin", "context"), talks),
        **dict.fromkeys(("remember", "memory"), remembers),
        "trace": talks or admin,
        "language": True,
        **dict.fromkeys(("export", "forget"), True),
        **dict.fromkeys(("pending", "people", "status"), admin),
        "invite": admin and bool(house.post.link) and not house.open_access,
        "cards": admin and bool(house.post.link),
        "help": True,
    }
    flows = {
        name: workflow.command
        for name, workflow in house.toolbox.workflows.items()
        if workflow.command and (admin or not workflow.admins_only) and await workflow.is_open(tx)
    }
    return flows | {name: t(f"command.{name}") for name, shown in works.items() if shown}


def _in_group(offer: Mapping[str, Text], *, runs_it: bool, closed: bool = False) -> dict[str, Text]:
    """A `closed` group is the admins' own."""
    left_out = {"remember", "memory", "export", "forget"}
    left_out |= set() if runs_it else {"agent", "new", "chats"}
    left_out |= set() if closed else {"pending", "people", "invite", "status"}
    return {name: text for name, text in offer.items() if name not in left_out}
