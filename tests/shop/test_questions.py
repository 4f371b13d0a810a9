"""Invoices, discounts, products and accounts: the FAQ, or else one card for the admins."""

from decimal import Decimal

import pytest

from bot.cli import home
from bot.runtime.intents.classifier import Prediction
from bot.shop.orders.extract import order_number, percent_back
from bot.shop.orders.samples import EMAIL
from tests.support.shop import card, labels, last, ledger, open_shop

FAQ = "## Can I get an invoice?\nYes, it is in your account.\n"


@pytest.fixture
async def ask(bench, monkeypatch):
    """`await ask(intent, text)` sends a message that the desk takes for this intent."""
    await open_shop(bench)
    await bench.user.say("/agent shop")

    async def ask(intent, text):
        async def predict(*_):
            return Prediction([(intent, 1), ("other", 0)], confident=True)

        monkeypatch.setattr(bench.app.selector.classifier, "predict", predict)
        return await bench.user.say(text)

    return ask


async def test_an_invoice_needs_the_order_and_whom_to_bill(bench, ask):
    assert "order number" in await ask("invoice", "Can I have an invoice please?")
    assert "made out to" in await bench.user.say(f"1001 {EMAIL}")
    await bench.user.say("Riva Ltd, 4 High St, GB123456789")
    for fact in "invoice for order 1001", "Can I have an invoice", "GB123456789":
        assert fact in card(bench.admin)
    await bench.admin.tap("Approve with a message")
    await bench.admin.say("By Friday.")
    assert "will send you the invoice" in last(bench.user) and "By Friday." in last(bench.user)


async def test_a_tax_number_is_not_asked_for_twice(bench, ask):
    await ask("invoice", "I need the invoice for order 1001. P.IVA 01234567890, SDI M5UXCR1")
    await bench.user.say(EMAIL)
    assert "01234567890" in card(bench.admin) and await ledger(bench) == []


async def test_a_failed_payment_needs_no_order(bench, ask):
    assert "Never send a card number" in await ask("invoice", "My card is declined at checkout")
    await bench.user.tap("Send it as it is")
    assert "declined at checkout" in card(bench.admin)


async def test_an_order_named_for_a_payment_is_proved(bench, ask):
    await ask("invoice", "I was charged twice")
    assert "Which email" in await bench.user.say("order 1002")
    assert "passed this to the shop" in await bench.user.say(EMAIL)
    assert "€120.00" in card(bench.admin)


@pytest.mark.parametrize(
    "text",
    [
        "A VAT invoice for order 2001? Our VAT number is GB123456789",
        "Order number 2001, my company number is 0445566",
        "Fattura per l'ordine 2001, numero REA 123456, numero 778899",
    ],
)
def test_a_labelled_order_wins_over_other_numbers(text):
    assert order_number(text) == "2001"


async def test_the_faq_answers_first_unless_an_order_is_named(bench, ask):
    (home.agents_folder(bench.home) / "faq" / "faq.md").write_text(FAQ)
    assert "in your account" in await ask("invoice", "Can I get an invoice?")
    assert labels(bench.user) == ["That didn't help", "Another topic", "Talk to a person"]
    assert "order number" in await bench.user.tap("That didn't help")
    await bench.user.say("never mind")
    assert "Which email" in await ask("invoice", "Can I get an invoice for order 1002?")


@pytest.mark.parametrize("intent", ["discount", "refund", "claim"])
async def test_ten_percent_back_is_not_offered_everything(bench, ask, intent):
    answer = await ask(intent, f"I forgot my code on order 1001, refund me the 10%? {EMAIL}")
    assert "part of the price" in answer and "€" not in answer
    await bench.user.say("yes")
    assert "10%, which is €8.00" in card(bench.admin) and await ledger(bench) == []


