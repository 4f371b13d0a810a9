"""Kill -9 while customers write on the website and on WhatsApp."""

import asyncio

import pytest

from bot.cli.home import choose_agents
from tests.support import web_customer, whatsapp_customer
from tests.support.bot_api import PATIENCE
from tests.support.loopback import free_port
from tests.support.process import EMAIL


async def offered(customer, label):
    async with asyncio.timeout(PATIENCE):
        while not any(label in each for each in await customer.labels()):  # noqa: ASYNC110
            await asyncio.sleep(0.1)


@pytest.mark.sqlite
async def test_a_confirmed_message_survives_a_kill(bot, admin):
    address = f"127.0.0.1:{free_port()}"
    async with (
        web_customer.customer(f"http://{address}") as on_web,
        whatsapp_customer.customer(f"http://{address}") as on_whatsapp,
    ):
        customers = {"7001": on_web, "7002": on_whatsapp}
        env = on_web.env | on_whatsapp.env | {"SPORTELLO_WEBHOOK_LISTEN": address}
        bot.settings |= {name.removeprefix("SPORTELLO_"): value for name, value in env.items()}
        choose_agents(bot.home, shop=True)
        await bot.import_orders(*customers)
        await bot.start()
        await asyncio.gather(*(x.say(f"/refund {order} {EMAIL}") for order, x in customers.items()))
        await bot.restart()

        for order, customer in customers.items():
            await customer.repeat()
            await offered(customer, "Request refund")
            await customer.tap("Request refund")
            await admin.expect(order, button="Approve")
        await bot.quiet()
    assert (
        bot.sql("SELECT count(*) FROM runs") == bot.sql("SELECT count(*) FROM approvals") == [(2,)]
    )
