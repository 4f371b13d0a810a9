"""/edit_agent lets an admin create or change an agent in the chat."""

from typing import Literal

from bot.chat.context import Services
from bot.chat.conversations import start_parameter
from bot.locales import Text, clipped, joined, quoted, t
from bot.runtime.agents import edits
from bot.runtime.agents.schema import AgentError
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows import Flow, workflow

Key = Literal["name", "description", "prompt", "greeting"]
LIMITS: dict[Key, int] = {"name": 40, "description": 200, "prompt": 16_000, "greeting": 500}
SHOWN_LENGTH = 3000
"""This many characters of the current value are shown. Most prompts fit, in one message."""
_NEW = "+"


@tool(read_only=True)
async def list_agents(ctx: Context) -> dict[str, Text]:
    """Return every agent's name, by its id."""
    _require_admin(ctx)
    return {each.id: each.text("name") for each in ctx.service(Services).agents.summaries()}


@tool(read_only=True)
async def read_agent(ctx: Context, agent: str) -> dict[Key, str]:
    """Return an agent's editable texts. The prompt is left out if the agent does not use one."""
    _require_admin(ctx)
    try:
        loaded = ctx.service(Services).agents.load(agent)
    except AgentError as error:
        raise Refused(t("agent.broken", problem=str(error))) from None
    used = (key for key in LIMITS if key != "prompt" or loaded.generates_replies)
    return {key: getattr(loaded, key) or "" for key in used}


@tool(repeatable=True)
async def write_agent(ctx: Context, agent: str, texts: dict[Key, str]) -> Text:
    """Change an agent's texts, or create a new agent with these texts."""
    _require_admin(ctx)
    agents, mailbox = ctx.service(Services).agents, ctx.service(Services).mailbox
    try:
        async with ctx.write():  # The write lock keeps two admins from writing at once.
            if agent == _NEW:
                agent = edits.create(agents, **texts)
            else:
                for key, value in texts.items():
                    edits.change(agents, agent, key, value)
    except (AgentError, OSError) as error:
        raise Refused(t("author.not_saved", problem=str(error))) from None
    link = (
        t("author.link", link=f"{mailbox.link}?start={start_parameter(agent)}")
        if mailbox.link
        else None
    )
    return joined([t("author.saved", id=agent), link])


@workflow(command=t("command.edit_agent"), admins_only=True, steps=40)
def edit_agent(flow: Flow) -> Text:
    known = flow.call(list_agents)
    agent = flow.goal.strip()
    if agent not in known:
        agent = flow.choose(t("author.which"), {_NEW: t("author.new"), **known})
    if agent == _NEW:
        keys: tuple[Key, ...] = "name", "description", "prompt"
        texts = {key: _ask(flow, key, None) for key in keys}
    else:
        present = flow.call(read_agent, agent=agent)
        labels: dict[str, Text] = {key: t(f"author.{key}") for key in present}
        chosen = flow.choose(t("author.what", name=known[agent]), labels)
        key = next(key for key in LIMITS if key == chosen)
        now = present[key]
        texts = {key: _ask(flow, key, t("author.now", words=clipped(now, SHOWN_LENGTH) or "—"))}
        question = t("author.confirm", words=quoted(texts[key]), name=known[agent])
        if not flow.choose(question, {"save": t("author.save"), "": t("run.cancel")}):
            return t("author.left")
    return flow.call(write_agent, agent=agent, texts=texts)


def _ask(flow: Flow, key: Key, lead: Text | None) -> str:
    while True:
        question = joined([lead, t(f"author.ask_{key}")], "\n\n")
        if not (text := flow.ask(question, choices={"": t("run.cancel")}).strip()):
            raise Refused(t("author.left"))
        if len(text) <= LIMITS[key]:
            return " ".join(text.split()) if key == "name" else text
        lead = t("limit.length", limit=LIMITS[key])


def _require_admin(ctx: Context) -> None:
    if not ctx.user.is_admin:
        raise Refused(t("access.admins_only"))
