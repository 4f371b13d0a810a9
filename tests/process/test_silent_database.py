"""The whole bot, behind a proxy to PostgreSQL that stops forwarding."""

from bot.cli.home import choose_agents
from tests.support.process import EMAIL, Sportello
from tests.support.stripe_server import StripeServer
from tests.support.tcp_proxy import TcpProxy


async def test_a_refund_is_paid_once_when_the_database_goes_silent_during_the_payment(
    tmp_path, postgres, api, model, admin, ann
):
    choose_agents(tmp_path / "home", shop=False)
    async with TcpProxy(postgres.port) as proxy, StripeServer() as stripe:
        stripe.add_payment("pi_7", 12000)
        url = postgres.database()
        settings = {name.removeprefix("SPORTELLO_"): value for name, value in stripe.env.items()}
        settings |= {"admins": admin.id, "access": "open", "model": model.url, "backup_days": "0"}
        direct = Sportello(tmp_path / "home", api, database_url=url, **settings)
        await direct.import_orders(7)
        direct.sql("UPDATE orders SET payment_id = 'pi_7'")
        (direct.home / "policy.toml").write_text("wait_for_goods = false")
        proxied = url.replace(f":{postgres.port}/", f":{proxy.port}/")
        bot = Sportello(direct.home, api, database_url=proxied, **settings)
        try:
            await bot.start()
            ann.say(f"/refund 7 {EMAIL}")
            ann.tap(await ann.expect(button="Request refund"), "Request refund")
            stripe.faults.append("hold")
            admin.tap(await admin.expect(button="Approve"), "Approve")
            await stripe.held.wait()
            proxy.silence()
            stripe.release.set()
            await ann.expect("paid", seconds=120)
            assert await bot.terminate() == 0
        finally:
            await bot.kill()
    assert (stripe.posts, stripe.refunded("pi_7")) == (1, 6000)
    assert "cannot be used" in bot.log and "Traceback" not in bot.log
