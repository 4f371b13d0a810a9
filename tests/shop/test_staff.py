"""Staff work the inbox, and approve up to their limit by every route."""

import re

import pytest
from sqlalchemy import update

from bot.api import tool, workflow
from bot.shop.api import ask_admins, find_order
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import Refund
from bot.store import people
from bot.store.tables import Person, Role
from tests.support.shop import PAY_AT_ONCE, add_order, card, last, ledger, open_shop, request

STAFF = 20
OVER = "more than you may approve"


async def hire(bench, limit="50"):
    staff = bench.channel.actor(STAFF)
    async with bench.db.write() as tx:
        person = await people.find_person(tx, bench.channel.name, str(STAFF))
        person.role, person.limits = Role.STAFF, limit and {"EUR": limit}
    return staff


async def test_an_admin_invites_staff_and_sets_their_limit(bench):
    await open_shop(bench, PAY_AT_ONCE)
    staff = bench.channel.actor(STAFF)
    assert "That is private" in await bench.in_group(bench.admin).say("/invite")
    code = re.search(r"start=(\w+)", await bench.admin.say("/invite"))[1]
    assert "You're staff now" in await staff.say(f"/start {code}")
    await request(bench.user, "1001")
    assert "Only an admin can approve" in card(staff)
    assert OVER in await staff.tap("Approve")
    await bench.admin.tap("Set the limit")
    assert "1500 EUR" in await bench.admin.say("1.500")
    assert "up to €80.00" in await bench.admin.say("80")
    assert "up to €80.00" in last(staff)
    await staff.tap("Approve")
    assert await ledger(bench) == [("1001", "80.00", "approved")]
    await bench.admin.tap("Set the limit")
    assert "€80.00 / £40.00" in await bench.admin.say("£40")
    await bench.admin.tap("Set the limit")
    assert "up to £40.00" in await bench.admin.say("0 eur")


async def test_staff_change_nothing_else_and_lose_the_inbox_with_their_role(bench):
    await open_shop(bench, access="invite")
    staff = await hire(bench)
    for command in "/people", "/invite", "/status", "/refunds", "/edit_agent", "/examples", "/faq":
        assert "Only an admin" in await staff.say(command), command
    offered = await staff.say("/help")
    assert "/pending" in offered and "/order" in offered and "/people" not in offered
    await bench.user.say("hello")
    assert "would like to use" in last(bench.admin) and "would like" not in last(staff)
    await bench.admin.tap("Allow")
    await request(bench.user, "1001")
    await bench.admin.say(f"/people {STAFF}")
    await bench.admin.tap("· staff")
    await bench.admin.tap("Make a member")
    assert "Only an admin" in await staff.tap("Reject")
    assert "Only an admin" in await staff.say("/order 1001")
    assert [each.limits for each in await bench.rows(Person) if each.id == STAFF] == [None]


async def test_the_limit_counts_amended_amounts_and_earlier_refunds(bench):
    await open_shop(bench, PAY_AT_ONCE)
    staff = await hire(bench)
    await request(bench.user, "1001")
    await staff.tap("Lower amount")
    assert OVER in await staff.say("50.01")
    await staff.say("50")
    await staff.tap("Mark paid")
    await request(bench.user, "1001")
    assert "€30.00" in card(staff) and OVER in await staff.tap("Approve")
    await staff.tap("Reject")
    assert await ledger(bench) == [("1001", "50.00", "paid"), ("1001", "30.00", "rejected")]


async def test_staff_are_shown_their_work_first(bench):
    await open_shop(bench)
    staff = await hire(bench)
    await staff.say("/agent shop")
    assert "/pending lists what is waiting" in await staff.say("/start")
    assert (await staff.say("/help")).startswith("/pending")
    await bench.user.say("/agent shop")
    assert "/pending" not in await bench.user.say("/start")


async def test_a_card_names_the_staff_who_can_approve_it(bench):
    await open_shop(bench)
    await hire(bench, "100")
    await request(bench.user, "1001")
    assert "🔒" not in card(bench.admin)
    async with bench.db.write() as tx:
        (await people.find_person(tx, bench.channel.name, "21")).role = Role.STAFF
    await request(bench.user, "1002")
    assert f"An admin can approve this, or id {STAFF}." in card(bench.admin)


async def test_no_limit_covers_another_currency_or_their_own_order(bench):
    await open_shop(bench)
    staff = await hire(bench, "500")
    await add_order(bench, "2001", "10.00", currency="GBP")
    await request(bench.user, "2001")
    assert OVER in await staff.tap("Approve")
    await request(staff, "1002")
    assert "your own request" in await staff.tap("Approve")
    await staff.say(f"/refund 1001 {EMAIL}")
    await request(bench.other, "1001")  # This may be their second account.
    assert OVER in await staff.tap("Approve")
    assert {status for *_, status in await ledger(bench)} == {"pending"}


async def test_the_tasks_of_a_larger_refund_stay_with_the_admins_in_their_group(bench):
    await open_shop(bench)
    staff, admin = bench.in_group(await hire(bench)), bench.in_group(bench.admin)
    await admin.say("/cards")
    assert "Only an admin" in await staff.say("/cards")
    await request(bench.user, "1001")
    await admin.tap("Approve")
    for label in "Goods received", "Pay now", "Pay less", "Call it off", "with a reason":
        await staff.tap(label)
        assert OVER in last(staff), label
    assert [refund.stage for refund in await bench.rows(Refund)] == ["goods"]


@pytest.mark.parametrize(
    ("change", "label", "allowed"),
    [
        ({"status": "failed"}, "Try again", True),
        ({"status": "unknown"}, "It was not paid", False),
        ({"needs_review": True}, "Go ahead", False),
    ],
)
async def test_only_an_admin_settles_what_may_be_paid_twice(bench, change, label, allowed):
    await open_shop(bench, PAY_AT_ONCE)
    staff = await hire(bench, "500")
    await request(bench.user, "1001")
    await staff.tap("Approve")
    await bench.execute(update(Refund).values(**change))
    await staff.say("/pending")
    await staff.tap("1")
    assert (OVER not in await staff.tap(label)) == allowed


async def test_goods_count_at_their_price_and_an_unknown_request_needs_an_admin(bench):
    @tool(needs_approval=True)
    def send_voucher() -> None:
        """Send a voucher."""

    @workflow(command="Voucher")
    def voucher(flow):
        flow.call(send_voucher)

    @workflow(command="Ask")
    def ask(flow):
        kind, *names = flow.goal.split()[2:]
        items, answer = dict.fromkeys(names, 1), kind == "question"
        facts = {"items": items, "replaces": bool(items), "needs_answer": answer}
        ask_admins(flow, kind, kind, order=find_order(flow).number, **facts)

    await open_shop(bench)
    await bench.stop()
    await bench.start(send_voucher, voucher, ask)
    staff = await hire(bench)
    for command, allowed in [
        ("/voucher", False),
        (f"/ask 1001 {EMAIL} gift", False),
        (f"/ask 1001 {EMAIL} invoice", True),
        (f"/ask 1001 {EMAIL} replacement Mug", True),
        (f"/ask 1001 {EMAIL} replacement Teapot", False),
    ]:
        await bench.user.say(command)
        assert ("🔒" not in card(staff)) == allowed, command
        assert (OVER not in await staff.tap("Approve")) == allowed, command
    await bench.user.say(f"/ask 1001 {EMAIL} question")
    await staff.tap("Answer")
    await staff.say("On Monday.")
    assert "On Monday." in last(bench.user)
