"""Previewing and importing a file of orders that an admin sends in the chat."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot.api import Context, Flow, Refused, Text, quoted, tool, workflow
from bot.chat import conversations
from bot.chat.context import Services
from bot.locales import joined
from bot.locales import t as common
from bot.runtime.actions import MAX_BUTTONS, Attachment
from bot.runtime.agents.schema import AgentError
from bot.runtime.prompt import history
from bot.runtime.tools.definition import require_admin
from bot.shop.money import money
from bot.shop.orders import importing
from bot.shop.orders.importing import ImportRefused, Options, Parsed, Summary
from bot.shop.orders.importing.options import Place, translated
from bot.shop.orders.importing.saving import Changes
from bot.shop.texts import t
from bot.store.tables import Conversation, Run, RunState

MAX_MEGABYTES = 20
"""Telegram does not let a bot download a larger file."""
MAX_LOWERED_SHOWN = 1500
"""The preview's list of lowered orders is cut at this many characters."""
_READ = "/read"
_ANSWERS = {"dates": ("dmy", "mdy"), "decimal": ("comma", "point")}


@dataclass(frozen=True)
class Preview:
    text: Text
    unsettled: str | None = None
    """The name of the import option that the admin must choose, if the file is ambiguous."""
    lowers: bool = False
    """If true, the file would lower a refunded sum or clear a warning, which needs consent."""
    is_refusal: bool = False
    has_header: bool = True


class _IsDocument(Exception):
    """The file is meant for the chat's agent, and not for the importer."""


@workflow(admins_only=True, opens=(".csv", ".tsv", ".xlsx", ".xls"))
def upload_orders(flow: Flow) -> Text | None:
    assert flow.file
    legible = not flow.file.name.lower().endswith(".xls")
    try:
        return import_file(flow, flow.file, or_read=legible and flow.call(agent_reads_documents))
    except _IsDocument:
        flow.call(give_to_agent)
        return None


def import_file(flow: Flow, sent: Attachment, *, or_read: bool = False) -> Text:
    """Settle what is unclear in a file, preview it, and import it at a tap. May raise `Refused`.

    With `or_read`, the admin can have the file read as a document instead.
    """
    if sent.size > MAX_MEGABYTES * 2**20:
        raise Refused(t("upload.too_large", limit=MAX_MEGABYTES))
    options: dict[str, str] = {}
    file = {"ref": sent.ref, "name": sent.name, "options": options}
    read = {_READ: t("upload.read")} if or_read else {}

    def ask(question: Text, answers: Mapping[str, Text], expects: str | None = None) -> str:
        buttons = dict([*{**answers, **read, "": common("run.cancel")}.items()][:MAX_BUTTONS])
        answer = flow.ask(question, expects, buttons) if expects else flow.choose(question, buttons)
        if answer == _READ:
            raise _IsDocument
        if not answer:
            raise Refused(t("upload.cancelled"))
        return answer

    while option := (preview := flow.call(preview_orders, **file)).unsettled:
        if option in options:
            raise Refused(joined([preview.text, t("upload.misfit")]))
        question = joined([preview.text, t(f"upload.{option}")], "\n\n")
        if option in _ANSWERS:
            options[option] = ask(question, {x: t(f"upload.{x}") for x in _ANSWERS[option]})
        else:
            options[option] = ask(question, {}, r"^ *[A-Za-z]{3} *$").strip().upper()
    if or_read and not preview.has_header:
        raise _IsDocument
    if preview.is_refusal and not or_read:
        raise Refused(preview.text)
    ways = [] if preview.is_refusal else ["import", "import_lower"][: 1 + preview.lowers]
    way = ask(preview.text, {way: t(f"button.{way}") for way in ways})
    return flow.call(import_orders, **file, lower=way == "import_lower")


@tool(read_only=True)
async def agent_reads_documents(ctx: Context) -> bool:
    """Return whether the chat's agent reads documents, as the shop's desk does not."""
    agents = ctx.service(Services).agents
    async with ctx.read() as tx:
        conversation = await conversations.in_use(tx, (await tx.get_one(Run, ctx.run_id)).chat)
    with suppress(AgentError):
        agent = agents.load(conversation.agent if conversation else agents.default_id())
        return agent.generates_replies and not agent.keeps_files
    return False


