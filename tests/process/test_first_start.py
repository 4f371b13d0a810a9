"""A first start without a terminal: who becomes the admin, and which agents customers meet."""

import json
import re

import pytest

from bot.cli import home
from tests.support.process import EMAIL

LINK = r"https://t\.me/desk_bot\?start=(\w+)"


def offered(bot):
    index = json.loads((bot.home / "agents/agents.json").read_text())
    return [agent["id"] for agent in index["agents"] if not agent.get("admins_only")]


async def import_an_order(bot):
    file = bot.home / "orders.csv"
    file.write_text(f"id,email,total,currency,delivered_on\n1002,{EMAIL},120.00,EUR,\n")
    await bot.command("orders", "import", file)


async def test_the_first_admins_link_comes_from_a_command_and_is_never_logged(bot, ann, admin):
    bot.settings |= {"admins": "", "access": "invite"}
    await bot.start()
    old, code = [re.search(LINK, await bot.command("admin-link"))[1] for _ in range(2)]
    await bot.restart()
    ann.say(f"/start {old}")
    await bot.quiet()
    admin.say(f"/start {code}")
    await admin.expect("You're an admin")
    ann.say(f"/start {code}")
    await admin.expect("Ann", button="Allow")
    assert "an admin already" in await bot.command("admin-link", status=1)
    assert "sportello admin-link" in bot.log and "start=" not in bot.log


@pytest.mark.sqlite
async def test_a_link_that_the_first_release_logged_is_revoked(bot):
    bot.settings["admins"] = ""
    await bot.command("admin-link")
    bot.sql("UPDATE invitations SET expires_at = datetime('now', '+6 days')")
    await bot.start()
    assert bot.sql("SELECT code FROM invitations") == []


@pytest.mark.parametrize("evidence", ["orders", "policy.toml", "payment service"])
async def test_a_shop_shows_customers_only_the_desk(bot, ann, evidence):
    if evidence == "orders":
        await import_an_order(bot)
    elif evidence == "policy.toml":
        (bot.home / "policy.toml").write_text("transit_days = 4\n")
    else:
        bot.settings |= {"stripe_key": "sk_test_1", "stripe_url": "http://127.0.0.1:1"}
    await bot.start()
    ann.say("/agent red-team")
    await ann.expect("Only an admin")
    assert offered(bot) == ["shop"] and f"{evidence}, so it is now set up as a shop" in bot.log


async def test_the_first_orders_make_a_running_bot_a_shop(bot, api, ann):
    await bot.start()
    ann.say("Hi")
    await ann.expect("The answer")
    await import_an_order(bot)
    await api.until(lambda: "set up as a shop" in bot.log)
    ann.say("/start")
    await ann.expect("about an order")
    assert offered(bot) == ["shop"]


@pytest.mark.parametrize("why", ["personal", "invite"])
async def test_a_personal_or_closed_bot_keeps_its_personas(bot, why):
    if why == "personal":
        home.choose_agents(bot.home, shop=False)
    else:
        bot.settings["access"] = "invite"
    await import_an_order(bot)
    await bot.start()
    assert "red-team" in offered(bot)
    default = json.loads((bot.home / "agents/agents.json").read_text())["default"]
    assert default == ("assistant" if why == "personal" else "no-system-prompt")
