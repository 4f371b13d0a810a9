"""Several bot processes on one database, behind a proxy that Telegram posts its updates to."""

from tests.support.bot_api import PATIENCE
from tests.support.loopback import free_port
from tests.support.process import Sportello
from tests.support.telegram_proxy import TelegramProxy


class Fleet:
    def __init__(self, home, api, size, **settings):
        self.api = api
        self.bots = [
            Sportello(
                home,
                api,
                webhook_url="https://shop.example/telegram",
                webhook_listen=f"127.0.0.1:{free_port()}",
                backup_days="0",
                **settings,
            )
            for _ in range(size)
        ]
        self._proxy = TelegramProxy(api, [bot.settings["webhook_listen"] for bot in self.bots])

    async def __aenter__(self):
        await self._proxy.__aenter__()
        return self

    async def __aexit__(self, *_):
        await self._proxy.__aexit__()
        for bot in self.bots:
            await bot.kill()

    @property
    def log(self):
        return "".join(bot.log for bot in self.bots)

    async def start(self):
        for bot in self.bots:
            await bot.launch()
        await self.balanced()

    async def balanced(self, *without):
        """Wait until the living processes, except these, have divided the chats among them."""

        def settled():
            alive = [
                bot for bot in self.bots if bot not in without and bot.process.returncode is None
            ]
            notices = (bot.log.rpartition("This is process ")[2] for bot in alive)
            return all(f" of {len(alive)}." in each[:10] for each in notices)

        await self.api.until(lambda: self.api.webhook and settled(), 120)

    async def post(self, bot, secret, seconds=PATIENCE, **body) -> int:
        return await self._proxy.post(bot.settings["webhook_listen"], secret, seconds, **body)
