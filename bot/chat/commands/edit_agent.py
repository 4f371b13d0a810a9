"""/edit_agent lets an admin create or change an agent in the chat."""

from dataclasses import dataclass
from typing import Literal

from bot.chat.context import HandlerContext, Services
from bot.chat.conversations import start_parameter
from bot.chat.events import MessageReceived
from bot.locales import Text, joined, quoted, t
from bot.media import Unreadable, documents
from bot.runtime import run_log
from bot.runtime.agents import edits, names
from bot.runtime.agents.schema import AgentError
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows import Flow, workflow

Key = Literal["name", "description", "prompt", "greeting"]
LIMITS: dict[Key, int] = {"name": 40, "description": 200, "prompt": 16_000, "greeting": 500}
PROMPT_SUFFIXES = ".txt", ".md", ".markdown"
MAX_FILE_BYTES = 100_000
FILE_SECONDS = 60
_NEW, _UNDO = "+", "undo"


@dataclass(frozen=True)
class Editable:
    """This is what /edit_agent shows of an agent."""

    texts: dict[Key, str]
    has_procedure: bool
    last_change: edits.Change | None


@tool(read_only=True)
async def list_agents(ctx: Context) -> dict[str, Text]:
    """Return every agent's name, by its id."""
    _require_admin(ctx)
    return {each.id: each.text("name") for each in ctx.service(Services).agents.summaries()}


@tool(read_only=True)
async def describe_agent(ctx: Context, agent: str) -> Editable:
    """Return an agent's editable texts. The prompt is left out if the agent does not use one."""
    _require_admin(ctx)
    agents = ctx.service(Services).agents
    try:
        loaded, last_change = agents.on_disk().load(agent), edits.last_change(agents, agent)
    except AgentError as error:
        raise Refused(t("agent.broken", problem=str(error))) from None
    used = (key for key in LIMITS if key != "prompt" or loaded.generates_replies)
    texts = {key: getattr(loaded, key) or "" for key in used}
    return Editable(texts, bool(loaded.procedure), last_change)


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
                    edits.change_text(agents, agent, key, value, f"{ctx.key}:{key}")
    except (AgentError, OSError) as error:
        raise Refused(t("author.not_saved", problem=str(error))) from None
    link = (
        t("author.link", link=f"{mailbox.link}?start={start_parameter(agent)}")
        if mailbox.link
        else None
    )
    return joined([t("author.saved", id=agent), link])


@tool(repeatable=True)
async def undo_agent_change(ctx: Context, agent: str, change: str) -> Text:
    """Put back the text that a change replaced."""
    _require_admin(ctx)
    try:
        async with ctx.write():
            edits.undo(ctx.service(Services).agents, agent, change)
    except (AgentError, OSError) as error:
        raise Refused(t("author.not_saved", problem=str(error))) from None
    return t("author.undone")


@tool(read_only=True, timeout=FILE_SECONDS)
async def read_prompt_file(ctx: Context, ref: str) -> str:
    """Return the text of a file that an admin sent as a prompt."""
    _require_admin(ctx)
    try:
        text = (await documents.text_of("prompt.txt", await ctx.fetch(ref), ctx.user.id)).strip()
    except Unreadable as error:
        raise Refused(error.text) from None
    except OSError:
        raise Refused(t("files.not_fetched")) from None
    if len(text) > LIMITS["prompt"]:
        raise Refused(t("limit.length", limit=LIMITS["prompt"]))
    return text


@workflow(command=t.lazy("command.edit_agent"), admins_only=True, steps=40)
def edit_agent(flow: Flow) -> Text:
    known = flow.call(list_agents)
    found = names.matching(flow.goal, {key: joined([x]).values() for key, x in known.items()})
    if flow.goal.strip() in known or len(found) == 1:
        agent = flow.goal.strip() if flow.goal.strip() in known else found[0]
    else:
        agent = flow.choose(t("author.which"), {_NEW: t("author.new"), **known})
    if agent != _NEW:
        return _change(flow, agent, known[agent])
    keys: tuple[Key, ...] = "name", "description", "prompt"
    return flow.call(write_agent, agent=agent, texts={key: _ask(flow, key, None) for key in keys})


async def take_file(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Give a file to the question for an agent's prompt. Return whether one was waiting."""
    file = message.attachment
    if not (file and file.kind in ("document", "photo") and ctx.person.is_admin):
        return False
    for run in await run_log.open_questions(ctx.tx, ctx.chat.id, ctx.person.id):
        question = run_log.question_of(run)
        is_ours = run.builtin_workflow and run.workflow == edit_agent.name
        if is_ours and question.photos and not question.is_late(min(message.at, ctx.received_at)):
            if not file.name.lower().endswith(PROMPT_SUFFIXES) or file.size > MAX_FILE_BYTES:
                raise Refused(t("author.bad_file", limit=LIMITS["prompt"]))
            await run_log.answer(ctx.tx, run, file.name, file.ref)  # An empty text means Cancel.
            return True
    return False


def _change(flow: Flow, agent: str, name: Text) -> Text:
    present = flow.call(describe_agent, agent=agent)
    labels: dict[str, Text] = {key: t(f"author.{key}") for key in present.texts}
    if last := present.last_change:
        labels[_UNDO] = t("author.undo", what=t(f"author.{last.key}"))
    chosen = flow.choose(t("author.what", name=name), labels)
    if last and chosen == _UNDO:
        _confirm(flow, t("author.confirm_undo", name=name, words=last.before or "—"), "restore")
        return flow.call(undo_agent_change, agent=agent, change=last.id)
    key = next(key for key in LIMITS if key == chosen)
    stages = t("author.procedure") if key == "prompt" and present.has_procedure else None
    text = _ask(
        flow, key, joined([t("author.now", words=present.texts[key] or "—"), stages], "\n\n")
    )
    _confirm(flow, t("author.confirm", words=quoted(text), name=name), "save")
    saved = flow.call(write_agent, agent=agent, texts={key: text})
    return joined([saved, t("author.can_undo", id=agent)])


def _confirm(flow: Flow, question: Text, action: str) -> None:
    if not flow.choose(question, {action: t(f"author.{action}"), "": t("run.cancel")}):
        raise Refused(t("author.left"))


def _ask(flow: Flow, key: Key, lead: Text | None) -> str:
    cancel = {"": t("run.cancel")}
    while True:
        question = joined([lead, t(f"author.ask_{key}")], "\n\n")
        if key == "prompt":
            text, file = flow.collect(question, cancel)
        else:
            text, file = flow.ask(question, choices=cancel), None
        try:
            text = flow.call(read_prompt_file, ref=file) if file else text.strip()
        except Refused as refusal:
            lead = refusal.text
            continue
        if not text:
            raise Refused(t("author.left"))
        if len(text) <= LIMITS[key]:
            return " ".join(text.split()) if key == "name" else text
        lead = t("limit.length", limit=LIMITS[key])


def _require_admin(ctx: Context) -> None:
    if not ctx.user.is_admin:
        raise Refused(t("access.admins_only"))
