"""/edit_agent lets an admin create, change or delete an agent in the chat."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from bot.chat.authoring import agent_files, import_agent
from bot.chat.context import HandlerContext, Services
from bot.chat.events import MessageReceived
from bot.locales import Text, joined, quoted, t
from bot.media import Unreadable, documents, photos
from bot.runtime import run_questions
from bot.runtime.agents import edits, names
from bot.runtime.agents.edits import LIMITS, Key
from bot.runtime.agents.schema import AgentError
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, require_admin, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow

R = TypeVar("R")
Switch = Literal["memory", "links", "admins_only"]
PROMPT_SUFFIXES = ".txt", ".md", ".markdown"
_NEW, _IMPORT, _UNDO, _IMAGE, _DELETE = "+", "+card", "undo", "image", "delete"


@dataclass(frozen=True)
class Editable:
    """This is what /edit_agent shows of an agent."""

    texts: dict[Key, str]
    has_procedure: bool
    last_change: edits.Change | None
    switches: dict[Switch, bool] = field(default_factory=dict)
    is_default: bool = True


@tool(read_only=True)
async def list_agents(ctx: Context) -> dict[str, Text]:
    """Return every agent's name, by its id."""
    require_admin(ctx)
    return {each.id: each.text("name") for each in ctx.service(Services).agents.summaries()}


@tool(read_only=True)
async def describe_agent(ctx: Context, agent: str) -> Editable:
    """Return an agent's editable texts and switches, apart from those that would have no effect."""
    require_admin(ctx)
    agents = ctx.service(Services).agents
    try:
        loaded, last_change = agents.on_disk().load(agent), edits.last_change(agents, agent)
        is_default = agents.default_id().casefold() == agent.casefold()
    except AgentError as error:
        raise Refused(t("agent.broken", problem=str(error))) from None
    used = (key for key in LIMITS if key != "prompt" or loaded.generates_replies)
    texts = {key: getattr(loaded, key) or "" for key in used}
    offered: dict[Switch, bool] = {
        "memory": loaded.generates_replies and bool(loaded.prompt.strip()),
        "links": loaded.generates_replies,
        "admins_only": loaded.admins_only or not is_default,
    }
    switches = {key: getattr(loaded, key) for key in offered if offered[key]}
    return Editable(texts, bool(loaded.procedure), last_change, switches, is_default)


@tool(repeatable=True)
async def write_agent(ctx: Context, agent: str, texts: dict[Key, str]) -> Text:
    """Change an agent's texts, or create a new agent with these texts."""
    async with agent_files.writing(ctx) as agents:
        if agent == _NEW:
            agent = edits.create(agents, texts["name"], texts["description"], texts["prompt"])
        else:
            for key, value in texts.items():
                edits.change_text(agents, agent, key, value, f"{ctx.key}:{key}")
    return agent_files.saved(ctx, agent)


@tool(repeatable=True)
async def switch_agent_key(ctx: Context, agent: str, key: Switch, on: bool) -> None:
    """Turn one of an agent's switches on or off."""
    async with agent_files.writing(ctx) as agents:
        edits.change(agents, agent, key, on)


@tool(repeatable=True, timeout=agent_files.FILE_SECONDS)
async def set_agent_avatar(ctx: Context, agent: str, ref: str) -> Text:
    """Make a picture that an admin sent an agent's avatar."""
    async with agent_files.reading(ctx, ref) as data:
        jpeg = base64.b64decode(await photos.to_jpeg(data, ctx.user.id))
    async with agent_files.writing(ctx) as agents:
        edits.change_text(agents, agent, _IMAGE, edits.save_image(agents, jpeg), ctx.key)
    return agent_files.saved(ctx, agent)


@tool(repeatable=True)
async def delete_agent(ctx: Context, agent: str) -> None:
    """Take an agent off the list of agents."""
    async with agent_files.writing(ctx) as agents:
        edits.delete(agents, agent)


@tool(repeatable=True)
async def undo_agent_change(ctx: Context, agent: str, change: str) -> Text:
    """Put back the text that a change replaced."""
    async with agent_files.writing(ctx) as agents:
        edits.undo(agents, agent, change)
    return t("author.undone")


@tool(read_only=True, timeout=agent_files.FILE_SECONDS)
async def read_prompt_file(ctx: Context, ref: str) -> str:
    """Return the text of a file that an admin sent as a prompt."""
    async with agent_files.reading(ctx, ref) as data:
        text = await documents.text_of("prompt.txt", data, ctx.user.id)
    if len(text) > LIMITS["prompt"]:
        raise Refused(t("limit.length", limit=LIMITS["prompt"]))
    return text


