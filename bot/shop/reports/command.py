"""The /report command."""

import logging

from bot.api import Context, Flow, tool, workflow
from bot.chat.context import Services
from bot.chat.privacy.cleanup import Retention
from bot.media import Unreadable
from bot.shop.reports import chart, sending, text
from bot.shop.reports.report import Report, collect
from bot.shop.texts import t
from bot.store.outbox import OutgoingFile

log = logging.getLogger(__name__)

OFFERED = ("this_week", "last_week", "this_month", "last_month")
"""Each of these is the key of a button's text, and also a period as `periods.parse` reads it."""


@workflow(command=t.lazy("menu.report"), admins_only=True)
def report(flow: Flow) -> None:
    buttons = {each: t(f"report.{each}") for each in OFFERED}
    flow.call(send_report, period=flow.goal.strip() or flow.choose(t("report.which"), buttons))


@tool(repeatable=True, timeout=300)
async def send_report(ctx: Context, period: str) -> None:
    """Send an admin the desk's figures for a period, with a chart."""
    days, agents = sending.period_of(ctx, period), ctx.service(Services).agents

    async def write() -> list[sending.Message]:
        async with ctx.read() as tx:
            found = await collect(tx, agents, days, ctx.service(Retention).days)
        picture = [await _chart(found, ctx.user.language)] if found.topics else []
        return [*picture, (text.written(found), None)]

    await sending.send(ctx, write)


async def _chart(found: Report, language: str) -> sending.Message:
    try:
        png = await chart.png(found, language)
    except Unreadable as error:
        log.error("The report's chart was not drawn (%s).", error.reason)
        return t("report.no_chart"), None
    return t("report.caption"), OutgoingFile.of_bytes("photo", "report.png", png)
