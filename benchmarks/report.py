"""Time a report on a month of many conversations: python -m benchmarks.report [CONVERSATIONS].

The bot plays six conversations with a scripted classifier. Their rows are then copied for other
customers, with times spread over last month, and with a different question in each.
"""

import asyncio
import json
import random
import sys
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from sqlalchemy import insert, select

from bot.cli import home
from bot.runtime.intents.classifier import Prediction
from bot.shop.orders.samples import EMAIL
from bot.shop.reports import periods
from bot.store.base import Base
from tests.support.bench import BotHarness
from tests.support.shop import PAY_AT_ONCE, open_shop

QUESTION = "Do you ship to Norway?"
SCRIPTS = [
    [("order_status", f"Where is order 1001? {EMAIL}"), ("other", "Thanks")],
    [("order_status", "Where is my parcel?")],
    [("policy", "Do you offer gift wrapping?"), ("policy", "What is your refund policy?")],
    [("policy", QUESTION), ("human", "I would like to talk to somebody")],
    [("product", QUESTION), ("product", "yes")],
    [("refund", f"I want to return order 1002, {EMAIL}"), ("refund", "yes")],
]
FIRST_CUSTOMER = 100
COPIED = (
    *("people", "chats", "conversations", "runs", "steps", "approvals", "handoff_waits"),
    *("cases", "refunds", "refund_entries"),
)
IDS = ("id", "person_id", "chat_id", "conversation_id", "run_id", "step_id", "refund_id")
STRIDE = 1000
"""Each copy's ids are this much higher than the previous copy's."""


async def play(bench):
    for number, script in enumerate(SCRIPTS):
        for intent, text in script:

            async def predict(*_, intent=intent):
                return Prediction([(intent, 1), ("other", 0)], confident=True)

            bench.app.selector.classifier.predict = predict
            await bench.channel.actor(FIRST_CUSTOMER + number).say(text)
    await bench.admin.tap("Approve")


async def multiply(bench, copies):
    month, chance = periods.parse("last month", None), random.Random(0)
    shifts = [chance.uniform(0.01, 0.99) * (month.end - month.start) for _ in range(copies)]
    words = ["".join(chance.choices("aeioubcdfglmnprst", k=7)) for _ in range(500)]

    def copied(name, value, copy):
        if value is None:
            return None
        if name in IDS or name == "parent_approval_id":
            return value + (copy + 1) * STRIDE
        if name in ("key", "external_id"):
            return f"{value}-{copy}"
        if isinstance(value, datetime):
            return month.start + shifts[copy]
        return f"Do you sell {' '.join(chance.sample(words, 3))}?" if value == QUESTION else value

    async with bench.db.write() as tx:
        for table in map(Base.metadata.tables.get, COPIED):
            rows = (await tx.execute(select(table))).mappings().all()
            for copy in range(copies if rows else 0):
                values = [{k: copied(k, v, copy) for k, v in row.items()} for row in rows]
                await tx.execute(insert(table), values)


async def measure(bench):
    process, pauses, memory = psutil.Process(), [], []

    async def watch():
        while True:
            started = time.perf_counter()
            await asyncio.sleep(0.01)
            pauses.append(time.perf_counter() - started - 0.01)
            memory.append(process.memory_info().rss)

    before, started = process.memory_info().rss, time.perf_counter()
    watching = asyncio.create_task(watch())
    print(await bench.admin.say("/report last month"))
    watching.cancel()
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "longest_pause_ms": round(max(pauses) * 1000),
        "added_megabytes": round((max(memory) - before) / 1e6),
        "matplotlib_in_bot": "matplotlib" in sys.modules,
    }


async def main(conversations):
    with TemporaryDirectory() as folder:
        bench = BotHarness(Path(folder))
        home.choose_agents(bench.home, shop=True)
        (bench.home / "agents/faq").mkdir(exist_ok=True)
        (bench.home / "agents/faq/shop.md").write_text("## Do you offer gift wrapping?\nYes.\n")
        await open_shop(bench, PAY_AT_ONCE)
        await play(bench)
        await multiply(bench, -(-conversations // len(SCRIPTS)))
        print(json.dumps(await measure(bench)))
        await bench.stop()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 10_000))
