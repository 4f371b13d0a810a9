"""/setup: from a shop's first message to its test order, and changing a setting later."""

import tomllib

import pytest

from bot.api import Refused
from bot.cli.home import choose_agents
from bot.runtime.actions import MAX_BUTTONS, Attachment
from bot.shop.cases.table import Case
from bot.shop.refunds import policy_file
from bot.shop.setup.typed_tiers import read_tiers
from bot.shop.tables import CustomerEmail, Order, Refund
from bot.store.tables import Approval
from tests.support.shop import labels, open_shop

ORDERS = "Order;Email;Amount;Delivered on\n77;ann@example.com;12,50 €;2026-03-25\n"
FAQ = "Question,Answer,Status\nDo you ship abroad?,To the EU.,\nAny sale?,In May.,Draft\n"
OWN = """# Agreed with Marta
transit_days = 4  # the islands are slow
return_address = "Via Vecchia 1"  # until March

[automatic]
up_to = 5.50
currency = "EUR"

[[tiers]]
days = 10
percent = 100
"""


@pytest.fixture
async def new_shop(bench):
    choose_agents(bench.home, shop=True)
    return await bench.start()


async def send_file(bench, name, text):
    bench.channel.files[name] = text.encode()
    return await bench.admin.say("", attachment=Attachment("document", name, name, len(text)))


def written(bench):
    return tomllib.loads((bench.home / "policy.toml").read_text())


async def test_the_first_admin_is_led_through_every_step_and_a_restart_loses_nothing(new_shop):
    shop, admin = new_shop, new_shop.admin
    assert "How can I help" in await shop.user.say("/start")
    assert "Step 1 of 8" in await admin.say("/start")
    assert (await admin.say('Casa "Lino"')).startswith("Saved.")
    assert "don’t know the country «Padania»" in await admin.say("Padania")
    assert "right of withdrawal" in await admin.say("italy")
    await shop.restart()
    assert "couldn’t read that" in await admin.say("quite a while")
    assert "the law still gives" in await admin.say("7 days")
    await admin.tap("The shop")
    await shop.pass_time(hours=2)
    assert "Shall I save" in await admin.say("Via Roma 1\n10100 Torino")
    assert "Via Roma 1\n10100 Torino" in await admin.tap("Yes")
    assert "«mornings»" in await admin.say("Mon-Fri mornings")
    assert "Mon–Fri 09:00–17:00\nTime zone: Rome" in await admin.say("weekdays 9-5")
    assert "as a file" in await admin.say("they are in Excel")
    assert "no header names" in await send_file(shop, "faq.csv", FAQ)
    await send_file(shop, "orders.csv", ORDERS)
    await shop.restart()
    assert "imported: 1" in await admin.tap("Import")
    assert "no answered questions" in await send_file(shop, "orders.csv", ORDERS)
    assert "Answers in this file: 1." in await send_file(shop, "../../Our FAQ.CSV", FAQ)
    await admin.tap("Add to the FAQ")
    assert (shop.home / "agents/faq/Our-FAQ.csv").read_text() == FAQ
    await admin.tap("Type a question")
    await admin.say("Is wrapping free?")
    await admin.say("Always.")
    assert len(labels(admin)) == MAX_BUTTONS
    await admin.tap("Save")
    summary = await admin.tap("Done")
    assert "https://t.me/bench_bot" in summary and "I have no" not in summary
    assert written(shop) == {
        "name": 'Casa "Lino"',
        "country": "IT",
        "time_zone": "Europe/Rome",
        "tiers": [{"days": 7, "percent": 100}],
        "return_postage": "shop",
        "return_address": "Via Roma 1\n10100 Torino",
        "hours": "Mon–Fri 09:00–17:00",
    }
    assert 'Casa "Lino"\nHello!' in await shop.other.say("/start")
    assert "To the EU." in await shop.other.say("Do you ship abroad?")
    assert "Always." in await shop.other.say("Is wrapping free?")
    assert "Step 1" not in await shop.second_admin.say("/start")


async def test_every_step_can_be_skipped_and_the_end_says_what_is_missing(new_shop):
    admin = new_shop.admin
    heard = await admin.say("/start")
    while "Step 8" not in heard:
        assert len(labels(admin)) <= MAX_BUTTONS
        heard = await admin.tap(next(x for x in labels(admin) if x in ("Skip", "Keep it")))
    assert all(f"/setup {step}" in heard for step in ("country", "address", "orders", "faq"))
    assert not (new_shop.home / "policy.toml").exists()
    assert "How can I help" in await admin.say("/start")
    assert "Only an admin" in await new_shop.user.say("/setup")


