"""A shop on the bench: the sample orders, and the steps that most tests begin with."""

import asyncio
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from sqlalchemy import update

from bot.clock import now
from bot.runtime.approvals.deadlines import EXPIRY_TIMER
from bot.shop.orders import samples
from bot.shop.orders.samples import EMAIL
from bot.shop.refunds.policy_file import RefundPolicy
from bot.shop.tables import Order, Refund
from bot.store.tables import Approval, Timer
from tests.support.bench import BotHarness

PAY_AT_ONCE = "wait_for_goods = false\n"


def days_ago(days):
    return RefundPolicy().day_of(now()) - timedelta(days)


async def open_shop(bench, policy=None, **settings):
    await bench.start(**settings)
    if policy:
        (bench.home / "policy.toml").write_text(policy)
    async with bench.db.write() as tx:
        await samples.add_samples(tx)
    return bench


async def add_order(bench, number, total, days=1, **fields):
    fields = {"email": EMAIL, "currency": "EUR", "delivered_on": days_ago(days), **fields}
    async with bench.db.write() as tx:
        tx.add(Order(id=number, total=Decimal(total), **fields))


async def change_order(bench, number, **fields):
    """Change an order as a new import would."""
    await bench.execute(update(Order).filter_by(id=number).values(as_of=now(), **fields))


async def quote(actor, number):
    return await actor.say(f"/refund {number} {EMAIL}")


async def request(actor, number):
    await quote(actor, number)
    return await actor.tap("Request refund")


async def approve(bench, number):
    """Request and approve a refund, and return the customer's last message."""
    await request(bench.user, number)
    await bench.admin.tap("Approve")
    return last(bench.user)


async def expire(bench):
    """Bring the requests' deadlines forward. Moving the clock would age the orders too."""
    await bench.execute(
        update(Approval).where(Approval.expires_at.is_not(None)).values(expires_at=now())
    )
    await bench.execute(update(Timer).filter_by(kind=EXPIRY_TIMER).values(due_at=now()))
    await bench.channel.settle()


async def ledger(bench):
    return [(r.order_id, str(r.amount), r.status) for r in await bench.rows(Refund)]


def last(actor):
    return actor.messages[-1].text


def card(actor):
    return next(x.text for x in reversed(actor.messages) if x.text.startswith("Request "))


def labels(actor):
    return [key.label for row in actor.messages[-1].buttons for key in row]


async def _approve_in_this_process(home, database_url):
    bench = await BotHarness(home, database_url).start()
    await approve(bench, "1002")
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(_approve_in_this_process(Path(sys.argv[1]), sys.argv[2] or None))
