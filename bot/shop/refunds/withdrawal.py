"""Acknowledging a timely withdrawal, and reminding the admins of the day by which to pay."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

from bot.api import Context, Text
from bot.clock import now
from bot.locales import joined
from bot.runtime import timers
from bot.runtime.approvals import cards
from bot.shop import integrations
from bot.shop.mail import outbox
from bot.shop.mail.table import Kind
from bot.shop.money import money
from bot.shop.refunds import law, ledger, policy_file, returns, runs
from bot.shop.refunds.card import items_line
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Order, Refund, Status
from bot.shop.texts import t
from bot.store.database import Tx

REMINDER_TIMER = "withdrawal_reminder"
REMIND_AT = time(9)
FIRST_REMINDER, WHEN_LATE = timedelta(days=3), timedelta(days=7)
"""The admins are reminded this long before the last day, on that day, and then at this interval."""


async def acknowledge(
    tx: Tx, ctx: Context, policy: RefundPolicy, refund: Refund, order: Order
) -> Text:
    """Set the deadlines of a new withdrawal, and return its acknowledgement, which is emailed too.

    The refund must have been flushed.
    """
    assert policy.eu_country
    received = refund.requested_at.astimezone(policy.time_zone)
    refund.pay_by = law.last_day(policy.eu_country, received.date())
    if not refund.unsent:
        returns.set_deadline(refund, policy)
    await _schedule(tx, policy, refund.id, refund.pay_by)
    amount = money(refund.amount, refund.currency)
    text = joined(
        [
            t("withdrawal.received", order=order.id, date=received, time=f"{received:%H:%M %Z}"),
            items_line(refund),
            t("withdrawal.owed", amount=amount, date=refund.pay_by),
            t("policy.goods_first") if refund.awaits_goods else None,
            returns.instructions(ctx, refund),
        ]
    )
    if order.email and integrations.of(ctx).mailer:
        subject = t("mail.withdrawal_subject", order=order.id)
        await outbox.add(tx, ctx, Kind.RECEIPT, order.email, subject, text, key=f"{ctx.key}:ack")
    return text


async def remind(home: Path, tx: Tx, refund_id: int) -> None:
    """Send the present card of an unpaid withdrawal again. This handles `REMINDER_TIMER`."""
    refund, policy = await tx.get_one(Refund, refund_id), policy_file.or_defaults(home)
    if refund.pay_by is None or refund.status not in (Status.PENDING, *ledger.OWED):
        return
    is_late = policy.day_of(now()) > refund.pay_by
    lead = t("withdrawal.late" if is_late else "withdrawal.reminder", date=refund.pay_by)
    for approval in await runs.waiting_cards(tx, [refund.key]):
        await cards.show(tx, approval, lead=lead)
    await _schedule(tx, policy, refund.id, refund.pay_by)


async def _schedule(tx: Tx, policy: RefundPolicy, refund_id: int, pay_by: date) -> None:
    today = policy.day_of(now())
    ahead = (each for each in (pay_by - FIRST_REMINDER, pay_by) if each > today)
    morning = datetime.combine(next(ahead, today + WHEN_LATE), REMIND_AT, policy.time_zone)
    await timers.schedule(tx, REMINDER_TIMER, refund_id, morning.astimezone())
