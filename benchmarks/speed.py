"""The engine beside create_chat_completion and llama-server. Run it on a quiet machine.

    python benchmarks/speed.py --server PATH/llama-server

Times are taken at the caller, with the model loaded. A repeated measure gives its median.
"""

import argparse
import asyncio
import functools
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import platformdirs
import psutil
from speed_peers import CONTEXT, RAM_BUDGET, Bare, binding, engine, server

from bot.llm.hardware import threads
from bot.llm.model import ToolSpec

REPEATS = 3
WRITTEN = 48
NAMES = ["Ada", "Bruno", "Carla", "Dario", "Elena", "Fabio"]
THINGS = ["mug", "lamp", "rug", "kettle", "clock", "vase", "stool"]
RULES = (f"Rule {n}: when asked about a {THINGS[n % 7]}, be kind and brief." for n in range(20))
PERSONA = {"role": "system", "content": "You serve in a shop. " + " ".join(RULES)}
"""About 330 tokens."""
PLAIN = {"role": "system", "content": "You are a helpful assistant."}
STORY = ToolSpec(
    "save_story",
    "Save a story that you wrote.",
    {
        "type": "object",
        "properties": {"text": {"type": "string", "minLength": 2000, "description": "The story."}},
        "required": ["text"],
    },
)


def user(text):
    return {"role": "user", "content": text}


def diary(chat, days):
    """About 13 tokens a day, and unlike any other chat's from its first word."""
    visits = (f"On day {n + 1} I came and bought a {THINGS[(n + chat) % 7]}." for n in range(days))
    return user(f"{NAMES[chat]} here. {' '.join(visits)} What should I buy next?")


async def turn(ask, chat, messages):
    """Get a short reply, and leave the conversation ready for its follow-up."""
    answer = await ask(chat, messages, 8)
    follow_up = user(f"Thanks. And what about a {THINGS[len(messages) % 7]} for my sister?")
    messages += [{"role": "assistant", "content": answer.text}, follow_up]
    return answer


async def six_chats(peers, bare):
    first, second = {}, {}
    for name, start in peers.items():
        chats = [[PERSONA, diary(chat, 9)] for chat in range(6)]
        async with start() as ask:
            for times in (first, second):
                answers = [await turn(ask, chat, chats[chat]) for chat in range(6)]
                times[name] = median(answer.first_token for answer in answers)
    for work, times in (("first message", first), ("follow-up", second)):
        best = min(seconds for name, seconds in times.items() if name != "engine")
        show(f"Six chats, {work}", "s", times)
        check("of the best peer's time", times["engine"] / best, at_most=1.1)


async def long_chat(peers, bare):
    warm, restarted, floors = {}, {}, []
    for name, start in peers.items():
        chat, other, times = [PLAIN, diary(0, 76)], [PLAIN, diary(1, 1)], []
        async with start() as ask:
            held = (await turn(ask, 0, chat)).read
            for _ in range(REPEATS if name == "engine" else 1):
                await turn(ask, 1, other)
                answer = await turn(ask, 0, chat)
                times.append(answer.first_token)
                if name == "engine":
                    held += answer.written
                    floors.append(bare.seconds_to_read(held, answer.read))
                    held += answer.read
        warm[name] = median(times)
        async with start() as ask:
            restarted[name] = (await turn(ask, 0, chat)).first_token
    show("Follow-up in a 1,000-token chat", "s", {**warm, "new tokens alone": median(floors)})
    check("sooner than the binding", warm["binding"] / warm["engine"], at_least=10)
    check("of reading only the new tokens", warm["engine"] / median(floors), at_most=1.2)
    show("The same after a restart", "s", restarted)
    best = min(seconds for name, seconds in restarted.items() if name != "engine")
    check("sooner than the best peer", best / restarted["engine"], at_least=10)