@tool(repeatable=True)
async def give_to_agent(ctx: Context) -> None:
    """Give this run's file and caption to the chat's agent, as an ordinary message."""
    default = ctx.service(Services).agents.default_id()
    async with ctx.write() as tx:
        run = await tx.get_one(Run, ctx.run_id)
        if run.steps[-1].result:  # This call is a repeat, after a restart.
            return
        run.steps[-1].result = True
        conversation = await conversations.in_use(tx, run.chat)
        conversation = conversation or Conversation(chat_id=run.chat_id, agent=default, opened=1)
        history.set_title(conversation, run.input_text or Attachment(**run.attachment or {}).name)
        turn = Run(chat=run.chat, person=run.person, conversation=conversation)
        turn.state, turn.input_text = RunState.QUEUED, run.input_text
        turn.pending_attachments = [run.attachment or {}]
        tx.add(turn)


@tool(read_only=True, timeout=300)
async def preview_orders(ctx: Context, ref: str, name: str, options: Options) -> Preview:
    """Show an admin how a file of orders is understood, without importing it."""
    try:
        parsed = await _read(ctx, ref, name, options)
        async with ctx.read() as tx:
            changes = await importing.preview(tx, parsed)
        return Preview(_described(parsed.summary, changes), lowers=bool(changes.lowered))
    except ImportRefused as error:
        if error.option is None:
            return Preview(error.text, is_refusal=True, has_header=error.has_header)
        place = joined([_listed([error.where]), quoted(error.value) if error.value else None], ": ")
        return Preview(t("upload.unclear", place=place), error.option)


@tool(repeatable=True, timeout=300)
async def import_orders(
    ctx: Context, ref: str, name: str, options: Options, lower: bool = False
) -> Text:
    """Import a file of orders for an admin."""
    try:
        parsed = await _read(ctx, ref, name, options)
        async with ctx.write() as tx:
            changes = await importing.save(tx, parsed, lower=lower)
    except ImportRefused as error:
        raise Refused(error.text) from None
    kept = [] if lower else list(changes.lowered)
    done = t("upload.done", count=parsed.summary.orders - len(kept))
    return joined([done, _named("kept", kept) if kept else None])


async def _read(ctx: Context, ref: str, name: str, options: Options) -> Parsed:
    require_admin(ctx)
    try:
        data = await ctx.fetch(ref)
    except OSError:
        raise Refused(t("upload.unfetched")) from None
    return await importing.read_isolated(data, name, options, ctx.user.id)


def _described(summary: Summary, changes: Changes) -> Text:
    totals = joined((money(total, code) for code, total in summary.totals.items()), ", ")
    lines: list[Text] = [t("upload.found", count=summary.orders, totals=totals)]
    for order in summary.first:
        day = order.get("delivered_on") or order.get("shipped_on") or "–"
        total, email = money(order["total"], order["currency"]), quoted(order.get("email") or "")
        lines.append(t("upload.order", order=order["id"], email=email, total=total, date=day))
    lines.append(t("upload.changes", new=changes.new, changed=changes.changed))
    for kind in ("without_email", "undated", "refunded", "cancelled", "unpaid"):
        if count := getattr(summary, kind):
            lines.append(t(f"upload.{kind}_orders", count=count))
    notes: dict[str, Sequence[Place]] = {
        "unclear_orders": summary.unclear,
        "whole_only": summary.whole_only,
        "replaced": changes.replaced,
        "refunded_while_pending": changes.refunded_while_pending,
        "skipped": summary.skipped,
        "unread": summary.unread,
        "ignored": summary.ignored,
    }
    lines += [_named(key, names) for key, names in notes.items() if names]
    if lowered := [f"{number}: {change}" for number, change in changes.lowered.items()]:
        lines.append(_named("lowered", lowered, MAX_LOWERED_SHOWN))
    return joined(lines)


def _named(key: str, names: Sequence[Place], length: int = 300) -> Text:
    return t(f"upload.{key}", count=len(names), names=_listed(names, length))


def _listed(names: Sequence[Place], length: int = 300) -> Text:
    listed = joined(map(translated, names[:length]), "; ")
    return {
        language: quoted(text.replace(".; ", "; "), length) for language, text in listed.items()
    }
