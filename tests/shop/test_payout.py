"""Money out, once: the whole bot against stateful servers that misbehave on cue."""

import asyncio
import os
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from sqlalchemy import update

from bot.clock import now
from bot.runtime.approvals import RETRY_TIMER
from bot.runtime.tools.executor import ToolExecutor
from bot.shop.orders.samples import EMAIL
from bot.shop.refunds.payout import RECHECK_TIMER
from bot.shop.tables import Refund, RefundEvent
from bot.store.tables import Approval, Run, RunState, Timer
from tests.support.shop import (
    PAY_AT_ONCE,
    approve,
    card,
    change_order,
    days_ago,
    labels,
    last,
    ledger,
    open_shop,
    quote,
    request,
)
from tests.support.shopify_server import ShopifyServer
from tests.support.stripe_server import StripeServer
from tests.support.woocommerce_server import WooServer


@pytest.fixture(autouse=True)
def no_waiting_between_reads(monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)


async def with_stripe(bench, monkeypatch, server):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    server.add_payment("pi_1", 12000)
    server.paid = lambda: Decimal(server.refunded("pi_1")) / 100
    server.by_dashboard = lambda amount: server.dashboard_refund("pi_1", amount * 100)
    await change_order(await open_shop(bench, PAY_AT_ONCE), "1002", payment_id="pi_1")
    return server


async def with_woo(bench, monkeypatch, server):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    server.add_order("1002", EMAIL, "120.00", date_completed=f"{days_ago(23)}T10:00:00")
    server.paid = lambda: server.refunded("1002")
    server.by_dashboard = lambda amount: server.dashboard_refund("1002", str(amount))
    await bench.start()
    (bench.home / "policy.toml").write_text(PAY_AT_ONCE)
    return server


async def with_shopify(bench, monkeypatch, server):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    order = server.add_order("#1002", EMAIL, [("Lamp", 1, "120.00")], age=24)
    order.fulfil(f"{days_ago(23)}T10:00:00Z")
    server.paid, server.by_dashboard = order.refunded, order.refund_in_admin
    await bench.start()
    (bench.home / "policy.toml").write_text(PAY_AT_ONCE)
    return server


@pytest.fixture(params=["stripe", "woo", pytest.param("shopify", marks=pytest.mark.slow)])
async def gateway(request, bench, monkeypatch):
    kind, set_up = {
        "stripe": (StripeServer, with_stripe),
        "woo": (WooServer, with_woo),
        "shopify": (lambda: ShopifyServer(request.getfixturevalue("shopify_schema")), with_shopify),
    }[request.param]
    async with kind() as server:
        yield await set_up(bench, monkeypatch, server)


@pytest.fixture
async def stripe(bench, monkeypatch):
    async with StripeServer() as server:
        yield await with_stripe(bench, monkeypatch, server)


@pytest.fixture
async def woo(bench, monkeypatch):
    async with WooServer() as server:
        yield await with_woo(bench, monkeypatch, server)


async def status(bench):
    return (await ledger(bench))[-1][2]


async def wait_for_next_check(bench):
    """Let time pass until the bot asks the gateway again, by itself."""
    due_at = max(timer.due_at for timer in await bench.rows(Timer) if timer.kind == RETRY_TIMER)
    await bench.pass_time(seconds=(due_at - now()).total_seconds())


@pytest.mark.parametrize("fault", [None, "lose", "crash"])
async def test_paid_once_even_if_the_answer_is_lost(bench, gateway, fault):
    gateway.faults.append(fault)
    assert "€60.00 has been refunded" in await approve(bench, "1002")
    assert (gateway.posts, gateway.paid(), await status(bench)) == (1, 60, "paid")
    assert "Earlier refunds (€60.00)" in await quote(bench.user, "1002")
    assert "No request" in await bench.admin.say("/pending")


