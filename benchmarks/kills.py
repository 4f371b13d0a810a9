"""Kill -9 a busy bot at random, and count what was lost or done twice.

    python -m benchmarks.kills --kills 200 --seed 1

Customers chat, ask for refunds and order parcels, while an admin decides. The bot is a real
process on a real database. Telegram and the model are the tests' loopback servers.
"""

import argparse
import asyncio
import json
import random
import re
import tempfile
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count
from math import inf
from pathlib import Path

from tests.support.bot_api import BotApi
from tests.support.openai_server import OpenAIServer, Reply
from tests.support.process import EMAIL, Sportello

CUSTOMERS = 12
ASKS_TO_REPEAT = "To try again, tap"
FIRST_TASK = 100_000
TASK_NUMBER = re.compile(r"\b1\d{5}\b")
"""Every task has its own number, and every message about it holds that number."""


class Users:
    def __init__(self, api: BotApi, rng: random.Random) -> None:
        self.api, self.rng = api, rng
        self.admin = api.user(1, "Admin")
        self.customers = [api.user(100 + n, "Customer") for n in range(CUSTOMERS)]
        self.numbers = map(str, count(FIRST_TASK))
        self.decisions: dict[str, str] = {}
        self.cards, self.last_act = {}, {}
        self.closing = False

    async def play_customer(self, customer) -> None:
        """Do tasks, each to its end. A lost message leaves the customer waiting for ever."""

        async def wait_for(pattern, button=None):
            return await customer.expect(pattern, button=button, seconds=inf)

        def act(*arguments):
            self.last_act[customer.id] = partial(*arguments)
            self.last_act[customer.id]()

        while not self.closing:
            await asyncio.sleep(self.rng.uniform(0, 2))
            number = next(self.numbers)
            kind = self.rng.choice(["chat"] * 5 + ["refund", "ship", "keyed"])
            if kind == "chat":
                customer.say(f"Question {number}")
                await wait_for(f"Answer {number}")
                continue
            act(customer.say, f"/{kind} {number}")
            if kind == "refund":
                await wait_for(f"email.*{number}")
                customer.say(EMAIL)
                act(customer.tap, await wait_for(number, "Request refund"), "Request refund")
            card = await self.admin.expect(number, button="Approve", seconds=inf)
            self.cards[number] = card
            self.decisions[number] = self.rng.choice(["Approve"] * 3 + ["Reject"])
            self.admin.tap(card, self.decisions[number])
            await wait_for(f"(?i)(?=.*{number})(?=.*(approved|rejected))")

    async def retry_what_is_set_aside(self) -> None:
        """Two kills during a plugin's work look like that plugin's crashes, so the bot asks."""
        while True:
            alert = await self.admin.expect("set it aside", button="Try again", seconds=inf)
            self.admin.tap(alert, "Try again")

    def repeat_if_asked(self) -> None:
        """Repeat each tap or command of which the bot has said that it was set aside."""
        for customer in self.customers:
            if customer.texts and ASKS_TO_REPEAT in customer.texts[-1]:
                self.last_act[customer.id]()
        if any(ASKS_TO_REPEAT in text for text in self.admin.texts):
            for number, card in self.cards.items():
                if any("Approve" in label for label in card.buttons):
                    self.admin.tap(card, self.decisions[number])

    def answer(self, request: dict) -> Reply:
        """The model: it takes a moment, so that kills fall in the middle of replies too."""
        written = asyncio.Event()
        asyncio.get_running_loop().call_later(self.rng.uniform(0, 0.5), written.set)
        number = TASK_NUMBER.search(request["messages"][-1]["content"])
        return Reply(f"Answer {number[0]}" if number else "Noted.", hold=written)


async def kill_at_random(bot: Sportello, rng: random.Random) -> None:
    """Kill the bot after a random number of replies or, one time in ten, while it starts."""
    if rng.random() < 0.1:
        await bot.launch()
        await asyncio.sleep(rng.uniform(0, 3))
    else:
        await bot.start()
        enough = len(bot.api.called("sendMessage")) + rng.randrange(12)
        await bot.api.until(lambda: len(bot.api.called("sendMessage")) >= enough)
        await asyncio.sleep(rng.uniform(0, 0.3))
    await bot.kill()


async def count_faults(bot: Sportello, users: Users, waiting: int) -> dict[str, int]:
    decided = bot.sql(
        "SELECT payload, verdict, state FROM approvals JOIN steps ON steps.id = approvals.step_id "
        "WHERE expires_at IS NOT NULL"  # Requests, not the admins' own tasks.
    )
    stored = {TASK_NUMBER.search(choice)[0]: (verdict, state) for choice, verdict, state in decided}
    verdicts = {"Approve": "approved", "Reject": "rejected"}
    refunds = [order for order, _, status in await bot.refunds() if status == "approved"]
    keyed = bot.sql("SELECT input_text FROM runs WHERE workflow = 'keyed'")
    # The carrier behind /keyed acts once for each key, and the one behind /ship at every call.
    parcels = [parcel for parcel, _ in bot.effects if (parcel,) not in keyed]
    parcels += [parcel for parcel, _ in set(bot.effects) if (parcel,) in keyed]
    effects = Counter(refunds + parcels)
    approved = {number for number, label in users.decisions.items() if label == "Approve"}
    unknown = {number for number, (_, state) in stored.items() if state == "unknown"}
    alerts = " ".join(text for text in users.admin.texts if "Please check" in text)
    sends = [call.params for call in bot.api.called("sendMessage") if call.result]
    copies = Counter((p["chat_id"], p["text"]) for p in sends if TASK_NUMBER.search(p["text"]))
    return {
        "messages and taps": bot.api.next_update_id - BotApi().next_update_id,
        "replies and cards": len(copies),
        "decisions": len(users.decisions),
        "effects": len(effects),
        "lost messages": waiting,
        "repeated replies and cards": copies.total() - len(copies),
        "lost decisions": sum(
            stored[number][0] != verdicts[label] for number, label in users.decisions.items()
        ),
        "doubled effects": effects.total() - len(effects),
        "unapproved effects": len(effects.keys() - approved),
        "missing effects": len(approved - effects.keys() - {n for n in unknown if n in alerts}),
        "effects shown as unknown": len(unknown),
        "set aside": len({p["text"] for p in sends if p["text"].startswith("⚠️ I crashed")}),
        "tracebacks": bot.log.count("Traceback"),
    }


async def measure(home: Path, kills: int, seed: int) -> dict[str, int]:
    rng = random.Random(seed)
    async with BotApi() as api, OpenAIServer() as model:
        users = Users(api, rng)
        model.default = users.answer
        bot = Sportello(home, api, admins=users.admin.id, access="open", model=model.url)
        await bot.import_orders(*range(FIRST_TASK, FIRST_TASK + 50 * kills + 100))
        customers = [
            asyncio.create_task(users.play_customer(customer)) for customer in users.customers
        ]
        retries = asyncio.create_task(users.retry_what_is_set_aside())
        try:
            for _ in range(kills):
                await kill_at_random(bot, rng)
            users.closing = True
            await bot.start()
            await asyncio.wait(customers, timeout=30)
            users.repeat_if_asked()
            done, waiting = await asyncio.wait(customers, timeout=180)
            await asyncio.gather(*done)
            with suppress(AssertionError):
                await bot.quiet()
            return {"kills": kills, **await count_faults(bot, users, len(waiting))}
        finally:
            retries.cancel()
            await bot.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts = asyncio.run(measure(Path(folder) / "home", options.kills, options.seed))
    print(json.dumps(counts, indent=2))


if __name__ == "__main__":
    main()