async def test_an_approved_discount_is_taken_off_a_later_refund(bench, ask):
    await ask("refund", f"I forgot my code on order 1001, refund me the 10%? {EMAIL}")
    await bench.user.say("yes")
    await bench.admin.tap("Approve")
    assert "discount" in last(bench.user) and "€8.00" in last(bench.user)
    await bench.admin.tap("Mark paid")
    assert await ledger(bench) == [("1001", "8.00", "paid")]
    assert "€72.00" in await bench.user.say("/refund 1001")
    await bench.user.tap("Request refund")
    assert "(discount)" in card(bench.admin) and "made good twice" not in card(bench.admin)
    await ask("claim", "The teapot of order 1001 has arrived broken")
    assert "already been granted" not in last(bench.user)


async def test_a_discount_needs_an_amount_that_the_order_still_allows(bench, ask):
    await ask("refund", f"Order 1001, {EMAIL}: a partial refund perhaps")
    await bench.user.say("yes")
    assert bench.admin.button("Approve") is None
    await bench.admin.tap("Set the amount")
    assert "at most €80.00" in await bench.admin.say("81")
    await bench.admin.tap("Set the amount")
    await bench.admin.say("5, for the delay")
    assert "for the delay" in last(bench.user)
    assert await ledger(bench) == [("1001", "5.00", "approved")]


@pytest.mark.parametrize(
    ("text", "is_part"),
    [("refund me €10", True), ("mi ridate 10,50 euro?", True), ("refund me the €50", False)],
)
async def test_a_sum_below_every_price_asks_for_a_discount(bench, ask, text, is_part):
    answer = await ask("refund", f"1001, {EMAIL}: {text}")
    assert (bench.user.button("Ask the shop") is not None) == is_part, answer
    if is_part:
        await bench.user.tap("Ask the shop")
        assert "They name €10" in card(bench.admin)


async def test_a_card_leaves_out_what_was_said_about_another_order(bench, ask):
    await ask("order_status", f"Where is order 1002? It was a present. {EMAIL}")
    await ask("other", "The colour is not what I expected at all")
    await ask("refund", "I would like to return order 1001")
    await bench.user.tap("Request refund")
    assert "not what I expected" in card(bench.admin) and "present" not in card(bench.admin)


async def test_a_card_leaves_out_a_question_that_came_between_the_quote_and_the_tap(bench, ask):
    await ask("refund", f"I would like to return order 1001, {EMAIL}")
    await ask("order_status", "And where is order 1002? It was a present.")
    await bench.user.tap("Request refund")
    assert "like to return" in card(bench.admin) and "present" not in card(bench.admin)


async def test_the_whole_refund_is_still_a_tap_away(bench, ask):
    await ask("refund", f"Order 1001, {EMAIL}: a partial refund perhaps")
    assert "€80.00" in await bench.user.tap("Return the goods")


@pytest.mark.parametrize(
    ("text", "percent"),
    [
        ("can I get 15 % back?", "15"),
        ("mi rimborsate il 10%?", "10"),
        ("Können Sie mir 12,5 Prozent erstatten?", "12.5"),
        ("I want a refund, it is 80% polyester", None),
        ("I want 100% back", None),
    ],
)
def test_a_percentage_counts_only_beside_a_word_for_money(text, percent):
    assert percent_back(text) == (percent and Decimal(percent))


async def test_a_product_question_is_settled_only_by_an_answer(bench, ask):
    assert "Shall I ask the shop?" in await ask("product", "Does that lamp come in green?")
    await ask("product", "The tall brass floor lamp")
    await bench.user.say("yes please")
    assert "come in green" in card(bench.admin) and "brass" in card(bench.admin)
    assert labels(bench.admin) == ["Answer", "Reject", "Reject with a reason", "Write to them"]
    await bench.admin.tap("Answer")
    await bench.admin.say("From March.")
    assert "From March." in last(bench.user)


async def test_a_declined_question_reaches_nobody(bench, ask):
    await ask("discount", "Any vouchers for students going?")
    await bench.user.say("no")
    assert bench.admin.messages == [] and "won’t ask" in last(bench.user)


async def test_an_accounts_card_says_that_nothing_is_proved(bench, ask):
    assert "Which email address" in await ask("account", "Please delete my account today")
    await bench.user.say("ann@example.com")
    assert "Account: «ann@example.com»" in card(bench.admin)
    assert "Nothing proves" in card(bench.admin)
