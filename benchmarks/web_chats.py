"""Many website chats that are open at once: losses, repeats and memory, through a kill.

    python -m benchmarks.web_chats --chats 1000

`sportello run` is a real process, with Telegram and the model on loopback and no sentence encoder.
Each visitor has an address, an order and an open WebSocket. All of them write at once, three times:
the greeting, `/refund` with a sentence, and their email. The bot is killed halfway through the
second round.
"""

import argparse
import asyncio
import json
import socket
import sys
import tempfile
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import aiohttp
import psutil

from bot.channels.web.limits import raise_file_limit
from bot.cli.home import choose_agents
from tests.support import web_customer
from tests.support.bot_api import BotApi
from tests.support.openai_server import OpenAIServer
from tests.support.process import EMAIL, Sportello
from tests.support.web_customer import WebCustomer

ROUNDS = (
    ("/start", "How can I help"),
    ("/refund {order} I would like to send this back, please", "for order {order}?"),
    (EMAIL, "Order {order}: you can get"),
)
"""Each round has what a visitor writes, and words of the reply that only they should get."""
ROUND_SECONDS = 1200


class Visitor:
    def __init__(self, customer: WebCustomer, order: str) -> None:
        self.customer, self.order = customer, order
        self.screen: dict[int, dict] = {}
        self.is_open = False

    async def listen(self) -> None:
        """Keep the screen as a browser does, and reconnect whenever the socket closes."""
        while True:
            with suppress(aiohttp.ClientError, ConnectionError):
                async with self.customer.socket() as frames:
                    async for frame in frames:
                        self.is_open = True
                        if messages := frame.json().get("messages"):
                            self.screen |= {each["id"]: each for each in messages}
                            await frames.send_json({"read": max(self.screen)})
            self.is_open = False
            await asyncio.sleep(2)

    def count(self, words: str) -> int:
        wanted = words.format(order=self.order)
        return sum(wanted in x.get("text", "") for x in self.screen.values() if not x.get("mine"))


async def measure(bot: Sportello, url: str, session: aiohttp.ClientSession, chats: int) -> dict:
    peak = 0

    def megabytes() -> int:
        process = psutil.Process(bot.process.pid)
        family = [process, *process.children(recursive=True)]
        return round(sum(each.memory_info().rss for each in family) / 1e6)

    async def until(enough: int, has) -> None:
        nonlocal peak
        deadline = time.monotonic() + ROUND_SECONDS
        while sum(map(bool, map(has, visitors))) < enough and time.monotonic() < deadline:
            peak = max(peak, megabytes())
            await asyncio.sleep(0.5)

    visitors = [
        Visitor(WebCustomer(url, session, str(ip_address("10.0.0.0") + n)), str(10_000 + n))
        for n in range(chats)
    ]
    choose_agents(bot.home, shop=True)
    await bot.import_orders(*(each.order for each in visitors))
    await bot.start()
    idle, seconds = megabytes(), []
    await asyncio.gather(*(each.customer.register() for each in visitors))
    listening = [asyncio.create_task(each.listen()) for each in visitors]
    await until(chats, lambda each: each.is_open)
    for number, (text, words) in enumerate(ROUNDS):
        began = time.perf_counter()
        sent = asyncio.gather(*(x.customer.say(text.format(order=x.order)) for x in visitors))
        if number == 1:
            await until(chats // 2, lambda each, words=words: each.count(words))
            await bot.restart()
        await until(chats, lambda each, words=words: each.count(words))
        await sent
        await until(chats, lambda each: each.is_open)
        seconds.append(round(time.perf_counter() - began, 1))
        cpu = sum(psutil.Process(bot.process.pid).cpu_times()[:2])
        progress = f"{seconds[-1]} s, {megabytes()} MB, {cpu:.0f} s of CPU since the bot started"
        print(f"Round {number + 1}: {progress}", file=sys.stderr)
    await asyncio.sleep(5)  # A repeated reply would have arrived by now.
    counts = [each.count(words) for each in visitors for _, words in ROUNDS]
    result = {
        "open chats": sum(each.is_open for each in visitors),
        "replies": len(counts),
        "lost": counts.count(0),
        "repeated": sum(count > 1 for count in counts),
        "errors in the log": bot.log.count("Traceback"),
        "seconds, by round": seconds,
        "megabytes": {"idle": idle, "peak": max(peak, megabytes()), "at the end": megabytes()},
    }
    for task in listening:
        task.cancel()
    return result


async def run(home: Path, chats: int) -> dict:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {"web_chat": "on", "web_proxies": "127.0.0.1", "webhook_listen": address}
    async with (
        BotApi() as api,
        OpenAIServer() as model,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        bot = Sportello(home, api, admins=api.user(1, "Olga").id, model=model.url, **settings)
        try:
            return await measure(bot, f"http://{address}", session, chats)
        finally:
            await bot.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--chats", type=int, default=1000)
    chats = parser.parse_args().chats
    raise_file_limit()
    web_customer.PATIENCE, web_customer.RETRY_SECONDS = ROUND_SECONDS, 2
    with tempfile.TemporaryDirectory() as home:
        print(json.dumps(asyncio.run(run(Path(home), chats)), indent=2))


if __name__ == "__main__":
    main()