@workflow(command=t.lazy("command.edit_agent"), admins_only=True, steps=40)
def edit_agent(flow: Flow) -> Text:
    known = flow.call(list_agents)
    found = names.matching(flow.goal, {key: joined([x]).values() for key, x in known.items()})
    if flow.goal.strip() in known:
        agent = flow.goal.strip()
    elif len(found) == 1:
        agent = found[0]
    else:
        ways = {_NEW: t("author.new"), _IMPORT: t("author.import")}
        agent = flow.choose(t("author.which"), {**ways, **known})
    if agent == _IMPORT:
        ref, preview = _ask_for_file(
            flow,
            t("author.ask_card"),
            lambda ref: (ref, flow.call(import_agent.preview_character, ref=ref)),
        )
        return import_agent.confirm_and_import(flow, ref, preview)
    if agent != _NEW:
        return _change(flow, agent, known[agent])
    keys: tuple[Key, ...] = "name", "description", "prompt"
    return flow.call(write_agent, agent=agent, texts={key: _ask(flow, key, None) for key in keys})


async def take_file(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Give a file to the question for a prompt, an avatar or a card. Return whether one waited."""
    file = message.attachment
    if not (file and file.kind in ("document", "photo") and ctx.person.is_admin):
        return False
    for run in await run_questions.open_questions(ctx.tx, ctx.chat.id, ctx.person.id):
        question = run_questions.question_of(run)
        is_ours = run.builtin_workflow and run.workflow == edit_agent.name
        if is_ours and question.photos and not question.is_late(ctx.sent_at):
            try:
                documents.check_size(file.size)
            except Unreadable as error:
                raise Refused(error.text) from None
            # An empty text would mean Cancel.
            await run_questions.answer(ctx.tx, run, file.name or file.kind, file.ref)
            return True
    return False


def _change(flow: Flow, agent: str, name: Text) -> Text:
    present = flow.call(describe_agent, agent=agent)
    labels: dict[str, Text] = {key: t(f"author.{key}") for key in (*present.texts, _IMAGE)}
    for switch, is_on in present.switches.items():
        labels[switch] = t(f"author.{switch}_{'off' if is_on else 'on'}")
    labels[_DELETE] = t("author.delete")
    if last := present.last_change:
        labels[_UNDO] = t("author.undo", what=t(f"author.{last.key}"))
    chosen = flow.choose(t("author.what", name=name), labels)
    if last and chosen == _UNDO:
        words = t("author.earlier_image") if last.key == _IMAGE and last.before else last.before
        _confirm(flow, t("author.confirm_undo", name=name, words=words or "—"), "restore")
        return flow.call(undo_agent_change, agent=agent, change=last.id)
    if chosen == _DELETE:
        if present.is_default:
            return t("author.is_default", name=name)
        _confirm(flow, t("author.confirm_delete", name=name), "delete_it")
        flow.call(delete_agent, agent=agent)
        return t("author.deleted", name=name)
    for switch, is_on in present.switches.items():
        if switch == chosen:
            flow.call(switch_agent_key, agent=agent, key=switch, on=not is_on)
            return t(f"author.{switch}_is_{'off' if is_on else 'on'}", name=name)
    if chosen == _IMAGE:
        saved = _ask_for_file(
            flow, t("author.ask_image"), lambda x: flow.call(set_agent_avatar, agent=agent, ref=x)
        )
    else:
        saved = _change_text(flow, agent, name, present, next(x for x in LIMITS if x == chosen))
    return joined([saved, t("author.can_undo", id=agent)])


def _change_text(flow: Flow, agent: str, name: Text, present: Editable, key: Key) -> Text:
    stages = t("author.procedure") if key == "prompt" and present.has_procedure else None
    text = _ask(
        flow, key, joined([t("author.now", words=present.texts[key] or "—"), stages], "\n\n")
    )
    _confirm(flow, t("author.confirm", words=quoted(text), name=name), "save")
    return flow.call(write_agent, agent=agent, texts={key: text})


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
        if file and not text.lower().endswith(PROMPT_SUFFIXES):
            lead = t("author.bad_file", limit=LIMITS["prompt"])
            continue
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


def _ask_for_file(flow: Flow, question: Text, use: Callable[[str], R]) -> R:
    """Ask until `use` accepts a file's `ref`, and return its result."""
    lead = None
    while True:
        text, file = flow.collect(joined([lead, question], "\n\n"), {"": t("run.cancel")})
        if not text:
            raise Refused(t("author.left"))
        try:
            if file:
                return use(file)
            lead = None
        except Refused as refusal:
            lead = refusal.text
