"""/faq lists and searches the FAQ in one message, whose buttons add, change and delete entries."""

from contextlib import suppress

from bot.chat import turns
from bot.chat.context import HandlerContext, Services
from bot.chat.faq import drafts, editing
from bot.chat.faq.drafts import TAG
from bot.locales import Text, clipped, joined, quoted, t
from bot.media.faq import Entry
from bot.runtime.agents.schema import AgentError
from bot.runtime.approvals import cards
from bot.runtime.faq import saved
from bot.runtime.faq.index import label_of, plain
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, require_admin, tool
from bot.runtime.workflows.definition import workflow
from bot.runtime.workflows.flow import Flow
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard
from bot.store.tables import Person

LIST, OPEN, ADD, CHANGE = "faq_list", "faq_open", "faq_add", "faq_change"
ASK_DELETE, DELETE = "faq_ask_delete", "faq_delete"
PAGE = 8
LABEL_LENGTH = 60
READING_SECONDS = 300


async def command(ctx: HandlerContext, search: str) -> None:
    """Handle /faq in a run, so that reading an edited file does not hold the write lock."""
    ctx.require_admin_chat()
    await turns.start_workflow(ctx, f"{_folder(ctx)}\n{search[:100]}", workflow=list_faq)


@workflow(admins_only=True)
def list_faq(flow: Flow) -> None:
    folder, _, search = flow.goal.partition("\n")
    flow.call(send_faq_list, folder=folder, search=search)


@tool(repeatable=True, timeout=READING_SECONDS)
async def send_faq_list(ctx: Context, folder: str, search: str) -> None:
    """Send an admin the list of a FAQ's entries."""
    require_admin(ctx)
    services = ctx.service(Services)
    await services.faq.files_in(folder)
    async with ctx.write() as tx:
        chat = await people.private_chat(tx, await tx.get_one(Person, ctx.user.id))
        text, buttons = await _listing(tx, services, folder, search, 0)
        await people.tell_admins(tx, text, buttons, tag=TAG, chat=chat)


async def page(ctx: HandlerContext, folder: str, search: str = "", offset: int = 0) -> None:
    ctx.require_admin_chat()
    await _show(ctx, *await _listing(ctx.tx, ctx.services, folder, search, offset))


async def open_entry(
    ctx: HandlerContext, folder: str, key: str, search: str = "", offset: int = 0
) -> None:
    entry = await _find(ctx, folder, key)
    origin = None if entry.source == saved.SOURCE else t("faq.in_file", file=entry.source)
    text = joined([editing.shown(entry.question, entry.answer), origin], "\n\n")
    back = Button(t("faq.back"), (LIST, folder, search, offset))
    await _show(ctx, text, [_entry_buttons(folder, entry), [back]])


async def add(ctx: HandlerContext, folder: str) -> None:
    ctx.require_admin_chat()
    await editing.start(ctx, await drafts.add(ctx.tx, folder))


async def change(ctx: HandlerContext, folder: str, key: str) -> None:
    entry = await _find(ctx, folder, key)
    rows = await saved.rows_of(ctx.tx, folder)
    asker = next((row.person_id for row in rows if saved.entry_of(row) == entry), None)
    texts = {"question": entry.question, "answer": entry.answer, "topic": entry.topic}
    draft = await drafts.add(ctx.tx, folder, **texts, replaces=key, person_id=asker)
    await editing.start(ctx, draft)


async def ask_delete(ctx: HandlerContext, folder: str, key: str) -> None:
    entry = await _find(ctx, folder, key)
    text = joined([editing.shown(entry.question, entry.answer), t("faq.delete_it")], "\n\n")
    confirm = Button(t("faq.yes_delete"), (DELETE, folder, key), "danger")
    await _show(ctx, text, [[confirm, Button(t("run.cancel"), (OPEN, folder, key))]])


