"""The email that tells a customer that their refund is paid."""

from bot.api import Context
from bot.shop import integrations
from bot.shop.mail import outbox
from bot.shop.mail.table import Kind
from bot.shop.money import money
from bot.shop.refunds import ledger
from bot.shop.tables import Order, Refund, Status
from bot.shop.texts import t
from bot.store.database import Tx


async def queue_if_paid(tx: Tx, ctx: Context, refund: Refund) -> None:
    """Call this in each transaction that may mark a refund as paid. A refund gets one receipt."""
    if refund.status != Status.PAID or ledger.latest(refund, "receipt"):
        return
    order = await tx.get_one(Order, refund.order_id)
    if order.email and integrations.of(ctx).mailer:
        amount = money(refund.amount, refund.currency)
        subject = t("mail.receipt_subject", order=order.id)
        body = t("mail.receipt", order=order.id, amount=amount, id=refund.id)
        await outbox.add(tx, ctx, Kind.RECEIPT, order.email, subject, body, key=refund.key)
        ledger.record_event(refund, "receipt")
