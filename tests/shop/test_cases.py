"""The part "ask the admins", as an owner's workflow uses it."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal

import pytest

from bot.api import Flow, workflow
from bot.chat.privacy.purge import purge
from bot.clock import now
from bot.shop.cases.request import ask_admins
from bot.shop.cases.table import Case
from bot.shop.orders import samples
from bot.shop.orders.identify import identify
from bot.shop.orders.importing import ImportRefused, Options, read, save
from bot.shop.orders.samples import EMAIL
from bot.store.user_data import ErasureScope
from tests.support.shop import (
    add_order,
    card,
    change_order,
    days_ago,
    expire,
    labels,
    last,
    ledger,
    quote,
    request,
)


@pytest.fixture
async def shop(bench):
    bench.options = {}

    @workflow(command="Ask a favour", steps=60)
    def favour(flow: Flow):
        order = identify(flow)
        ask_admins(flow, "favour", f"favour for order {order}", order=order, **bench.options)

    await bench.start(favour)
    async with bench.db.write() as tx:
        await samples.add_samples(tx)
    return bench


async def ask(shop, number="1001", words="", **options):
    shop.options = options
    return await shop.user.say(f"/favour {number} {EMAIL} {words}")


async def statuses(shop):
    return [case.status for case in await shop.rows(Case)]


async def test_one_card_is_settled_at_a_tap_even_after_a_restart(shop):
    said = await ask(shop, details="Gift wrap", items={"Mug": 1}, approved="We'll wrap it.")
    assert "I've asked an admin: favour for order 1001" in said
    for fact in "Gift wrap", "About: 1 × «Mug»", EMAIL, "€80.00", "Delivered on", "sends no money":
        assert fact in card(shop.admin)
    await shop.restart()
    await shop.admin.tap("Approve")
    assert last(shop.user) == "We'll wrap it."
    assert await statuses(shop) == ["approved"] and not await ledger(shop)
    await ask(shop)
    assert "• favour for order 1001 (1 × «Mug»): approved" in card(shop.admin)


async def test_an_admins_message_reaches_the_customer(shop):
    await ask(shop)
    await shop.admin.tap("with a message")
    await shop.admin.say("It leaves on Monday.")
    assert last(shop.user).endswith("The shop writes: «It leaves on Monday.»")
    assert await statuses(shop) == ["approved"]


async def test_each_other_ending_is_recorded(shop):
    await ask(shop)
    await shop.admin.tap("Reject with a reason")
    await shop.admin.say("No paper left")
    assert "No paper left" in last(shop.user)
    await ask(shop)
    await shop.user.tap(*labels(shop.user)[:1])
    await ask(shop)
    await expire(shop)
    assert await statuses(shop) == ["rejected", "cancelled", "expired"]


async def test_a_repeated_request_joins_the_card_that_waits(shop):
    await ask(shop)
    assert "already has your request" in await ask(shop, words="in red paper, please")
    assert await statuses(shop) == ["pending"]
    assert "in red paper" in card(shop.admin) and "Added to request 1" in last(shop.admin)


@pytest.mark.parametrize(
    "change",
    [{"fulfilled": True}, {"partly_shipped": True}, {"tracking_number": "X1"}, {"cancelled": True}],
)
async def test_unshipped_is_checked_at_the_tap_and_at_the_request(shop, change):
    await add_order(shop, "2001", "30.00", delivered_on=None)
    await ask(shop, "2001", unshipped=True, urgent=True)
    assert "Urgent" in card(shop.admin) and "Don’t ship" in card(shop.admin)
    await change_order(shop, "2001", **change)
    await shop.admin.tap("Approve")
    assert "can't go ahead" in last(shop.user) and "Order 2001 has already" in card(shop.admin)
    assert "Order 2001 has already" in await ask(shop, "2001", unshipped=True)
    assert await statuses(shop) == ["cancelled"]


async def test_only_a_delivery_since_the_request_ends_a_search(shop):
    await ask(shop, undelivered=True)
    await shop.admin.tap("Approve")
    await add_order(shop, "2001", "30.00", delivered_on=None, shipped_on=days_ago(9))
    await ask(shop, "2001", undelivered=True)
    await change_order(shop, "2001", delivered_on=days_ago(0))
    await shop.admin.tap("Approve")
    assert "recorded as delivered" in last(shop.user)
    assert await statuses(shop) == ["approved", "cancelled"]


async def test_a_replaced_item_is_left_out_of_a_refund(shop):
    await change_order(shop, "1001", total=Decimal(85), shipping=Decimal(5))
    await ask(shop, items={"Teapot": 1}, replaces=True)
    await shop.admin.tap("Approve")
    said = await quote(shop.user, "1001")
    assert "€30.00" in said and "exchanged or removed are left out" in said
    assert "refunded or replaced" in await ask(shop, items={"Teapot": 1}, replaces=True)


@pytest.mark.parametrize(
    "order", [{}, {"items": []}, {"splittable": False}], ids=["items", "no items", "no prices"]
)
@pytest.mark.parametrize("first", ["refund", "replacement", "both at once"])
async def test_goods_are_never_both_replaced_and_refunded(shop, order, first):
    await change_order(shop, "1002", **order)
    await request(shop.user, "1002")
    refund = shop.admin.messages[-1].buttons[0][0].data
    await ask(shop, "1002", replaces=True)
    replacement = shop.second_admin.messages[-1].buttons[0][0].data
    taps = [shop.admin.press(refund), shop.second_admin.press(replacement)]
    if first == "both at once":
        await asyncio.gather(*taps)
    else:
        for tap in taps if first == "refund" else reversed(taps):
            await tap
            await shop.channel.settle()
    await shop.channel.settle()
    outcome = {"refund": (await ledger(shop))[0][2], "replacement": (await statuses(shop))[0]}
    assert sorted(outcome.values()) == ["approved", "cancelled"]
    assert outcome.get(first, "approved") == "approved"


async def test_a_refund_in_the_shop_since_the_request_stops_a_replacement(shop):
    await ask(shop, items={"Mug": 1}, replaces=True)
    await change_order(shop, "1001", refunded=Decimal(15))
    await shop.admin.tap("Approve")
    assert "since the request" in last(shop.user)
    await ask(shop, items={"Mug": 1}, replaces=True)
    assert "not for these items" in card(shop.admin)
    await shop.admin.tap("Approve")
    assert await statuses(shop) == ["cancelled", "approved"]


async def test_forgetting_erases_the_cases_but_does_not_free_a_replaced_item(shop):
    await ask(shop, "1002", replaces=True)
    await shop.admin.tap("Approve")
    await ask(shop)
    await shop.user.say("/export")
    exported = json.loads(shop.user.messages[-1].file.content)["cases"]
    assert [(x["order_id"], x["status"]) for x in exported] == [
        ("1002", "approved"),
        ("1001", "pending"),
    ]
    await shop.user.say("/forget")
    await shop.user.tap("Erase")
    assert await statuses(shop) == []
    assert "replaced or exchanged" in await quote(shop.user, "1002")
    assert "Request refund" not in labels(shop.user)


async def test_no_import_frees_a_replaced_item(shop):
    async def imported(email):
        row = f"id,email,total,currency,delivered_on\n1002,{email},120.00,EUR,{days_ago(2)}\n"
        async with shop.db.write() as tx:
            await save(tx, read(row.encode(), "orders.csv", Options()), lower=True)

    await ask(shop, "1002", replaces=True)
    await shop.admin.tap("Approve")
    await imported(EMAIL)
    with pytest.raises(ImportRefused, match="replaced or exchanged"):
        await imported("another@example.com")
    assert "replaced or exchanged" in await quote(shop.user, "1002")


async def test_retention_spares_a_case_that_waits(shop):
    await ask(shop, "1002")
    await shop.admin.tap("Approve")
    await ask(shop)
    async with shop.db.write() as tx:
        await purge(tx, ErasureScope(before=now() + timedelta(days=1)))
    assert await statuses(shop) == ["pending"]
    await shop.admin.tap("Approve")
    assert await statuses(shop) == ["approved"]
