"""/start, /help and the menus list only the commands that this person can use in this chat."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from bot.chat import conversations
from bot.chat.context import HandlerContext, Services
from bot.chat.transport.channel import Menu
from bot.locales import Text, joined, languages, localize, t
from bot.runtime.agents.schema import AgentError, AgentSummary
from bot.runtime.tools.registry import ToolRegistry
from bot.store import people
from bot.store.chat_key import PUBLIC_CHANNELS
from bot.store.database import Database, Tx
from bot.store.notifications import ADMINS
from bot.store.tables import Role

GROUPS = {
    "turn": ("retry", "undo", "compare", "trace"),
    "memory": ("pin", "context", "remember", "memory"),
    "reminders": ("remind", "reminders", "timezone"),
    "data": ("export", "forget"),
    "admin": (
        "refunds",
        "setup",
        "country",
        "people",
        "invite",
        "cards",
        "faq",
        "examples",
        "status",
    ),
}
"""/help shows each of these groups on one line, so that it fits a phone's screen."""
BEYOND_THE_DESK = {*GROUPS["reminders"], "remember", "memory", "compare"}
"""These commands do not exist where only the desks are offered."""
DAILY_WORK = "pending", "order", "report"
"""These come first for admins and staff."""


async def start(ctx: HandlerContext, word: str) -> None:
    channel = ctx.chat.channel
    privacy = t(f"start.privacy_{channel}" if channel in PUBLIC_CHANNELS else "start.privacy")
    if word and await conversations.follow_link(ctx, word.strip()):
        ctx.reply(privacy)
        return
    if await ctx.services.start_setup(ctx):
        return
    agent = ctx.services.agents.load((await conversations.current(ctx)).agent)
    choice = len(await conversations.offered_here(ctx))
    lead = conversations.greeting(ctx, agent)
    if not (lead and (agent.prompt or agent.has_intents)):  # The bare model's is only a notice.
        lead = joined([t("start.hello" if ctx.chat.private else "start.in_group"), lead], " ")
    more = t("start.agents" if choice > 1 else "start.help")
    role = ctx.person.acting_role
    works_here = ctx.person.is_staff and ctx.chat.private and agent.has_intents
    at_work = t(f"start.for_{role}") if works_here else None
    ctx.reply(joined([lead, more, privacy, at_work], "\n\n"))


async def show_help(ctx: HandlerContext, _: str) -> None:
    admin, chat = ctx.person.is_admin, ctx.chat
    offer = await _available_commands(ctx.tx, ctx.services, ctx.person.acting_role, ctx.desk_only)
    if not chat.private:
        offer = _in_group(
            offer, manages_chat=admin or ctx.event.is_group_admin, admin_group=chat.is_admin_group
        )
    brief: list[Text] = []
    owners = {name for name, each in ctx.services.registry.workflows.items() if not each.builtin}
    for group, names in GROUPS.items():
        builtin = [name for name in names if name not in owners]
        if shown := [f"/{name}" for name in builtin if offer.pop(name, None)]:
            brief.append(t(f"help.{group}", commands=" ".join(shown)))
    lines = [joined([f"/{name}", text], " – ") for name, text in offer.items() if name != "help"]
    ctx.reply(joined([*lines, "", *brief]))


class MenuCache:
    """The cache rebuilds a channel's menus only when one of their inputs has changed."""

    def __init__(self, db: Database, services: Services, channel: str, *topics: str) -> None:
        self._build = partial(_menus, db, services, channel)
        self._agents, self._changes = services.agents, db.hub.subscribe(ADMINS, *topics)
        self._texts = services.texts
        self._menus: list[Menu] = []
        self._version: object = None

    async def __call__(self) -> list[Menu]:
        if self._changes.take():
            self._version = None
        self._texts.refresh()
        # A plugin's `available` can depend on anything, so the menus are also rebuilt each minute.
        version = time.monotonic() // 60, self._agents_written_at(), self._texts.version
        if version != self._version:
            self._menus, self._version = await self._build(), version
        return self._menus

    def _agents_written_at(self) -> list[int]:
        with suppress(OSError):
            files = [*self._agents.path.glob("*.json"), *self._agents.path.glob("prompts/*.json")]
            return [file.stat().st_mtime_ns for file in files]
        return []


