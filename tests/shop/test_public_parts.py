"""The manual's repair flow, which an owner writes on the shop's public parts."""

import pytest

from bot.api import Flow, workflow
from bot.runtime.actions import Attachment
from bot.shop.api import ask_admins
from bot.shop.orders.samples import EMAIL
from tests.support import manual
from tests.support.shop import add_order, card, change_order, last, open_shop


@pytest.fixture
async def shop(bench):
    manual.install(bench.home, "repair.py")
    return await open_shop(bench)


async def test_a_repair_ends_in_one_card_through_a_restart_at_every_question(shop):
    assert "email" in await shop.user.say("/repair order 1001 please")
    await shop.restart()
    assert "Which item needs a repair?" in await shop.user.say(EMAIL)
    await shop.user.tap("Teapot")
    await shop.restart()
    assert "What is wrong with it?" in await shop.user.tap("Done")
    await shop.user.say("The handle is loose", attachment=Attachment("photo", "handle"))
    await shop.restart()
    await shop.user.tap("Done")
    for words in "a repair for order 1001", "Teapot", "The handle is loose", "to the workshop":
        assert words in card(shop.admin)
    assert [each.file.ref for each in shop.admin.messages if each.file] == ["handle"]
    assert "a repair for order 1001" in await shop.user.say("/refund_status")
    await shop.restart()
    await shop.admin.tap("Approve")
    assert last(shop.user) == "Please send it to our workshop. The repair is free."


async def test_the_flow_reads_the_orders_state(shop):
    await add_order(shop, "2000", "10", delivered_on=None)
    assert "not been shipped yet" in await shop.user.say(f"/repair 2000 {EMAIL}")
    await change_order(shop, "2000", cancelled=True)
    assert "cancelled" in await shop.user.say("/repair 2000")


async def test_someone_elses_order_leads_to_a_person_and_no_request(shop):
    assert "can’t find" in await shop.other.say("/repair 1001 stranger@example.com")
    await shop.other.tap("Talk to a person")
    assert "/repair" in last(shop.admin)
    assert not shop.admin.button("Approve")


async def test_the_manuals_intent_is_sound(shop):
    [source] = [each for each in manual.examples(manual.RECIPES, "json") if "repair" in each]
    (shop.home / "agents/prompts/shop.json").write_text(source)
    intents = {each.id: each.workflow for each in shop.app.services.agents.load("shop").intents}
    assert intents["repair"] == "repair" and "refund" in intents


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"details": 5}, "details= must be a text"),
        ({"order": 1001}, "the order's number as strings"),
        ({"unshipped": True}, "needs order="),
    ],
)
async def test_a_mistake_in_a_request_is_named_to_the_admins(bench, arguments, problem):
    @workflow(command="Ask")
    def favour(flow: Flow) -> None:
        ask_admins(flow, "favour", "a favour", **arguments)

    await bench.start(favour)
    assert "went wrong" in await bench.user.say("/favour")
    await bench.sees(bench.admin, problem)