async def test_an_unknown_refund_holds_its_balance_and_waits_for_an_admin(bench, gateway):
    gateway.faults.append("drop")
    assert "can’t confirm" in await approve(bench, "1002")
    await bench.restart()
    assert "can’t offer" in await quote(bench.user, "1002")
    assert "don’t know whether" in await bench.admin.say("/pending")
    await bench.admin.tap("Look again")
    assert (gateway.posts, await status(bench)) == (1, "unknown")
    await bench.admin.tap("It was not paid")
    await bench.admin.tap("Try again")
    assert (gateway.paid(), await status(bench)) == (60, "paid")


@pytest.mark.parametrize(("fault", "after_restart"), [("hold", "paid"), ("stall", "unknown")])
async def test_a_kill_between_paying_and_recording(bench, gateway, fault, after_restart):
    await bench.stop()
    gateway.faults.append(fault)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = sys.executable, "-m", "tests.support.shop", str(bench.home), bench.database_url or ""
    process = await asyncio.create_subprocess_exec(*command, env=env)
    try:
        await asyncio.wait_for(gateway.held.wait(), 120)
    finally:
        process.kill()
        await process.wait()
    await bench.start()
    await bench.channel.settle()
    assert await status(bench) == after_restart
    gateway.release.set()
    await bench.until(gateway.paid)
    if after_restart == "unknown":  # It got through late, and the admin doesn't notice.
        await bench.admin.tap("It was not paid")
    assert (gateway.posts, gateway.paid(), await status(bench)) == (1, 60, "paid")
    assert "has been refunded" in last(bench.user)


async def overtaken(bench, gateway, meanwhile=None):
    """Approve, and while the payer waits for the gateway, do its work as another process would."""
    await request(bench.user, "1002")
    approving = asyncio.create_task(bench.admin.tap("Approve"))
    await gateway.held.wait()
    [run] = [run for run in await bench.rows(Run) if run.state == RunState.READY]
    services = bench.app.services
    await ToolExecutor(bench.app.environment, services.registry, services.approvals).advance(run)
    if meanwhile:
        await meanwhile()
    gateway.release.set()
    await approving


async def test_a_payer_that_was_overtaken_pays_nothing(bench, gateway):
    gateway.stale_listing = 1
    await overtaken(bench, gateway)
    assert (gateway.posts, gateway.paid(), await status(bench)) == (1, 60, "paid")


async def test_a_stale_look_does_not_unsettle_a_refund(bench, stripe):
    async def mark_paid():
        await bench.execute(update(Refund).values(status="paid"))

    stripe.faults.append("drop")
    stripe.stale_listing = 2
    await overtaken(bench, stripe, mark_paid)
    assert await status(bench) == "paid"


@pytest.mark.parametrize("paid_by_hand", [False, True])
async def test_a_payment_that_goes_through_late_is_never_hidden(bench, stripe, paid_by_hand):
    async def settle():
        await bench.execute(update(Refund).values(status="paid" if paid_by_hand else "failed"))

    stripe.faults.append("stall")
    await overtaken(bench, stripe, settle)
    assert (stripe.paid(), await status(bench)) == (60, "paid")
    assert any("paid twice" in each.text for each in bench.admin.messages) == paid_by_hand


async def test_a_refusal_is_told_and_can_be_paid_by_hand(bench, gateway):
    gateway.faults.append("refuse")
    assert "didn’t go through" in await approve(bench, "1002")
    assert await status(bench) == "failed"
    await bench.admin.tap("Mark paid")
    assert "The shop says it has paid" in last(bench.user)
    assert (gateway.paid(), await status(bench)) == (0, "paid")


async def test_nothing_is_sent_while_earlier_refunds_cannot_be_checked(bench, gateway):
    await request(bench.user, "1002")
    gateway.down = True
    await bench.admin.tap("Approve")
    assert (gateway.posts, await status(bench)) == (0, "failed")
    gateway.down = False
    await bench.admin.tap("Try again")
    assert (gateway.paid(), await status(bench)) == (60, "paid")


