import io

import aiohttp
import pytest
from PIL import Image

from bot.cli.home import choose_agents
from tests.support.shop import PAY_AT_ONCE, open_shop
from tests.support.web_chat import WebChat
from tests.support.web_customer import WebCustomer


@pytest.fixture
async def chat(bench):
    await open_shop(bench, f'name = "Lumen & <Co>"\n{PAY_AT_ONCE}')
    choose_agents(bench.home, shop=True)
    chat = await WebChat(bench).start()
    yield chat
    await chat.stop()


@pytest.fixture
async def visitor(chat):
    """`await visitor()` is a new visitor. `address` is what a proxy says of them."""
    async with aiohttp.ClientSession() as session:
        yield lambda address=None: WebCustomer(chat.url, session, address).register()


@pytest.fixture
def photo():
    Image.new("RGB", (320, 200), "peru").save(file := io.BytesIO(), "PNG")
    return file.getvalue()
