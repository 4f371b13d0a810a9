"""Previewing and importing a file of orders that an admin sends in the chat."""

from dataclasses import dataclass

from bot.api import Context, Flow, Refused, Text, quoted, tool, workflow
from bot.locales import joined
from bot.locales import t as common
from bot.shop.money import money
from bot.shop.orders import importing
from bot.shop.orders.importing import ImportRefused, Options, Parsed, Summary
from bot.shop.orders.importing.saving import Changes
from bot.shop.refunds.reports import require_admin
from bot.shop.texts import t

MAX_MEGABYTES = 20
"""Telegram does not let a bot download a larger file."""
MAX_LOWERED_SHOWN = 1500
"""The preview's list of lowered orders is cut at this many characters."""
_ANSWERS = {"dates": ("dmy", "mdy"), "decimal": ("comma", "point")}


@dataclass(frozen=True)
class Preview:
    text: Text
    unsettled: str | None = None
    """The name of the import option that the admin must choose, if the file is ambiguous."""
    lowers: bool = False
    """If true, the file would lower a refunded sum or clear a warning, which needs consent."""


@workflow(admins_only=True, opens=(".csv", ".tsv", ".xlsx", ".xls"))
def upload_orders(flow: Flow) -> Text:
    if flow.file is None or flow.file.size > MAX_MEGABYTES * 2**20:
        return t("upload.too_large", limit=MAX_MEGABYTES)
    options: dict[str, str] = {}
    file = {"ref": flow.file.ref, "name": flow.file.name, "options": options}
    cancel = {"": common("run.cancel")}
    while option := (preview := flow.call(preview_orders, **file)).unsettled:
        if option in options:
            return joined([preview.text, t("upload.misfit")])
        question = joined([preview.text, t(f"upload.{option}")], "\n\n")
        if option in _ANSWERS:
            buttons = {answer: t(f"upload.{answer}") for answer in _ANSWERS[option]}
            options[option] = flow.choose(question, buttons | cancel)
        else:
            options[option] = flow.ask(question, r"^ *[A-Za-z]{3} *$", cancel).strip().upper()
        if not options[option]:
            return t("upload.cancelled")
    ways = ("import", "import_lower") if preview.lowers else ("import",)
    if not (way := flow.choose(preview.text, {way: t(f"button.{way}") for way in ways} | cancel)):
        return t("upload.cancelled")
    return flow.call(import_orders, **file, lower=way == "import_lower")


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
            raise Refused(error.text) from None
        place = joined([quoted(error.where), quoted(error.value) if error.value else None], ": ")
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
    for key, names in {
        "unclear_orders": summary.unclear,
        "whole_only": summary.whole_only,
        "replaced": changes.replaced,
        "refunded_while_pending": changes.refunded_while_pending,
        "skipped": summary.skipped,
        "unread": summary.unread,
        "ignored": summary.ignored,
    }.items():
        if names:
            lines.append(_named(key, names))
    if lowered := [f"{number}: {change}" for number, change in changes.lowered.items()]:
        lines.append(_named("lowered", lowered, MAX_LOWERED_SHOWN))
    return joined(lines)


def _named(key: str, names: list[str], length: int = 300) -> Text:
    return t(f"upload.{key}", count=len(names), names=quoted("; ".join(names), length))