async def test_a_dashboard_refund_made_meanwhile_stops_the_payment(bench, gateway):
    await request(bench.user, "1002")
    gateway.by_dashboard(45)
    await bench.admin.tap("Approve")
    assert gateway.posts == 0 and "leaves €15.00 due" in last(bench.admin)
    await bench.admin.tap("Call it off")
    assert "€15.00 has been refunded" in await approve(bench, "1002")
    assert gateway.paid() == 60


async def test_a_second_refund_does_not_take_the_first_for_a_strangers(bench, gateway):
    await request(bench.user, "1002")
    await bench.admin.tap("Lower amount")
    await bench.admin.say("30")
    await approve(bench, "1002")
    assert await ledger(bench) == [("1002", "30.00", "paid")] * 2
    assert gateway.paid() == 60


@pytest.mark.parametrize(("end", "stored"), [("succeeded", "paid"), ("failed", "failed")])
async def test_a_pending_refund_is_followed_to_its_end(bench, stripe, end, stored):
    stripe.faults.append("pending")
    assert "being processed" in await approve(bench, "1002")
    assert "refund of €60.00 for order 1002" in await bench.admin.say("/pending")
    heard = len(bench.user.messages)
    await wait_for_next_check(bench)
    await bench.restart()
    assert await status(bench) == "approved"
    stripe.settle(stripe.refunds[0], end)
    await wait_for_next_check(bench)
    assert (stripe.posts, await status(bench), len(bench.user.messages)) == (1, stored, heard + 1)
    assert stored in card(bench.admin).rpartition("order 1002:")[2]


async def test_a_refund_that_stays_pending_goes_to_the_admins(bench, stripe):
    stripe.faults.append("pending")
    await approve(bench, "1002")
    await bench.execute(update(RefundEvent).values(at=now() - timedelta(days=11)))
    await wait_for_next_check(bench)
    assert "Pending for 11 days" in last(bench.admin)


async def test_an_order_without_a_payment_id_is_paid_by_hand(bench, stripe):
    await approve(bench, "1001")
    assert labels(bench.admin)[:2] == ["Mark paid", "Call it off"] and not stripe.requests


@pytest.mark.parametrize("button", ["Goods received", "Pay now"])
async def test_by_default_the_gateway_waits_for_the_goods(bench, gateway, button):
    (bench.home / "policy.toml").unlink()
    await request(bench.user, "1002")
    assert "No money goes until" in card(bench.admin)
    await bench.admin.tap("Approve")
    assert gateway.posts == 0 and f"{button}: sends the money through" in last(bench.admin)
    await bench.admin.tap(button)
    assert gateway.paid() == 60


async def test_a_card_says_whether_approve_sends_money(bench, stripe):
    await request(bench.user, "1002")
    assert "Approve sends €60.00 through Stripe at once." in card(bench.admin)
    await request(bench.user, "1001")
    assert "Approve sends no money" in card(bench.admin)


async def pay_half_through_stripe(bench):
    await change_order(bench, "1002", delivered_on=days_ago(1))
    await request(bench.user, "1002")
    await bench.admin.tap("Lower amount")
    await bench.admin.say("60")
    await change_order(bench, "1002", refunded=Decimal(60))


@pytest.mark.parametrize(("answer", "offer"), [("The same", "get €60.00"), ("Another", "can’t")])
async def test_an_admin_says_whether_a_stripe_refund_is_the_shops(bench, stripe, answer, offer):
    await pay_half_through_stripe(bench)
    await bench.sees(bench.admin, "I sent €60.00 through Stripe")
    assert "check an earlier refund" in await quote(bench.user, "1002")
    await bench.admin.tap(answer)
    assert offer in await quote(bench.user, "1002")


async def test_a_matched_stripe_refund_does_not_hide_one_from_its_dashboard(bench, stripe):
    await pay_half_through_stripe(bench)
    await bench.sees(bench.admin, "the same refund?")
    await bench.admin.tap("The same")
    await request(bench.user, "1002")
    stripe.by_dashboard(60)
    await bench.admin.tap("Approve")
    assert stripe.posts == 1 and "Don’t pay this yet" in last(bench.admin)