async def delete(ctx: HandlerContext, folder: str, key: str) -> None:
    entry = await _find(ctx, folder, key)
    await saved.remove(ctx.tx, folder, entry)
    text, buttons = await _listing(ctx.tx, ctx.services, folder, "", 0)
    deleted = t("faq.deleted", question=quoted(_label(entry)))
    await _show(ctx, joined([deleted, text], "\n\n"), buttons)


async def save_answer(ctx: HandlerContext, number: int) -> None:
    """Save an answer as it was sent, and show the entry that customers now get."""
    ctx.require_admin_chat()
    draft = await editing.draft_of(ctx.tx, number)
    await editing.save(ctx.tx, ctx.services, draft, draft.question, draft.answer)
    text = joined([t("faq.saved"), editing.shown(draft.question, draft.answer)], "\n\n")
    own = _entry_buttons(draft.folder, saved.entry_of(draft))
    buttons = [own, *await cards.next_button(ctx.tx, ctx.chat)]
    await people.tell_admins(ctx.tx, text, buttons, tag=TAG, chat=ctx.chat)
    if offer := await ctx.tapped_message():
        outbox.edit(offer, whole=True)


async def edit_answer(ctx: HandlerContext, number: int) -> None:
    ctx.require_admin_chat()
    await editing.start(ctx, await editing.draft_of(ctx.tx, number))


def _folder(ctx: HandlerContext) -> str:
    """Return the FAQ folder of the chat's agent, or of the default one, or of any that has one."""
    agents = ctx.services.agents
    first = [ctx.conversation.agent] if ctx.conversation else []
    for name in *first, agents.default_id(), *(each.id for each in agents.summaries()):
        with suppress(AgentError):
            if folder := agents.load(name).documents:
                return folder
    raise Refused(t("faq.no_agent"))


async def _listing(
    tx: Tx, services: Services, folder: str, search: str, offset: int
) -> tuple[Text, Keyboard]:
    """Return a page of the entries that have every word of `search`, the latest saved first."""
    entries = await services.faq.entries(tx, folder)
    newest = [x for x in reversed(entries) if x.source == saved.SOURCE]
    words = [plain(word) for word in search.split()]
    found = [
        entry
        for entry in (*newest, *(x for x in entries if x.source != saved.SOURCE))
        if all(word in plain(entry.text) for word in words)
    ]
    rows = [
        [Button(_label(entry), (OPEN, folder, entry.key, search, offset))]
        for entry in found[offset : offset + PAGE]
    ]
    pages = [
        Button(t(label), (LIST, folder, search, start))
        for label, start in (("faq.previous", offset - PAGE), ("faq.next", offset + PAGE))
        if 0 <= start < len(found)
    ]
    if search:
        head = t("faq.found", count=len(found), words=quoted(search))
    else:
        head = t("faq.count", count=len(found)) if found else t("faq.empty")
    return head, [*rows, pages, [Button(t("faq.add"), (ADD, folder))]]


def _label(entry: Entry) -> str:
    name = label_of(entry) if entry.question else entry.answer
    return clipped(" ".join(name.split()), LABEL_LENGTH)


def _entry_buttons(folder: str, entry: Entry) -> list[Button]:
    return [
        Button(t("faq.change"), (CHANGE, folder, entry.key)),
        Button(t("faq.delete"), (ASK_DELETE, folder, entry.key)),
    ]


async def _find(ctx: HandlerContext, folder: str, key: str) -> Entry:
    ctx.require_admin_chat()
    for entry in await ctx.services.faq.entries(ctx.tx, folder):
        if entry.key == key:
            return entry
    raise Refused(t("faq.gone"))


async def _show(ctx: HandlerContext, text: Text, buttons: Keyboard) -> None:
    """Show this in place of the message that was tapped."""
    if message := await ctx.tapped_message():
        outbox.edit(message, text, buttons, await outbox.card_language(ctx.tx, ctx.chat))
