"""/chats lists and searches a chat's conversations, and reopens, renames, saves or deletes one."""

import re
import unicodedata
from datetime import datetime
from functools import cache, partial

from sqlalchemy import ColumnElement, exists, func, select

from bot.chat import conversations, turns
from bot.chat.commands import transcript
from bot.chat.context import HandlerContext
from bot.clock import now
from bot.locales import Text, clipped, in_each_language, joined, localize, quoted, t
from bot.locales.catalogue import written_date
from bot.runtime.prompt import history
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow
from bot.store.outbox import Button
from bot.store.tables import Conversation, HistoryMessage, Run, RunState, Step

PAGE = 8
MAX_SEARCH_WORDS = 5
RECALLED_LENGTH = 1500
_PURPOSES = "rename", "save", "delete"
"""Besides `reopen`, these are the actions that a tap on a listed conversation can have."""
_QUOTES = "\"'«»„“”‘’()¿¡"
_LAST_USED = func.coalesce(
    select(HistoryMessage.created_at)
    .where(HistoryMessage.conversation_id == Conversation.id)
    .order_by(HistoryMessage.id.desc())
    .limit(1)
    .scalar_subquery(),
    Conversation.created_at,
)


async def command(ctx: HandlerContext, search: str) -> None:
    await page(ctx, 0, " ".join(search[:100].split()[:MAX_SEARCH_WORDS]))


async def page(ctx: HandlerContext, offset: int, search: str = "", purpose: str = "reopen") -> None:
    ctx.require_chat_owner()
    query = (
        select(Conversation, _LAST_USED)
        .filter_by(chat_id=ctx.chat.id)
        .where(Conversation.title.is_not(None), *(_mentions(ctx, x) for x in search.split()))
        .order_by(_LAST_USED.desc(), Conversation.id.desc())
    )
    found = (await ctx.tx.execute(query.offset(offset).limit(PAGE + 1))).all()
    if not found:
        raise Refused(t("chats.no_match", words=quoted(search)) if search else t("chats.none"))

    def to(label: str, offset: int, purpose: str) -> Button:
        return Button(t(label), ("chats", offset, search, purpose))

    buttons = [[Button(_label(ctx, each, at), (purpose, each.id))] for each, at in found[:PAGE]]
    newer = [to("chats.newer", max(0, offset - PAGE), purpose)] if offset else []
    older = [to("chats.older", offset + PAGE, purpose)] if found[PAGE:] else []
    if purpose == "reopen":
        head = t("chats.found", words=quoted(search)) if search else t("chats.choose")
        last = [to(f"chats.{each}", offset, each) for each in _PURPOSES]
    else:
        head, last = t(f"chats.{purpose}_which"), [to("run.cancel", offset, "reopen")]
    await conversations.replace_list(ctx, head, [*buttons, [*newer, *older], last])


async def reopen(ctx: HandlerContext, conversation_id: int) -> None:
    """Make a conversation the current one, and show its last turn."""
    conversation = await conversations.listed(ctx, conversation_id)
    asked, answer = await transcript.last_turn(ctx.tx, conversation)
    recalled = t("chats.last_message", words=quoted(asked, 200)) if asked else None
    await conversations.reopen(ctx, conversation, recalled)
    if answer:
        shown = clipped(answer, RECALLED_LENGTH)
        ctx.reply(shown, markdown=True)


async def save(ctx: HandlerContext, conversation_id: int) -> None:
    conversation = await conversations.listed(ctx, conversation_id)
    name = conversations.agent_name(ctx, conversation)
    file = await transcript.as_file(ctx.tx, conversation, name, ctx.chat)
    ctx.reply(t("chats.saved"), file=file)


async def rename(ctx: HandlerContext, conversation_id: int) -> None:
    await conversations.listed(ctx, conversation_id)
    await turns.start_workflow(ctx, str(conversation_id), workflow=rename_conversation)


@workflow(private=False)
def rename_conversation(flow: Flow) -> Text:
    if name := flow.ask(t("chats.ask_name"), choices={"": t("run.cancel")}):
        return flow.call(name_conversation, name=name)
    return t("author.left")


@tool(repeatable=True)
async def name_conversation(ctx: Context, name: str) -> Text:
    """Give a name to the conversation that the user chose in /chats."""
    # The id comes from the run and not from an argument, so that no model can choose it.
    chosen = select(Run.input_text).filter_by(
        state=RunState.READY, workflow=rename_conversation.name, builtin_workflow=True
    )
    async with ctx.write() as tx:
        number = await tx.scalar(chosen.join(Step).where(Step.key == ctx.key))
        conversation = await tx.get(Conversation, int(number or 0))
        if conversation is None or conversation.title is None:
            raise Refused(t("chats.gone"))
        conversation.title, conversation.named_by = history.as_title(name), ctx.user.id
        return t("chats.renamed", title=quoted(conversation.title))


def _mentions(ctx: HandlerContext, word: str) -> ColumnElement[bool]:
    """Match the conversations whose title, messages or agent's name have this word.

    Case, accents and the punctuation around the word do not count.
    """
    word = word.lstrip(_QUOTES).rstrip(f"{_QUOTES}?!.,;:…") or word
    pattern = "(?i)" + "".join(_same_letters().get(x) or re.escape(x) for x in word.lower())
    agents = [
        each.id
        for each in ctx.services.agents.summaries()
        if re.search(rf"(?i)\b{re.escape(word)}", localize(each.text("name"), ctx.chat.language))
    ]
    said = exists().where(
        HistoryMessage.conversation_id == Conversation.id,
        HistoryMessage.role != "tool",
        HistoryMessage.text.regexp_match(pattern),
    )
    return Conversation.title.regexp_match(pattern) | said | Conversation.agent.in_(agents)


@cache
def _same_letters() -> dict[str, str]:
    """Return a pattern for each Latin letter that matches the letter with any accent."""
    groups = {"'": "'’"}  # A phone's keyboard may type either apostrophe.
    for letter in filter(str.islower, map(chr, range(0x250))):
        plain = unicodedata.normalize("NFD", letter)[0]
        groups[plain] = groups.get(plain, "") + letter
    return {letter: f"[{same}]" for same in groups.values() for letter in same}


def _label(ctx: HandlerContext, conversation: Conversation, used_at: datetime) -> Text:
    day = in_each_language(partial(written_date, used_at, year=used_at.year != now().year))
    name = conversations.agent_name(ctx, conversation)
    return joined([day, joined([name, conversation.title], ": ")], " · ")
