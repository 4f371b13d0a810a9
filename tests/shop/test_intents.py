"""These tests give the shipped desk a fixed fit, so that only the weights and hints differ."""

import numpy as np
import pytest

from tests.support import shop

CASES = {
    "claim": "what went wrong",
    "exchange": "in place of",
    "cancel": "can’t cancel",
    "change_order": "can’t change",
    "product": "ask the shop",
    "discount": "part of the price",
    "invoice": "pass this to the shop",
    "account": "pass this to the shop",
}
IDS = {"order_status", "refund", "refund_status", "policy", "human", "other", *CASES}


@pytest.fixture
async def fits(bench, monkeypatch):
    """`fits(refund=0.5, cancel=0.5)` sets what the words of the next messages suggest."""
    await shop.open_shop(bench)
    for actor in bench.user, bench.other:
        await actor.say("/agent shop")

    def fits(**probabilities):
        async def fitted(training, text):
            return np.log([probabilities.get(each.id, 1e-4) for each in training.intents])

        monkeypatch.setattr(bench.app.selector.classifier, "_fitted", fitted)

    return fits


async def test_each_of_the_fourteen_intents_leads_somewhere(bench, fits):
    assert {each.id for each in bench.app.services.agents.load("shop").intents} == IDS
    for name, words in CASES.items():
        fits(**{name: 1})
        assert words in await bench.user.say(f"About order 1002, {shop.EMAIL}")
        await bench.user.say("/stop")


async def test_an_unsure_desk_offers_two_topics_and_a_way_to_all_the_others(bench, fits):
    fits(refund=0.4, cancel=0.3, invoice=0.2, account=0.1)
    await bench.user.say("Hm, order 1002")
    likeliest = ["I want a refund", "Cancel my order"]
    assert shop.labels(bench.user) == [*likeliest, "More topics…"]
    await bench.user.tap("More topics")
    assert len(shop.labels(bench.user)) == len(IDS) and "Talk to a person" in shop.labels(
        bench.user
    )
    assert "1002" in await bench.user.tap("Where is my order?")


async def test_a_follow_up_keeps_its_topic_for_half_an_hour(bench, fits):
    fits(order_status=1)
    await bench.user.say(f"Where is order 1001? {shop.EMAIL}")
    fits(order_status=0.6, refund=0.4)
    assert "Which of these" in await bench.other.say("and the other one?")
    assert "Which of these" not in await bench.user.say("and the other one?")
    await bench.user.say("/stop")
    await bench.pass_time(minutes=31)
    assert "Which of these" in await bench.user.say("and the other one?")


@pytest.mark.parametrize(
    ("state", "first"),
    [
        ({"delivered_on": None}, "Cancel my order"),
        ({"delivered_on": None, "tracking_number": "A1"}, "I want a refund"),
        ({}, "I want a refund"),
    ],
)
async def test_only_its_owner_gets_topics_that_fit_an_orders_state(bench, fits, state, first):
    await shop.add_order(bench, "2001", "30", **state)
    await shop.quote(bench.user, "2001")
    fits(refund=0.4, cancel=0.39, invoice=0.21)
    for actor in bench.user, bench.other:
        await actor.say("I don't want order 2001")
    assert shop.labels(bench.user)[0] == first
    assert shop.labels(bench.other)[:2] == ["I want a refund", "Cancel my order"]
