"""A webhook, and several processes on one PostgreSQL database."""

import asyncio
import signal
from contextlib import asynccontextmanager, closing

import pytest

from bot.cli.home import choose_agents
from bot.store.chat_key import ChatKey
from bot.store.shards import shard_of
from tests.support.bot_api import TOKEN, BotApi
from tests.support.fleet import Fleet
from tests.support.openai_server import Reply
from tests.support.process import EMAIL, Sportello
from tests.support.stripe_server import StripeServer
from tests.support.tcp_proxy import TcpProxy


@pytest.fixture
async def api():
    async with BotApi() as api:
        yield api


@pytest.fixture
def fleet_of(tmp_path, api, model, admin):
    @asynccontextmanager
    async def fleet_of(size, **settings):
        usual = {"admins": admin.id, "access": "open", "model": model.url}
        async with Fleet(tmp_path / "home", api, size, **usual | settings) as fleet:
            try:
                await fleet.start()
                yield fleet
            finally:
                print(fleet.log)
        assert "Traceback" not in fleet.log and TOKEN.partition(":")[2] not in fleet.log

    return fleet_of


def owner_of(fleet, chat):
    alive = [bot for bot in fleet.bots if bot.process.returncode is None]
    seat = f"{shard_of(ChatKey('telegram', str(chat.id))) % len(alive) + 1} of"
    return next(b for b in alive if b.log.rpartition("This is process ")[2].startswith(seat))


async def test_a_webhook_checks_its_secret_and_commits_before_it_says_200(
    tmp_path, api, model, ann
):
    async with Fleet(tmp_path / "home", api, 1, access="open", model=model.url) as fleet:
        [bot] = fleet.bots
        await bot.launch()
        secret = await api.until(lambda: api.webhook)
        update = ann.say("hello")
        api.updates.clear()
        assert await fleet.post(bot, "wrong", json=update) == 403
        assert await fleet.post(bot, secret, data=b"{") == 400
        assert await fleet.post(bot, secret, json=[]) == 200
        assert bot.sql("SELECT * FROM inbox") == []
        with closing(bot.connect()) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(TimeoutError):
                await fleet.post(bot, secret, seconds=5, json=update)
        for _ in range(2):
            assert await fleet.post(bot, secret, json=update) == 200
        await bot.quiet()
        assert ann.texts == ["The answer."] and not api.called("getUpdates")
        assert await bot.terminate() == 0


async def test_three_share_the_load_and_one_is_killed_while_it_pays(
    tmp_path, fleet_of, postgres, api, model, admin, ann
):
    model.default = lambda request: Reply(request["messages"][-1]["content"].replace("Q", "A"))
    crowd = [api.user(100 + n) for n in range(9)]

    async def chatter():
        while not over.is_set():
            for user in crowd:
                user.say(f"Q{len(asked)}")
            asked.append(f"A{len(asked)}")
            await asyncio.sleep(2)

    over, asked = asyncio.Event(), []
    choose_agents(tmp_path / "home", shop=False)  # Stripe's key would make it a shop.
    async with StripeServer() as stripe:
        stripe.add_payment("pi_7", 12000)
        settings = {name.removeprefix("SPORTELLO_"): value for name, value in stripe.env.items()}
        async with fleet_of(3, database_url=postgres.database(), **settings) as fleet:
            await fleet.bots[0].import_orders(7)
            (fleet.bots[0].home / "policy.toml").write_text("wait_for_goods = false")
            fleet.bots[0].sql("UPDATE orders SET payment_id = 'pi_7'")
            ann.say(f"/refund 7 {EMAIL}")
            ann.tap(await ann.expect(button="Request refund"), "Request refund")
            card = await admin.expect(button="Approve")
            load = asyncio.create_task(chatter())
            stripe.faults.append("hold")
            admin.tap(card, "Approve")
            await stripe.held.wait()
            await owner_of(fleet, ann).kill()
            await ann.expect("60.00")
            await fleet.balanced()
            over.set()
            await load
            await fleet.bots[0].quiet(120)
            assert await fleet.bots[0].refunds() == [("7", "60.00", "paid")]
    assert (stripe.posts, stripe.refunded("pi_7")) == (1, 6000)
    for user in crowd:  # A reply may come twice, but none is lost or out of order.
        answers = " ".join(text for text in user.texts if text.startswith("A")).split()
        assert list(dict.fromkeys(answers)) == asked


async def test_a_frozen_process_is_replaced_and_does_no_harm_when_it_wakes(
    fleet_of, postgres, api, admin, ann
):
    async with fleet_of(2, database_url=postgres.database()) as fleet:
        frozen = owner_of(fleet, ann)
        ann.say("/ship A1")
        card = await admin.expect(button="Approve")
        await frozen.quiet()
        frozen.process.send_signal(signal.SIGSTOP)
        admin.tap(card, "Approve")
        await ann.expect("Approved and done", seconds=120)
        frozen.process.send_signal(signal.SIGCONT)
        await api.until(lambda: "Trying again" in frozen.log)
        await fleet.balanced()
        ann.say("hello")
        await ann.expect("The answer")
        assert len(frozen.effects) == 1


async def test_a_process_that_cannot_reach_telegram_holds_no_chats(
    tmp_path, postgres, api, model, admin
):
    async def everyone_is_answered():
        for user in crowd:
            user.say("/help")
        for user in crowd:
            await user.expect("/agent")

    crowd = [api.user(100 + n) for n in range(6)]
    assert len({shard_of(ChatKey("telegram", str(user.id))) % 2 for user in crowd}) == 2
    settings = {"admins": admin.id, "access": "open", "model": model.url}
    fleet = Fleet(tmp_path / "home", api, 2, database_url=postgres.database(), **settings)
    async with TcpProxy(api.port) as proxy, fleet:
        good, bad = fleet.bots
        bad.settings["api_url"] = f"http://127.0.0.1:{proxy.port}"
        proxy.cut()
        await good.launch()
        await fleet.balanced(bad)
        await bad.launch()
        await api.until(lambda: "cannot be reached" in bad.log)
        await everyone_is_answered()
        proxy.refuses = False
        await fleet.balanced()
        proxy.cut()
        await everyone_is_answered()
        await admin.expect("The connection to Telegram is not working")
        proxy.refuses = False
        await admin.expect("The connection to Telegram works again")
        await fleet.balanced()
        await everyone_is_answered()
    assert len(admin.texts) == 2 and "Traceback" not in fleet.log


async def test_the_database_server_restarts_and_a_poller_is_refused(fleet_of, postgres, api, ann):
    url = postgres.database()
    async with fleet_of(1, database_url=url) as fleet:
        [bot] = fleet.bots
        poller = Sportello(bot.home, api, database_url=url, model=bot.settings["model"])
        assert "already running" in await poller.command("run", status=1)
        postgres.stop()
        try:
            ann.say("hello")
            await api.until(lambda: "cannot be used" in bot.log)
        finally:
            postgres.start()
        await ann.expect("The answer")
        assert await bot.terminate() == 0
