"""/report and `sportello report`, on conversations that the bot has really had."""

import asyncio
import json
from datetime import timedelta

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from bot import clock
from bot.cli import home
from bot.cli.main import app
from bot.media import Unreadable
from bot.runtime.intents.classifier import Prediction
from bot.shop.orders.samples import EMAIL
from bot.shop.reports import chart, periods
from bot.shop.reports.report import collect
from bot.shop.tables import Refund
from bot.store.tables import HandoffWait, Outgoing, Person, Role
from tests.support.shop import PAY_AT_ONCE, add_order, approve, last, open_shop, quote, request

FAQ = "## Do you offer gift wrapping?\nYes, for 2 euros.\n"
NORWAY = "Do you ship to Norway?"


@pytest.fixture
async def ask(bench, monkeypatch):
    """`await ask(customer, intent, text)` sends a message that the desk takes for this intent."""
    home.choose_agents(bench.home, shop=True)
    (bench.home / "agents/faq").mkdir(exist_ok=True)
    (bench.home / "agents/faq/shop.md").write_text(FAQ)
    await open_shop(bench, PAY_AT_ONCE)

    async def ask(actor, intent, text):
        async def predict(*_):
            return Prediction([(intent or "refund", 1), ("other", 0)], confident=bool(intent))

        monkeypatch.setattr(bench.app.selector.classifier, "predict", predict)
        return await actor.say(text)

    return ask


@pytest.fixture
def no_chart(monkeypatch):
    async def fail(*_):
        raise Unreadable("memory", 500)

    monkeypatch.setattr(chart, "png", fail)


def days(first=-10, last=10):
    return " ".join(str(clock.now().date() + timedelta(each)) for each in (first, last))


async def figures(bench, period=None, keep_days=None):
    async with bench.db.read() as tx:
        when = periods.parse(period or days(), None)
        return (await collect(tx, bench.app.services.agents, when, keep_days)).as_json()


async def endings(bench, period=None):
    return {
        (topic["id"], outcome): topic[outcome]
        for topic in (await figures(bench, period))["topics"]
        for outcome in ("resolved", "passed_on", "abandoned", "open")
        if topic[outcome]
    }


async def test_only_an_answer_resolves_a_conversation(bench, ask):
    a, b, c, d, e, f, g, h = map(bench.channel.actor, range(20, 28))
    assert "2 euros" in await ask(a, "policy", "Do you offer gift wrapping?")
    await a.say("Thanks!")
    assert "delivered" in await ask(b, "order_status", f"Where is order 1001? {EMAIL}")
    await ask(c, "order_status", "Where is my parcel?")
    await c.say("never mind")
    await quote(d, "1002")
    await ask(e, "policy", NORWAY)
    await ask(f, None, "blue one again")
    await ask(g, "product", "Is the vase frost proof?")
    await g.say("no")
    await h.say("Hello")
    await quote(bench.admin, "1002")
    assert (await figures(bench))["open"] == 5
    await bench.pass_time(hours=24)
    assert await endings(bench) == {
        ("policy", "resolved"): 1,
        ("order_status", "resolved"): 1,
        ("order_status", "abandoned"): 1,
        ("refund", "abandoned"): 1,
        ("policy", "abandoned"): 1,
        (None, "abandoned"): 1,
        ("product", "abandoned"): 1,
    }
    assert (await figures(bench))["resolved_share"] == round(2 / 7, 4)


async def test_a_conversation_that_reaches_a_person_is_passed_on(bench, ask):
    await request(bench.user, "1002")
    await ask(bench.user, "policy", "Do you offer gift wrapping?")
    await ask(bench.other, "policy", "Do you offer gift wrapping?")
    await bench.other.tap("That didn't help")
    await bench.channel.actor(20).say("/human")
    assert await endings(bench) == dict.fromkeys(
        [("refund", "passed_on"), ("policy", "passed_on"), ("human", "passed_on")], 1
    )
    questions = (await figures(bench))["unanswered_questions"]
    assert questions == [{"text": "Do you offer gift wrapping?", "conversations": 1}]


async def test_an_automatic_refund_is_resolved_and_has_no_wait(bench, ask):
    (bench.home / "policy.toml").write_text('[automatic]\nup_to = 100\ncurrency = "EUR"\n')
    await request(bench.user, "1001")
    assert await endings(bench) == {("refund", "resolved"): 1}
    assert (await figures(bench))["waits"]["refunds"]["answered"] == 0


async def test_a_conversation_belongs_to_the_day_on_which_it_began(bench, ask):
    await quote(bench.user, "1002")
    for _ in range(2):
        await bench.pass_time(hours=23)
        await ask(bench.user, "policy", "Do you offer gift wrapping?")
    await bench.pass_time(hours=26)
    await bench.user.say("/human")
    first = (clock.now() - timedelta(hours=72)).astimezone().date()
    assert await endings(bench, str(first)) == {("policy", "resolved"): 1}
    later = f"{first + timedelta(1)} {first + timedelta(9)}"
    assert await endings(bench, later) == {("human", "passed_on"): 1}


async def test_waits_end_at_the_first_answer_and_outlive_the_handoff(bench, ask):
    await bench.user.say("/human")
    await bench.pass_time(minutes=10)
    await bench.admin.tap("Answer")
    await bench.admin.say("How can I help?")
    await bench.pass_time(minutes=10)
    await bench.admin.tap("Answer")
    await bench.admin.say("Are you there?")
    await bench.user.tap("Back to the bot")
    await request(bench.user, "1002")
    await bench.pass_time(hours=2)
    await bench.admin.tap("Approve")
    await request(bench.user, "1001")
    await bench.user.tap("Drop my request")
    await ask(bench.user, "product", "Is the vase frost proof?")
    await bench.user.say("yes")
    await bench.other.say("/human")
    waits = (await figures(bench))["waits"]
    counts = {name: (each["answered"], each["unanswered"]) for name, each in waits.items()}
    assert counts == {"handoffs": (1, 1), "refunds": (1, 0), "other_requests": (0, 1)}
    assert 600 <= waits["handoffs"]["longest_seconds"] < 900
    assert 7200 <= waits["refunds"]["median_seconds"] < 7500


