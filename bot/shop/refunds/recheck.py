"""Looking a paid refund up again for some weeks, because a bank can still send it back."""

from contextlib import suppress
from datetime import timedelta

from bot.api import Context, Flow, Text, tool, workflow
from bot.clock import now
from bot.errors import OperatorError
from bot.runtime import timers
from bot.shop.money import money
from bot.shop.refunds import ledger, payout, runs, status_text
from bot.shop.refunds.follow_up import settle_refund
from bot.shop.tables import Refund, Status
from bot.shop.texts import t
from bot.store.database import Tx

EVERY = timedelta(days=3)
WATCHED_FOR = timedelta(days=35)
"""Stripe says that a bank can take 30 days to send a refund back."""


async def start(tx: Tx, refund_id: int) -> None:
    """Start one look-up, and set the time of the next. This handles `payout.RECHECK_TIMER`."""
    refund = await tx.get_one(Refund, refund_id)
    paid = ledger.latest(refund, Status.PAID)
    if not (paid and refund.status == Status.PAID and refund.gateway):
        return
    await runs.follow_up(tx, refund, recheck_refund.name)
    if now() - paid.at < WATCHED_FOR:
        await timers.schedule(tx, payout.RECHECK_TIMER, refund_id, now() + EVERY)


@workflow(steps=settle_refund.steps)
def recheck_refund(flow: Flow) -> None:
    if news := flow.call(recheck_payment, key=flow.goal):
        flow.say(news)
        settle_refund.function(flow)


@tool(repeatable=True, timeout=payout.TIMEOUT_SECONDS)
async def recheck_payment(ctx: Context, key: str) -> Text | None:
    """Look up a paid refund. If it is paid no longer, return what to tell the customer."""
    with suppress(OperatorError):  # The next look-up makes up for this one.
        refund = await payout.look_up_paid(ctx, key)
        if refund.status == Status.FAILED:
            amount = money(refund.amount, refund.currency)
            return t("status.came_back", amount=amount, order=refund.order_id)
        if refund.status != Status.PAID:
            return status_text.for_customer(refund)
    return None