async def test_a_pending_stripe_refund_that_the_shop_may_list_holds_quotes(bench, stripe):
    stripe.faults.append("pending")
    await pay_half_through_stripe(bench)
    assert "check an earlier refund" in await quote(bench.user, "1002")
    assert bench.admin.button("The same") is None


@pytest.mark.parametrize("first_release", [False, True])
async def test_approve_pays_at_once_only_if_its_card_said_so(bench, stripe, first_release):
    await request(bench.user, "1002")
    (bench.home / "policy.toml").unlink()
    if first_release:  # Its cards had two languages, and ended before the line about Approve.
        [approval] = await bench.rows(Approval)
        details = {key: approval.card["details"][key].rpartition("\n")[0] for key in ("en", "it")}
        await bench.execute(update(Approval).values(card=approval.card | {"details": details}))
    await bench.admin.tap("Approve")
    assert stripe.posts == (not first_release)
    assert ("send the goods back" in last(bench.user)) == first_release


async def test_settings_are_read_at_start_up_only(bench, gateway, monkeypatch):
    for name in gateway.env:
        monkeypatch.delenv(name)
    assert "has been refunded" in await approve(bench, "1002")


async def test_live_orders_need_no_import(bench, woo):
    woo.add_order("1004", EMAIL, "10.00")
    woo.by_dashboard(20)
    assert "/refund" in await bench.user.say("/help")
    assert "€40.00" in await quote(bench.user, "1002")
    await bench.user.say("/refund")
    assert labels(bench.user) == ["1002 · €120.00"]
    woo.down = True
    assert "can’t reach" in await quote(bench.other, "1002")


async def test_the_shops_own_error_stays_on_the_card(bench, woo):
    woo.faults.append("cut off")
    await approve(bench, "1002")
    for _ in range(2):
        assert "«WooCommerce: Il saldo è insufficiente.»" in last(bench.admin)
        assert "WooCommerce does not list it" in last(bench.admin)
        await bench.admin.tap("Look again")
    assert (woo.posts, await status(bench)) == (1, "unknown")


@pytest.mark.parametrize("method", ["bacs", "removed"])
async def test_a_payment_method_that_cannot_refund_is_paid_by_hand(bench, woo, method):
    woo.orders[1002]["payment_method"] = method
    assert "will arrange the payment" in await approve(bench, "1002")
    assert "Pay this yourself" in last(bench.admin) and woo.posts == 0


async def test_a_key_that_may_only_read_is_named_on_the_card(bench, woo):
    woo.may_write = False
    await approve(bench, "1002")
    assert "needs Read/Write permission" in last(bench.admin)
    woo.may_write = True
    await bench.admin.tap("Try again")
    assert (woo.paid(), await status(bench)) == (60, "paid")


async def test_a_refund_that_the_bank_sends_back_is_owed_again(bench, stripe):
    await approve(bench, "1002")
    heard = len(bench.user.messages)
    await bench.pass_time(days=1)
    stripe.down = True
    await bench.pass_time(days=3)
    stripe.down = False
    assert len(bench.user.messages) == heard and await status(bench) == "paid"
    stripe.settle(stripe.refunds[0], "failed")
    await bench.restart()
    await bench.pass_time(days=3)
    assert "Your bank has sent back the refund of €60.00" in last(bench.user)
    task = last(bench.admin)
    assert "has now failed" in task and "expired_or_canceled_card" in task
    assert (await status(bench), stripe.posts) == ("failed", 1)
    await bench.admin.tap("Try again")
    assert (stripe.paid(), stripe.posts, await status(bench)) == (60, 2, "paid")
    await bench.pass_time(days=1)
    assert await status(bench) == "paid"


