"""Many chats at once on an instant model: losses, order, turns a second, and memory.

    python -m benchmarks.load --chats 1000 --turns 4 [--postgres]

The whole bot runs in this process, with a channel that has no flood limits. In each round every
chat sends two messages together, and the next round starts when all are answered. Each commit is
synced to disk. The model's context is small, so that long chats are pruned as they would be.
"""

import argparse
import asyncio
import gc
import json
import sys
import tempfile
import time
from collections import defaultdict, deque
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import psutil

from bot.chat import turns
from bot.chat.events import MessageReceived
from bot.clock import now
from tests.support.bench import BotHarness
from tests.support.postgres import PostgresServer

AT_ONCE = 2


def echo(request, _listen) -> str:
    last = request.messages[-1].content
    return last.replace("Question", "Answer") if last.startswith("Question") else "Notes."


async def measure(home: Path, url: str | None, chats: int, turns: int) -> dict[str, object]:
    bench = BotHarness(home, url)
    model = bench.model
    model.default, model.context = echo, 512
    model.requests, model.warmed, model.forgotten = (deque(maxlen=1) for _ in range(3))
    await bench.start(queue_limit=chats * AT_ONCE)
    actors = [bench.channel.actor(1000 + n) for n in range(chats)]
    expected: dict[str, int] = defaultdict(int)
    disordered, megabytes, began, sent_at = 0, {}, time.perf_counter(), now()
    for first in range(0, turns, AT_ONCE):
        for n in range(first, min(turns, first + AT_ONCE)):
            at = sent_at + timedelta(seconds=5 * n)  # Far enough apart to be two turns.
            await bench.app.mailbox.accept(
                [
                    MessageReceived(
                        key=f"{a.author.id}:{n}",
                        chat_key=a.chat_key,
                        author=a.author,
                        at=at,
                        text=text,
                    )
                    for a in actors
                    for text in [f"Question {n}"]
                ]
            )
        messages = []
        # `InMemoryChannel.settle` would read at every commit, which is not the bot's work.
        while True:
            busy = await bench.app.mailbox.busy()
            messages += await bench.channel.deliver()
            if not busy:
                break
            await asyncio.sleep(0.2)
        for message in messages:
            if message.text.startswith("Answer"):
                disordered += message.text != f"Answer {expected[message.chat_key.external_id]}"
                expected[message.chat_key.external_id] += 1
        bench.channel.screen.clear()
        if (first + AT_ONCE) % max(AT_ONCE, turns // 25) == 0:
            megabytes[sum(expected.values())] = round(psutil.Process().memory_info().rss / 1e6)
            print(megabytes, file=sys.stderr)
    seconds, answered = time.perf_counter() - began, sum(expected.values())
    await bench.stop()
    return {
        "turns": chats * turns,
        "lost": chats * turns - answered,
        "out of order": disordered,
        "turns a second": round(answered / seconds, 1),
        "megabytes, by turns done": megabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--chats", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=4, help="of each chat")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    turns.DEBOUNCE = timedelta(0)  # A wait, not work.
    gc.set_threshold(50_000)  # As the `sportello` command does.
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(PostgresServer(durable=True)) if options.postgres else None
        url = server and server.database()
        print(json.dumps(asyncio.run(measure(home, url, options.chats, options.turns)), indent=2))


if __name__ == "__main__":
    main()
