"""How soon /pending and its buttons are answered while many items wait.

    python -m benchmarks.inbox [--items 1000] [--only-tasks]

Five customers each leave one kind of item, and their rows are copied until there are enough.
`sportello run` is then a real process, and Telegram is the tests' loopback server. A time runs from
the update's arrival there to the answer's.
"""

import argparse
import asyncio
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

from sqlalchemy import select

from bot.runtime import approvals
from bot.store import people
from bot.store.tables import Handoff, Run
from tests.support.bench import ADMIN, BotHarness
from tests.support.bot_api import BotApi
from tests.support.openai_server import OpenAIServer
from tests.support.process import Sportello
from tests.support.shop import open_shop
from tests.support.waiting_customers import Customers

ROUNDS = 5
PAUSE_SECONDS = 2
"""An admin reads between taps. Without a pause, Telegram's limit for one chat would be measured."""


def copy_of(row, **changes):
    values = {x.key: getattr(row, x.key) for x in row.__table__.columns if x.key != "id"}
    return type(row)(**values | changes)


async def fill(home: Path, items: int, only_tasks: bool) -> None:
    """Leave equal numbers of tasks, returns, questions, urgent requests and hand-offs."""
    bench = await open_shop(BotHarness(home), admins=[ADMIN])
    customers, accounts = Customers(bench), count(1000)
    await customers.returning()
    await bench.admin.tap("Approve")
    if not only_tasks:
        for customer in customers.returning, customers.asking, customers.cancelling:
            await customer()
        await customers.chatting("Do you deliver to Malta?")
    async with bench.db.write() as tx:
        requests, chats = await approvals.pending(tx), list(await tx.scalars(select(Handoff)))
        for _ in range(items // (len(requests) + len(chats)) - 1):
            for chat in chats:
                person = await people.find_person(tx, "telegram", str(next(accounts)))
                tx.add(copy_of(chat, person_id=person.id))
            for each in requests:
                run = copy_of(await tx.get_one(Run, each.step.run_id))
                run.chat = await people.private_chat(tx, each.person)
                tx.add(run)
                await tx.flush()
                tx.add(step := copy_of(each.step, run_id=run.id))
                await tx.flush()
                tx.add(copy_of(each, step_id=step.id))
    await bench.stop()


async def measure(home: Path, items: int, only_tasks: bool) -> None:
    await fill(home, items, only_tasks)
    async with BotApi() as api, OpenAIServer() as model:
        bot = Sportello(home, api, model=model.url, access="open", admins=ADMIN)
        admin, times = api.user(ADMIN), {}

        async def timed(name, act, button):
            """Wait until the newest message has this button, whether it was sent or edited."""
            await asyncio.sleep(PAUSE_SECONDS)
            began, calls = time.monotonic(), len(api.calls)
            act()
            await api.until(lambda: has_written(calls) and shows(button))
            times.setdefault(name, []).append(time.monotonic() - began)

        def has_written(since):
            return any(call.params.get("reply_markup") for call in api.calls[since:])

        def shows(button):
            return any(button in message.buttons for message in admin.messages[-1:])

        def tap(label):
            return lambda: admin.tap(admin.messages[-1], label)

        await bot.start()
        try:
            for _ in range(ROUNDS):
                await timed("/pending", lambda: admin.say("/pending"), "Refresh")
                await timed("Open a card", tap("1"), "Next ›")
                await timed("Back to the list", tap("‹ Inbox"), "Refresh")
        finally:
            await bot.terminate()
    print(admin.messages[-1].text.partition("\n")[0])
    for name, seconds in times.items():
        print(f"{name}: median {median(seconds) * 1000:.0f} ms, most {max(seconds) * 1000:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--only-tasks", action="store_true", help="the slowest kind to list")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), options.items, options.only_tasks))
