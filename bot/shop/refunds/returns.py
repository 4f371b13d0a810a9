"""Telling a customer where to send the goods, by when, and who pays the postage."""

from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import select

from bot.api import Context, Text, Verdict
from bot.clock import now
from bot.locales import joined
from bot.runtime.tools.context import ToolEnvironment, User
from bot.shop.cases import kinds
from bot.shop.cases.table import Case
from bot.shop.orders import extract
from bot.shop.refunds import law, ledger, policy_file
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Refund, Status
from bot.shop.texts import t
from bot.store.database import Tx
from bot.store.tables import Run

EXCHANGE_TIME = timedelta(days=30)
"""The goods of an approved exchange are expected for this long."""
DECISIVE = 1e9
"""This factor outweighs whatever the classifier makes of the message."""


def set_deadline(refund: Refund, policy: RefundPolicy) -> None:
    """Fix the day by which the goods must be sent, unless the customer already has one."""
    today = policy.day_of(now())
    own = today + timedelta(policy.return_days)
    country = policy.eu_country if refund.is_withdrawal else None
    refund.send_by = refund.send_by or max(own, law.last_day(country, today) if country else own)


def expect_goods(refund: Refund, policy: RefundPolicy) -> None:
    """Turn the refund of an order that has been sent since the request into a return."""
    refund.unsent, refund.cancels, refund.awaits_goods = False, False, True
    set_deadline(refund, policy)
    if not ledger.latest(refund, "shipped"):
        ledger.record_event(refund, "shipped")


def instructions(ctx: Context, refund: Refund) -> Text | None:
    """Return how to send this refund's goods back, or None if the shop expects none."""
    policy = policy_file.or_defaults(ctx.home)
    if refund.status not in ledger.ACTIVE or ledger.latest(
        refund, "goods_received", "goods_waived"
    ):
        return None
    if refund.send_by is None:
        if not refund.awaits_goods:
            return None
        # Refunds that the first release approved have no deadline either.
        wait = t("return.not_yet") if refund.status == Status.PENDING else None
        return joined([wait, policy.how_to_return(None)])
    if refund.status == Status.PAID and refund.send_by < policy.day_of(now()):
        return None
    shipped = t("return.shipped") if ledger.latest(refund, "shipped") else None
    return joined([shipped, policy.how_to_return(refund.send_by)])


async def hint(environment: ToolEnvironment, tx: Tx, run: Run) -> Mapping[str, float]:
    """Choose the intent of a message about posting, if its author has goods to return.

    The classifier cannot know that, and takes "where do I send the parcel?" for tracking. A person
    must hear that the goods are posted.
    """
    text = run.input_text
    if t.has_word(text, "sending_back"):
        intent = "refund_status"
    elif "?" not in text and t.has_word(text, "sent_back"):
        intent = "human"
    else:
        return {}
    ctx = Context(User.of(run), "", None, "", environment, tx)
    theirs = await tx.scalars(select(Refund).filter_by(person_id=run.person_id))
    expected = {refund.order_id for refund in theirs if instructions(ctx, refund)}
    exchanges = select(Case.order_id).filter_by(person_id=run.person_id, kind=kinds.EXCHANGE)
    recent = Case.closed_at > now() - EXCHANGE_TIME, Case.status == Verdict.APPROVED
    expected.update(filter(None, await tx.scalars(exchanges.where(*recent))))
    named = None if intent == "human" else extract.order_number(text)  # Tracking has numbers too.
    return {intent: DECISIVE} if expected and named in (None, *expected) else {}