async def test_each_kind_of_refund_has_its_reason(bench, ask):
    kinds = {
        "faulty": {"claim": True},
        "lost": {"claim": True, "parcels_delivered": 0},
        "cancelled": {"unsent": True},
    }
    await approve(bench, "1002")
    for reason, marks in kinds.items():
        await bench.execute(update(Refund).values({"claim": False} | marks))
        assert (await figures(bench))["refunds"]["EUR"]["by_reason"][0]["reason"] == reason


async def test_a_discount_is_one_wait_and_is_divided_by_price(bench, ask):
    await ask(bench.user, "discount", f"Can I have 10% back on order 1001? {EMAIL}")
    await bench.user.say("yes")
    await bench.admin.tap("Approve")
    found = await figures(bench)
    assert [each["answered"] for each in found["waits"].values()] == [0, 0, 1]
    refunds = found["refunds"]["EUR"]
    assert refunds["by_reason"] == [{"reason": "discount", "count": 1, "amount": "8.00"}]
    assert [each["amount"] for each in refunds["by_product"]] == ["5.00", "3.00"]


async def test_refunds_are_summed_by_reason_product_and_currency(bench, ask):
    await add_order(bench, "2001", "5000", currency="JPY")
    await ask(bench.user, "refund", f"I want to return the teapot, order 1001, {EMAIL}")
    await bench.user.tap("Request refund")
    await bench.admin.tap("Approve")
    await approve(bench, "1001")
    await approve(bench, "2001")
    await request(bench.user, "1002")
    refunds = (await figures(bench))["refunds"]
    assert refunds["EUR"] == {
        "count": 2,
        "amount": "80.00",
        "by_reason": [{"reason": "returned", "count": 2, "amount": "80.00"}],
        "by_product": [
            {"product": "Teapot", "count": 1, "amount": "50.00"},
            {"product": "Mug", "count": 1, "amount": "30.00"},
        ],
    }
    assert refunds["JPY"]["by_product"] == [{"product": None, "count": 1, "amount": "5000"}]
    assert (await figures(bench, days(2, 5)))["refunds"] == {}


async def test_an_admin_gets_a_chart_and_the_figures(bench, ask):
    await ask(bench.user, "policy", NORWAY)
    await ask(bench.other, "policy", "hi, can you ship to norway")
    await ask(bench.other, "policy", f"Is {EMAIL} on your list?")
    await approve(bench, "1002")
    await bench.admin.say(f"/report {days()}")
    picture, text = bench.admin.messages[-2:]
    assert picture.file.kind == "photo" and picture.file.data.startswith(b"\x89PNG")
    for line in "Passed on to a person: 1 (50%)", "«Desk lamp»: €60.00 (1)", f"«{NORWAY}» (2)":
        assert line in text.text
    assert EMAIL not in text.text
    assert not [each for each in await bench.rows(Outgoing) if each.file]

    env = {"SPORTELLO_DATABASE_URL": bench.database_url}
    arguments = ["report", *days().split(), "--json"]
    result = await asyncio.to_thread(CliRunner().invoke, app, arguments, env=env)
    assert json.loads(result.stdout) == await figures(bench)


async def test_who_may_ask_and_how(bench, ask):
    await bench.other.say("/help")
    await bench.execute(update(Person).filter_by(id=11).values(role=Role.STAFF))
    for actor in bench.user, bench.other:
        assert "Only an admin" in await actor.say("/report week")
    assert "can’t read «soon»" in await bench.admin.say("/report soon")
    await bench.admin.say("/report")
    assert "No customer began" in await bench.admin.tap("Last month")
    assert not any(message.file for message in bench.admin.messages)


async def test_the_figures_come_without_a_chart_that_fails(bench, ask, no_chart):
    await ask(bench.user, "policy", NORWAY)
    assert "could not draw" in await bench.admin.say(f"/report {days()}")
    assert "Conversations: 1" in last(bench.admin)


async def test_forgetting_leaves_only_the_refund(bench, ask, monkeypatch):
    await ask(bench.user, "policy", NORWAY)
    await approve(bench, "1002")
    await bench.user.say("/human")
    drawing, erased = asyncio.Event(), asyncio.Event()

    async def png(*_):
        drawing.set()
        await erased.wait()
        return b""

    monkeypatch.setattr(chart, "png", png)
    await bench.user.say("/forget")
    asking = asyncio.create_task(bench.admin.say(f"/report {days()}"))
    await drawing.wait()
    erasing = asyncio.create_task(bench.user.tap("Erase"))
    await bench.sees(bench.user, "Erased")
    erased.set()
    await asyncio.gather(asking, erasing)
    assert "No customer began" in last(bench.admin) and "€60.00" in last(bench.admin)
    assert "Norway" not in last(bench.admin) and await bench.rows(HandoffWait) == []


async def test_a_report_says_what_retention_has_erased(bench, ask):
    await ask(bench.user, "policy", NORWAY)
    await bench.user.say("/human")
    await bench.user.tap("Back to the bot")
    await bench.pass_time(days=5)
    await bench.stop()
    await bench.start(keep_days=3)
    assert "Retention has erased" in await bench.admin.say(f"/report {days()}")
    found = await figures(bench)
    assert (found["conversations"], found["waits"]["handoffs"]["unanswered"]) == (0, 0)
