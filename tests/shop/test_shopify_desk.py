"""The whole bot on a Shopify shop. `test_payout.py` has the lost answers and the kills."""

from datetime import timedelta

import pytest

from bot.cli.doctor import files
from bot.cli.settings import Settings
from bot.clock import now
from bot.runtime.approvals import RETRY_TIMER
from bot.runtime.intents.classifier import Prediction
from bot.shop.gateways.shopify import Shopify, policies
from bot.shop.orders.samples import EMAIL
from bot.shop.tables import VerificationAttempt
from bot.store.tables import Timer
from tests.support.shop import PAY_AT_ONCE, approve, card, days_ago, labels, last, ledger, quote
from tests.support.shopify_server import TOKEN, ShopifyServer

LINES = [("Mug", 2, "20.00"), ("Lamp", 1, "50.00")]


@pytest.fixture
async def server(shopify_schema, monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    async with ShopifyServer(shopify_schema) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def order(server):
    return server.add_order("#1002", EMAIL, LINES, shipping=("5.00",), age=4)


@pytest.fixture
def delivered(order):
    tracking = {"company": "DHL", "number": "JD014", "url": "https://dhl.example/JD014"}
    order.fulfil(f"{days_ago(3)}T10:00:00Z", None, [tracking], deliveredAt=f"{days_ago(2)}T10:00Z")
    return order


@pytest.fixture
async def ask(bench, server, monkeypatch):
    """`await ask(intent, text)` sends a message that the desk takes for this intent."""
    await (await bench.start()).user.say("/agent shop")

    async def ask(intent, text):
        async def predict(*_):
            return Prediction([(intent, 1), ("other", 0)], confident=True)

        monkeypatch.setattr(bench.app.selector.classifier, "predict", predict)
        return await bench.user.say(text)

    return ask


def booked(server):
    return [(x["quantity"], x["restockType"]) for x in server.inputs[-1]["refundLineItems"]]


async def test_returned_goods_are_refunded_by_line_and_restocked(bench, server, delivered):
    await approve(await bench.start(), "1002")
    assert server.posts == 0
    await bench.admin.tap("Goods received")
    assert "has been refunded" in last(bench.user)
    assert (booked(server), delivered.refunded()) == ([(2, "RETURN"), (1, "RETURN")], 75)
    assert "can’t offer" in await quote(bench.user, "1002")


async def return_only(bench, words):
    await quote(bench.user, "1002")
    await bench.user.say(f"only {words}")
    await bench.user.tap("Request refund")
    await bench.admin.tap("Approve")


async def test_a_retry_does_not_book_the_goods_twice(bench, server, delivered):
    ((await bench.start()).home / "policy.toml").write_text(PAY_AT_ONCE)
    server.faults.append("FAILURE")
    await return_only(bench, "one mug")
    await bench.admin.tap("Try again")
    assert (delivered.refunded(), delivered.lines[0].refundableQuantity) == (10, 1)


async def test_items_are_returned_singly_after_a_refund_in_shopify(bench, server):
    order = server.add_order("#1002", EMAIL, [("Mug", 4, "40.00"), ("Lamp", 1, "50.00")])
    order.fulfil(f"{days_ago(1)}T10:00:00Z")
    order.refund_in_admin("10.00", {0: 1})
    ((await bench.start()).home / "policy.toml").write_text(PAY_AT_ONCE)
    for words in "one mug", "the lamp":
        await return_only(bench, words)
    assert [amount for _, amount, _ in await ledger(bench)] == ["10.00", "50.00"]
    assert "€20.00 back" in await quote(bench.user, "1002")


@pytest.mark.parametrize("paid", [None, "45.00"])
async def test_an_item_taken_off_for_less_than_its_price_needs_a_person(bench, delivered, paid):
    delivered.refund_in_admin(paid, {1: 1})
    assert "need a person" in await quote((await bench.start()).user, "1002")


async def test_a_cancellation_is_refunded_and_left_to_an_admin(bench, server, order, ask):
    await ask("cancel", f"Cancel order 1002, {EMAIL}")
    await bench.user.tap("Cancel the order")
    assert "cancel the order in your shop yourself" in card(bench.admin)
    assert f"{server.url}/admin/orders/" in card(bench.admin)
    await bench.admin.tap("Approve")
    assert (booked(server), order.refunded()) == ([(2, "CANCEL"), (1, "CANCEL")], 75)
    assert server.inputs[0]["shipping"] == {"amount": "5.00"}


async def test_the_digits_of_an_orders_name_find_it(bench, server, ask):
    server.settings |= {"orderNumberFormatPrefix": "EN", "orderNumberFormatSuffix": "-A"}
    order = server.add_order("EN1002-A", EMAIL, LINES)
    await ask("change_order", f"Send order 1002 to 4 High St, Leeds LS1 1AA instead. {EMAIL}")
    await bench.user.tap("Send the request")
    await bench.admin.tap("Approve")
    await ask("cancel", "Cancel order 1002")
    await bench.user.tap("Cancel the order")
    await bench.admin.tap("Approve")
    assert (await ledger(bench), order.refunded()) == ([("EN1002-A", "70.00", "paid")], 70)


async def test_where_an_order_is_comes_from_its_fulfilment(ask, delivered):
    answer = await ask("order_status", f"Where is order #1002? {EMAIL}")
    assert "delivered" in answer.lower() and "JD014" in answer


async def test_a_change_of_address_is_a_card_with_a_link(bench, server, order, ask):
    await ask("change_order", f"Send order 1002 to 4 High St, Leeds LS1 1AA instead. {EMAIL}")
    await bench.user.tap("Send the request")
    assert f"{server.url}/admin/orders/" in card(bench.admin)
    await bench.admin.tap("Approve")
    assert server.posts == 0


async def test_the_real_encoder_leads_to_products_in_each_language(bench, server, real_encoder):
    server.add_product("Hoodie", {("Green", x): ("42.00", 2, True) for x in ("M", "L")})
    bench.encoder = real_encoder
    await (await bench.start()).user.say("/agent shop")
    for question in (
        "is the green one back in L?",
        "Quella verde è tornata disponibile in L?",
        "Ist der Hoodie in Grün wieder lieferbar, Größe L?",
    ):
        answer = await bench.user.say(question)
        if labels(bench.user)[0] == "A question about a product":  # The desk is not sure.
            answer = await bench.user.tap("A question about a product")
        assert "«Green, L»" in answer and "«Green, M»" not in answer


async def test_a_product_has_its_price_stock_and_link(server, ask):
    forms = {("Green", "M"): ("39.00", 0, False), ("Green", "L"): ("42.00", 2, True)}
    server.add_product("Hoodie", forms)
    server.add_product("Green jumper", forms, status="DRAFT")
    server.add_product("Green gift", forms, metafield={"value": "1"})
    answer = await ask("product", "is the green one back in L?")
    assert "€42.00 · in stock\nhttps://shop.example/products/hoodie" in answer
    assert "jumper" not in answer and "gift" not in answer


@pytest.mark.parametrize(("end", "status"), [("SUCCESS", "paid"), ("FAILURE", "failed")])
async def test_a_refund_is_paid_only_when_its_transaction_is(bench, server, delivered, end, status):
    await bench.start()
    (bench.home / "policy.toml").write_text(PAY_AT_ONCE)
    server.faults.append("PENDING")
    assert "has been refunded" not in await approve(bench, "1002")
    assert "can’t offer" in await quote(bench.user, "1002")
    delivered.settle(end)
    due_at = max(each.due_at for each in await bench.rows(Timer) if each.kind == RETRY_TIMER)
    await bench.pass_time(seconds=(due_at - now()) / timedelta(seconds=1))
    assert (await ledger(bench), server.posts) == ([("1002", "75.00", status)], 1)


async def test_a_paid_refund_that_fails_later_is_owed_again(bench, server, delivered):
    await approve(await bench.start(), "1002")
    await bench.admin.tap("Goods received")
    await quote(bench.user, "1002")  # The stored order now includes the refund.
    delivered.transactions[-1]["status"] = "FAILURE"
    await bench.pass_time(days=2)
    await bench.admin.tap("Try again")
    assert (await ledger(bench), delivered.refunded()) == ([("1002", "75.00", "paid")], 75)


@pytest.mark.parametrize("fault", [{"down": True}, {"throttled": 10**6}, {"shows_buyers": False}])
async def test_an_outage_is_no_missing_order_and_costs_no_try(bench, server, delivered, fault):
    vars(server).update(fault)
    assert "can’t reach the shop" in await quote((await bench.start()).user, "1002")
    assert not await bench.rows(VerificationAttempt)
    await bench.pass_time(seconds=31)
    await bench.sees(bench.admin, "Shopify is not working")
    vars(server).update(down=False, throttled=0, shows_buyers=True)
    await bench.sees(bench.admin, "Shopify works again")


async def test_a_confirmation_number_finds_its_order_unless_two_have_it(bench, server, delivered):
    delivered.confirmationNumber = "R50KELTJP"
    for name in "#1003", "#1004":
        server.add_order(name, EMAIL, LINES).confirmationNumber = "XPAV284CT"
    await bench.start()
    assert "can’t find" in await bench.other.say("/refund #R50KELTJP else@example.com")
    assert "can’t see" in await quote(bench.other, "#XPAV284CT")
    await bench.user.say("/refund")
    await bench.user.say("r50keltjp")
    await bench.user.say(EMAIL)
    await bench.user.tap("Request refund")
    assert await ledger(bench) == [("1002", "75.00", "pending")]


async def test_an_order_past_sixty_days_goes_to_a_person(bench, server, order):
    server.add_order("#1001", EMAIL, LINES, age=61)
    assert "can’t find" not in await quote((await bench.start()).user, "1001")
    assert "Talk to a person" in labels(bench.user)
    assert not await bench.rows(VerificationAttempt)
    await quote(bench.other, "1002")
    assert "orders that old" in await bench.admin.say("/order 1001")


async def test_an_order_that_has_gone_out_of_sight_is_not_quoted_from_memory(bench, delivered):
    assert "€75.00" in await quote((await bench.start()).user, "1002")
    delivered.age = 61
    await bench.user.say("/stop")
    assert "need a person" in await quote(bench.user, "1002")


async def test_an_approved_refund_of_such_an_order_is_paid_by_hand(bench, server, delivered):
    await approve(await bench.start(), "1002")
    delivered.age = 61
    await bench.admin.tap("Goods received")
    assert "60 days" in last(bench.admin)
    for label in "Go ahead", "Mark paid":
        await bench.admin.tap(label)
    assert (await ledger(bench), server.posts) == ([("1002", "75.00", "paid")], 0)


async def test_the_shops_policies_feed_the_faq(bench, server):
    def policy(kind, title, body):
        return {"type": kind, "title": title, "body": body, "url": f"https://shop.example/{kind}"}

    shipping = "<h2>Do you ship to Malta?</h2><p>Yes, for 12 €.</p>"
    server.policies += [
        policy("SHIPPING_POLICY", "Shipping", shipping),
        policy("PRIVACY_POLICY", "Privacy policy", "<p>Many sections.</p>"),
        policy("LEGAL_NOTICE", "Legal notice", ""),
    ]
    folder = (await bench.start()).home / policies.FOLDER
    await bench.until(lambda: len([*folder.glob("*.html")]) == 2)
    await bench.user.say("/agent shop")
    assert "Yes, for 12 €." in await bench.user.say("Do you ship to Malta?")
    assert "https://shop.example/PRIVACY_POLICY" in await bench.user.say("Privacy policy")
    api, server.down = Shopify(server.url, TOKEN).api, True
    await policies.copy(api, bench.home)
    assert len([*folder.iterdir()]) == 2
    server.down, server.policies[:] = False, server.policies[1:]
    await policies.copy(api, bench.home)
    assert [each.name for each in folder.iterdir()] == ["privacy_policy.html"]


async def test_doctor_names_a_missing_scope(server, order):
    server.scopes.discard("read_products")
    [finding] = [each async for each in files.payments(Settings())]
    assert "lacks the scope read_products" in str(finding)