async def test_setup_shows_present_values_and_keeps_the_rest_of_the_file(bench):
    shop = await open_shop(bench, OWN)
    admin = shop.admin
    assert "up to day 10: 100%" in await admin.say("/setup returns")
    await admin.say("14 days 100%, 30 days 50%")
    await admin.tap("Skip")
    assert "Now: Via Vecchia 1" in await admin.say("/setup indirizzo")
    await admin.tap("Remove it")
    await admin.say("/setup")
    assert "60 characters" in await admin.say("x" * 61)
    assert "Shall I save" in await admin.say("which name?")
    assert "Nothing has changed" in await admin.say("no")
    await admin.say("Lino")
    assert "so far are saved" in await admin.tap("Finish later")
    assert "Now: Lino" in await admin.say("/setup")
    assert "Step 2" in await admin.say("Skip")
    assert "so far are saved" in await admin.say("stop")
    text = (shop.home / "policy.toml").read_text()
    assert text.startswith("# Agreed with Marta\ntransit_days = 4  # the islands are slow\n")
    assert "# until March" in text and "up_to = 5.50" in text and "days = 14, percent" in text
    tiers = [{"days": 14, "percent": 100}, {"days": 30, "percent": 50}]
    changed = {"name": "Lino", "return_address": "", "tiers": tiers}
    assert written(shop) == tomllib.loads(OWN) | changed


async def test_a_broken_policy_file_is_named_and_left_alone(bench):
    shop = await open_shop(bench, 'hours = "Mon-Fry 9-5"')
    assert "hours: I don’t understand «fry»" in await shop.admin.say("/setup")
    assert written(shop) == {"hours": "Mon-Fry 9-5"}


async def test_a_country_with_several_zones_has_its_clock_checked(new_shop):
    admin = new_shop.admin
    await admin.say("/setup country")
    await admin.say("the USA")
    await admin.say("/setup hours")
    assert "at your shop now?" in await admin.say("Mon-Fri 9-5")
    await admin.tap("No")
    assert "Time zone: Los Angeles" in await admin.say("Seattle")
    assert policy_file.load(new_shop.home).time_zone.key == "America/Los_Angeles"


@pytest.mark.parametrize(
    ("typed", "tiers"),
    [
        ("30", [(30, 100)]),
        ("30 days, full refund.", [(30, 100)]),
        ("2 Wochen", [(14, 100)]),
        ("entro 14gg 100%, poi 50% fino a 30 giorni", [(14, 100), (30, 50)]),
        ("14 days, then 60 days 25 percent", [(14, 100), (60, 25)]),
        ("0", []),
        *((x, [(30, 100)]) for x in ("one month", "a month", "un mese", "innerhalb eines Monats")),
        *((x, [(30, 100)]) for x in ("un mes", "un mois", "um mês")),
        ("two weeks 100%, 2 months 50%", [(14, 100), (60, 50)]),
        *((x, None) for x in ("some months", "half a month", "1.5 weeks 50%")),
        *((x, None) for x in ("14 or 30", "14-30 50%", "30 150%", "50%", "1.5 weeks")),
        ("14 days 50%, 30 days 100%", None),
    ],
)
def test_return_rules_are_read_or_refused(typed, tiers):
    if tiers is None:
        with pytest.raises(Refused):
            read_tiers(typed)
    else:
        assert [(x["days"], x["percent"]) for x in read_tiers(typed)] == tiers


async def test_a_test_order_shows_each_card_stores_nothing_and_goes_away(new_shop):
    shop, admin = new_shop, new_shop.admin
    automatic = 'country = "DE"\nwait_for_goods = false\n[automatic]\nup_to = 99\ncurrency = "EUR"'
    (shop.home / "policy.toml").write_text(automatic)
    await admin.say("/setup test")
    assert "TEST-101" in await admin.tap("Try it")
    assert "€80.00" in await admin.say("/refund TEST-101")
    shown = await admin.tap("Request refund")
    assert "stored nothing" in shown and "refund of €80.00 for order TEST-101" in shown
    await admin.say("The teapot in order TEST-101 arrived broken")
    for _ in range(5):
        if "stored nothing" not in admin.messages[-1].text:
            await admin.tap(labels(admin)[0])
    assert "stored nothing" in admin.messages[-1].text and "Teapot" in admin.messages[-1].text
    assert "Which email" in await shop.user.say("/refund TEST-101")
    await shop.pass_time(minutes=61)
    assert shop.second_admin.messages == []
    for table in Refund, Case, Approval, Order, CustomerEmail:
        assert await shop.rows(table) == []
