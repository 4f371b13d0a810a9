"""How long a refund's card takes to reach the admin while other customers write to a person.

    python -m benchmarks.card_delay [--customers 6]

The whole bot runs against the loopback Bot API, which applies Telegram's flood limits. Each
customer is in a hand-off, and sends an album of four photos and then six short messages.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path
from time import monotonic

from bot.shop.orders.samples import EMAIL
from tests.support.bench import BotHarness
from tests.support.bot_api import BotApi
from tests.support.bot_api_chats import User
from tests.support.on_telegram import on_telegram
from tests.support.shop import open_shop

PHOTOS, LINES, TYPING_SECONDS = 4, 6, 0.5


async def chatter(customer: User) -> None:
    for _ in range(PHOTOS):
        customer.upload("photo", b"\x89PNG", media_group_id=str(customer.id))
    for line in range(LINES):
        await asyncio.sleep(TYPING_SECONDS)
        customer.say(f"Line {line}")


async def measure(api: BotApi, admin: User, count: int) -> None:
    buyer = api.user(10, "Buyer")
    buyer.say(f"/refund 1002 {EMAIL}")
    quote = await buyer.expect(button="Request refund")
    customers = [api.user(100 + number) for number in range(count)]
    for customer in customers:
        customer.say("/human")
        await admin.expect("would like to talk")
    await asyncio.gather(*map(chatter, customers))
    tapped = monotonic()
    buyer.tap(quote, "Request refund")
    await admin.expect(button="Approve")
    print(f"The card came {monotonic() - tapped:.1f} s after the customer's tap.")
    await api.until(lambda: "".join(admin.texts).count(f"Line {LINES - 1}") == count)
    messages = sum("«Line" in text for text in admin.texts)
    print(f"The customers' {count * LINES} lines came in {messages} messages.")


async def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with BotApi(flood_control=True) as api:
            admin = api.user(1, "Admin")
            bench = await open_shop(BotHarness(Path(folder) / "home"), admins=[admin.id])
            try:
                async with on_telegram(bench, api):
                    await measure(api, admin, count)
            finally:
                await bench.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=6)
    asyncio.run(main(parser.parse_args().customers))