async def one_chat(peers, bare):
    """Timed as a longer reply less a shorter, so that no forced token of a call counts."""
    opening = 24
    async with peers["engine"]() as ask:
        for work, text, tools in [
            ("free text", "Write a long essay on rivers.", []),
            ("under a grammar", 'Can you save the story "The river ran dry"?', [STORY]),
        ]:
            request = functools.partial(ask, work, [user(text)], tools=tools)
            first = await request(limit=opening)
            if tools and first.text:
                print("One chat, under a grammar: not measured, as this model made no call")
                continue
            rates, floors = [], []
            for _ in range(REPEATS + 2):
                short, short_time = await timed(request(limit=opening))
                long, long_time = await timed(request(limit=opening + WRITTEN))
                rates.append((long.written - short.written) / (long_time - short_time))
                floors.append(bare.tokens_per_second(first.read + opening, WRITTEN))
            show(f"One chat, {work}", "tokens/s", {"engine": median(rates), "bare": median(floors)})
            check("of a bare decode loop", median(rates) / median(floors), at_least=0.95)
            if not tools:
                used, available = median(rates) * bare.file_size, memory_bandwidth()
                print(f"    {used / available:.0%} of the memory's {available / 1e9:.1f} GB/s")


def memory_bandwidth():
    """Return the bytes a second that the engine's number of threads can read, at best."""
    blocks = [np.ones(1 << 27, np.uint64) for _ in range(threads())]
    times = []
    with ThreadPoolExecutor(len(blocks)) as pool:
        for _ in range(10):
            began = time.perf_counter()
            list(pool.map(np.max, blocks))
            times.append(time.perf_counter() - began)
    return sum(block.nbytes for block in blocks) / min(times)


async def memory(peers, bare):
    async def hundred_chats(ask):
        for chat in range(100):
            await ask(chat, [PERSONA, user(f"I am customer {chat}.")], 1)

    async with peers["engine"]() as ask:
        [worker], peak = psutil.Process().children(), 0
        work = asyncio.create_task(hundred_chats(ask))
        while not (await asyncio.wait([work], timeout=0.02))[0]:
            peak = max(peak, worker.memory_info().rss)
        work.result()
    parts = {
        "model": bare.file_size,
        "context": bare.bytes_per_token() * CONTEXT,
        "RAM budget": RAM_BUDGET,
    }
    sizes = {"worker's peak": peak, **parts}
    show("Memory, 100 chats", "MB", {name: size / 1e6 for name, size in sizes.items()})
    check("of those parts + 250 MB", peak / (sum(parts.values()) + 250e6), at_most=1)


async def whole_bot(model):
    """The rows that have no peer."""
    for arguments in (("benchmarks.responsiveness", "--model", model), ("benchmarks.history",)):
        command = sys.executable, "-m", *arguments
        await (await asyncio.create_subprocess_exec(*command, cwd=Path(__file__).parents[1])).wait()


async def timed(work):
    began = time.perf_counter()
    return await work, time.perf_counter() - began


def show(work, unit, figures):
    print(f"{work} ({unit}):", ", ".join(f"{name} {value:.2f}" for name, value in figures.items()))


def check(meaning, ratio, at_least=0, at_most=float("inf")):
    target = f"at least {at_least}" if at_least else f"at most {at_most}"
    verdict = "met" if at_least <= ratio <= at_most else "MISSED"
    print(f"    {ratio:.2f}× {meaning}; target {target}: {verdict}", flush=True)


WORKS = {work.__name__: work for work in (six_chats, long_chat, one_chat, memory)}


async def run(model, program, works):
    print(f"{model.name}, {threads()} threads")
    bare = Bare(model)
    for work in works:
        if work == "whole_bot":
            await whole_bot(model.absolute())
            continue
        with tempfile.TemporaryDirectory() as cache:
            peers = {
                "engine": functools.partial(engine, model, Path(cache)),
                "binding": functools.partial(binding, model),
                "server": functools.partial(server, model, program, pinned=False),
                "pinned server": functools.partial(server, model, program, pinned=True),
            }
            await WORKS[work](peers, bare)


def main():
    models = platformdirs.user_cache_path("sportello") / "models"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--server", type=Path, required=True, help="a native llama-server build")
    parser.add_argument("--model", type=Path, default=models / "smollm2-1.7b.gguf")
    works = [*WORKS, "whole_bot"]
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    options = parser.parse_args()
    asyncio.run(run(options.model, options.server, options.only))


if __name__ == "__main__":
    main()