async def test_a_paid_refund_is_watched_for_five_weeks(bench, stripe):
    await approve(bench, "1002")
    for days, is_watched in (29, True), (7, False):
        asked = len(stripe.requests)
        await bench.pass_time(days=days)
        assert len(stripe.requests) > asked
        assert any(x.kind == RECHECK_TIMER for x in await bench.rows(Timer)) == is_watched


async def test_thousandths_are_rounded_down_for_stripe_and_the_ledger_follows(bench, stripe):
    stripe.add_payment("pi_1", 10010, "kwd")
    await change_order(bench, "1002", total=Decimal("10.014"), currency="KWD", items=[])
    assert "KWD5.000 has been refunded" in await approve(bench, "1002")
    assert (stripe.refunded("pi_1"), await ledger(bench)) == (5000, [("1002", "5.000", "paid")])


async def test_a_rehearsal_reaches_no_gateway(bench, stripe):
    bench.app.environment.rehearsal = True
    await approve(bench, "1002")
    assert not stripe.requests


async def test_a_refund_that_the_gateway_lists_cannot_be_given_up(bench, stripe):
    stripe.faults.append("pending")
    await approve(bench, "1002")
    await bench.execute(update(RefundEvent).values(at=now() - timedelta(days=11)))
    await wait_for_next_check(bench)
    stripe.down = True
    await bench.admin.tap("It was not paid")
    assert await status(bench) == "unknown"
    stripe.down = False
    await bench.admin.tap("It was not paid")
    assert (await status(bench), stripe.posts) == ("approved", 1)


@pytest.mark.parametrize("called_off", [False, True])
async def test_a_refund_that_gets_through_late_is_not_paid_again(bench, stripe, called_off):
    stripe.faults.append("drop")
    await approve(bench, "1002")
    [refund] = await bench.rows(Refund)
    await bench.admin.tap("It was not paid")
    if called_off:
        await bench.admin.tap("Call it off")
    stripe.by_dashboard(60)["metadata"] = {"sportello_reference": refund.reference}
    if called_off:
        await approve(bench, "1002")
    await bench.admin.tap("That was this refund" if called_off else "Call it off")
    assert (stripe.paid(), stripe.posts, await status(bench)) == (60, 1, "paid")


async def test_a_refund_made_in_the_dashboard_instead_counts_once(bench, gateway):
    await request(bench.user, "1002")
    gateway.by_dashboard(60)
    await bench.admin.tap("Approve")
    assert "may have been refunded already" in last(bench.user)
    await bench.admin.tap("That was this refund")
    assert "has paid your refund of €60.00" in last(bench.user)
    assert "Earlier refunds (€60.00)" in await quote(bench.user, "1002")
    assert (gateway.posts, await status(bench)) == (0, "paid")


@pytest.mark.parametrize(("answer", "cents"), [("That was this", 1500), ("It was another", 3000)])
async def test_an_item_refunded_in_the_dashboard_waits_for_an_admin(bench, stripe, answer, cents):
    stripe.add_payment("pi_2", 8000)
    await change_order(bench, "1001", payment_id="pi_2")
    await quote(bench.user, "1001")
    for label in ("Only some items", "Mug", "1", "Done", "Request refund"):
        await bench.user.tap(label)
    stripe.dashboard_refund("pi_2", 1500)
    await bench.admin.tap("Approve")
    assert stripe.posts == 0
    await bench.admin.tap(answer)
    assert (stripe.refunded("pi_2"), await status(bench)) == (cents, "paid")
    assert f"get €{80 - cents // 100}.00 back" in await quote(bench.user, "1001")


async def test_a_refund_recorded_and_not_paid_has_a_way_out(bench, woo):
    woo.faults.append("die")
    await approve(bench, "1002")
    heard = len(bench.user.messages)
    await bench.admin.tap("It was not paid")
    assert "delete the refund" in last(bench.admin) and len(bench.user.messages) == heard
    woo.refunds.clear()
    await bench.admin.tap("It was not paid")
    await bench.admin.tap("Try again")
    assert (woo.paid(), await status(bench)) == (60, "paid")
