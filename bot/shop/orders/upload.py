"""An orders file that an admin sends to the bot: its preview, then its import."""

import asyncio
from dataclasses import dataclass

from bot.api import Context, Flow, Refused, Text, quoted, tool, workflow
from bot.locales import joined
from bot.locales import t as common
from bot.shop.money import money
from bot.shop.orders import importing
from bot.shop.orders.importing import Changes, ImportRefused, Options, Parsed, Summary
from bot.shop.refunds.reports import require_admin
from bot.shop.texts import t

MAX_MEGABYTES = 20
"""The most that Telegram gives a bot."""
MAX_LOWERED_SHOWN = 1500
"""Characters."""
_ANSWERS = {"dates": ("dmy", "mdy"), "decimal": ("comma", "point")}


@dataclass(frozen=True)
class Preview:
    text: Text
    unsettled: str | None = None
    """The option that the file leaves open."""
    lowers: bool = False
    """The file would lower a refunded sum, which needs a button of its own."""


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
    """For an admin: how a file of orders is understood."""
    try:
        parsed = await _read(ctx, ref, name, options)
        async with ctx.read() as tx:
            changes = await importing.preview(tx, parsed)
        return Preview(_described(parsed.summary, changes), lowers=bool(changes.lowered))
    except ImportRefused as error:
        if error.option is None:
            raise Refused(str(error)) from None
        place = joined([quoted(error.where), quoted(error.value) if error.value else None], ": ")
        return Preview(t("upload.unclear", place=place), error.option)


@tool(repeatable=True, timeout=300)
async def import_orders(
    ctx: Context, ref: str, name: str, options: Options, lower: bool = False
) -> Text:
    """For an admin: import a file of orders."""
    try:
        parsed = await _read(ctx, ref, name, options)
        async with ctx.write() as tx:
            changes = await importing.save(tx, parsed, lower=lower)
    except ImportRefused as error:
        raise Refused(str(error)) from None
    kept = [] if lower else list(changes.lowered)
    done = t("upload.done", count=parsed.summary.orders - len(kept))
    return joined([done, _named("kept", kept) if kept else None])


async def _read(ctx: Context, ref: str, name: str, options: Options) -> Parsed:
    require_admin(ctx)
    try:
        data = await ctx.fetch(ref)
    except OSError:
        raise Refused(t("upload.unfetched")) from None
    return await asyncio.to_thread(importing.read, data, name, options)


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
        "overtaken": changes.refunded_while_pending,
        "skipped": summary.skipped,
        "ignored": summary.ignored,
    }.items():
        if names:
            lines.append(_named(key, names))
    if lowered := [f"{number}: {change}" for number, change in changes.lowered.items()]:
        lines.append(_named("lowered", lowered, MAX_LOWERED_SHOWN))
    return joined(lines)


def _named(key: str, names: list[str], length: int = 300) -> Text:
    return t(f"upload.{key}", count=len(names), names=quoted("; ".join(names), length))