async def _menus(db: Database, services: Services, channel: str) -> list[Menu]:
    def localized(lines: Mapping[str, Text], language: str) -> tuple[tuple[str, str], ...]:
        return tuple((name, localize(text, language)) for name, text in lines.items())

    async with db.read() as tx:
        for_users = await _available_commands(tx, services, Role.MEMBER)
        staff = [person for person in await people.staff(tx) if person.channel == channel]
        roles = {person.acting_role for person in staff}
        by_role = {role: await _available_commands(tx, services, role) for role in roles}
    for_members = _in_group(for_users, manages_chat=False)
    for_managers = _in_group(for_users, manages_chat=True)
    menus = [Menu(language, None, localized(for_users, language)) for language in languages()]
    for language in languages():
        menus.append(Menu(language, None, localized(for_members, language), "members"))
        menus.append(Menu(language, None, localized(for_managers, language), "admins"))
    for person in staff:
        commands = localized(by_role[person.acting_role], person.language)
        # The English menu serves every phone, including one whose owner chose another language.
        phones = dict.fromkeys([person.language, "en"])
        menus += [Menu(phone, person.external_id, commands) for phone in phones]
    return menus


async def _available_commands(
    tx: Tx, services: Services, role: str, desk_only: bool = False
) -> dict[str, Text]:
    admin, staff = role == Role.ADMIN, role in (Role.ADMIN, Role.STAFF)
    summaries: list[AgentSummary] = []
    with suppress(AgentError):  # Commands must work even if an agent's file is broken.
        summaries = await conversations.offered(tx, services, admin=admin)
    if desk_only:
        summaries = [each for each in services.agents.valid(summaries) if each.is_desk]
    agents = list(services.agents.valid(summaries))
    talks = any(agent.generates_replies for agent in agents)
    uses_memory = any(agent.uses_memory for agent in agents)
    is_usable = {
        "agent": len(summaries) > 1,
        **dict.fromkeys(("new", "chats"), talks),
        "compare": talks and len(summaries) > 1,
        "stop": True,
        **dict.fromkeys(("retry", "undo", "pin", "context"), talks),
        **dict.fromkeys(("remember", "memory"), uses_memory),
        "trace": talks or admin,
        "language": True,
        **dict.fromkeys(("export", "forget"), True),
        "pending": staff,
        **dict.fromkeys(("people", "status"), admin),
        **dict.fromkeys(("invite", "cards"), admin and bool(services.mailbox.link)),
        "faq": admin and any(agent.documents for agent in agents),
        "examples": admin and any(agent.has_intents for agent in agents),
        "help": True,
    }
    registry = services.registry
    workflows = {
        x.name: x
        for x in [*registry.builtin_workflows(), *registry.workflows.values()]
        # A shop's customers can set reminders too, but its menu is for the shop's own commands.
        if x.command and (talks or not (x.builtin and x.name in GROUPS["reminders"]))
    }
    flows = {
        name: workflow.command
        for name, workflow in workflows.items()
        if workflow.command
        and workflow.allows(role)
        and await workflow.is_open(tx, services.plugins)
    }
    shown = [name for name, usable in is_usable.items() if usable and name not in workflows]
    offer = flows | {name: t(f"command.{name}") for name in shown}
    offer = {name: offer[name] for name in DAILY_WORK if name in offer} | offer
    return {x: offer[x] for x in offer if not (desk_only and is_beyond_the_desk(registry, x))}


def is_beyond_the_desk(registry: ToolRegistry, command: str) -> bool:
    """Return whether a command is hidden where only desks are offered. An owner's never is."""
    return command in BEYOND_THE_DESK and not registry.workflow(command, builtin=False)


def _in_group(
    offer: Mapping[str, Text], *, manages_chat: bool, admin_group: bool = False
) -> dict[str, Text]:
    """Leave out the commands that would be refused in a group."""
    left_out = {"remember", "memory", "export", "forget"}
    if not manages_chat:
        left_out |= {"agent", "new", "chats", "compare"}
    if not admin_group:
        left_out |= {"pending", "people", "invite", "faq", "examples", "status"}
    return {name: text for name, text in offer.items() if name not in left_out}
