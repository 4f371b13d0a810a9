"""How soon a person sees words: Sportello beside a stock bot in front of llama-server.

    python -m benchmarks.first_words --server PATH/llama-server --usual MODEL-Q4_K_M.gguf

Every bot is a real process with its own loopback Bot API, and the bots take turns. The server runs
the usual file with a slot for each chat, and the system prompt is cached in every slot. Sportello
runs the catalogue's file, and the usual file too. Run it on a quiet machine.
"""

import argparse
import asyncio
import itertools
import json
import os
import sys
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import median
from time import monotonic

import platformdirs
import psutil

from benchmarks.speed_peers import llama_server
from tests.support.bot_api import BotApi

PROMPT = (
    "You advise the customers of a shop that sells things for the home. Be friendly and exact, "
    "say so when you do not know something, and answer at the length that the customer asks for."
)
MAX_TOKENS = 48
SLOTS = 4
NAMES = ["Ada", "Bruno", "Carla", "Dario", "Elena", "Fabio", "Gina"]
THINGS = ["mug", "lamp", "rug", "kettle", "clock", "vase", "stool"]
FIRST, FOLLOW_UP, FOUR = "First message (s)", "Follow-up (s)", "Four chats (tokens/s)"
TARGETS = {FOLLOW_UP: 1.5, FIRST: 1.25, FOUR: 1.5}


def first_message(n):
    """About 130 tokens, which differ from the previous rounds' at the first word."""
    visits = (f"On day {day + 1} I came and bought a {THINGS[(day + n) % 7]}." for day in range(9))
    return f"{NAMES[n % 7]} here. {' '.join(visits)} In five words, what should I buy next?"


def follow_up(n):
    return f"Thanks. And what about a {THINGS[n % 7]} for my sister? Five words."


class RunningBot:
    def __init__(self, api, pids):
        self.api, self._pids, self._ids = api, pids, itertools.count(1000)

    def new_user(self):
        return self.api.user(next(self._ids))

    async def ask(self, user, text):
        """Return the seconds until the first words, and the reply."""
        seen, began = len(self.api.calls), monotonic()
        user.say(text)

        def calls():
            """Status lines, which are sent without a sound, are not words of the reply."""
            mine = (call for call in self.api.calls[seen:] if call.params.get("chat_id") == user.id)
            sent = (call for call in mine if call.method in ("sendMessage", "sendMessageDraft"))
            return [
                x for x in sent if x.params.get("text") and "disable_notification" not in x.params
            ]

        def reply():
            return next((call for call in calls() if call.method == "sendMessage"), None)

        last = await self.api.until(reply, seconds=600)
        return calls()[0].at - began, last

    async def settle(self):
        """Wait while the person reads, so that no bot's background work slows another's turn."""
        while True:
            before = self._cpu_seconds()
            await asyncio.sleep(1.25)
            if self._cpu_seconds() - before < 0.05:
                return

    async def four_chats(self, n):
        began = monotonic()
        essays = [f"{NAMES[(n + k) % 7]} here. Write a long essay on rivers." for k in range(SLOTS)]
        answers = await asyncio.gather(*(self.ask(self.new_user(), text) for text in essays))
        for _, reply in answers:
            assert len(reply.params["text"].split()) > MAX_TOKENS / 2, reply.params["text"]
        return SLOTS * MAX_TOKENS / (max(reply.at for _, reply in answers) - began)

    async def run_round(self, n):
        figures, user = {}, self.new_user()
        for work, text in (FIRST, first_message(n)), (FOLLOW_UP, follow_up(n)):
            figures[work], _ = await self.ask(user, text)
            await self.settle()
        figures[FOUR] = await self.four_chats(n)
        await self.settle()
        return figures

    def _cpu_seconds(self):
        roots = [psutil.Process(pid) for pid in self._pids]
        processes = [*roots, *(child for root in roots for child in root.children(recursive=True))]
        return sum(sum(process.cpu_times()[:2]) for process in processes)


@asynccontextmanager
async def running(api, arguments, settings, helpers=()):
    inherited = {name: value for name, value in os.environ.items() if "SPORTELLO_" not in name}
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], asyncio.subprocess.DEVNULL)
    process = await asyncio.create_subprocess_exec(
        sys.executable, *map(str, arguments), env=inherited | settings, **quiet
    )
    try:
        await api.until(lambda: api.called("getUpdates") or process.returncode is not None)
        assert process.returncode is None, f"{arguments} ended before it asked for updates."
        yield RunningBot(api, [process.pid, *helpers])
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


@asynccontextmanager
async def sportello(model):
    with tempfile.TemporaryDirectory() as home:
        write_agent(Path(home, "agents"))
        async with BotApi() as api:
            settings = {
                "SPORTELLO_HOME": home,
                "SPORTELLO_TOKEN": api.token,
                "SPORTELLO_API_URL": api.url,
                "SPORTELLO_MODEL": str(model),
                "SPORTELLO_ADMINS": str(api.user(1, "Admin").id),
                "SPORTELLO_ACCESS": "open",
                "SPORTELLO_VOICE": "off",
            }
            program = "-c", "from bot.cli.main import main; main()", "run"
            async with running(api, program, settings) as bot:
                yield bot


def write_agent(folder):
    agent = {
        "id": "adviser",
        "name": "Adviser",
        "description": "Advises.",
        "file": "/agents/prompts/adviser.json",
        "sampling": {"temperature": 0, "repeat_penalty": 1},
        "caps": {"tokens": MAX_TOKENS},
    }
    (folder / "prompts").mkdir(parents=True)
    (folder / "prompts/adviser.json").write_text(json.dumps({"prompt": PROMPT}))
    (folder / "agents.json").write_text(json.dumps({"default": "adviser", "agents": [agent]}))


@asynccontextmanager
async def stock_bot(model, program):
    options = "-np", SLOTS, "-no-kvu", "--cache-ram", 0
    async with llama_server(model, program, options) as (url, pid), BotApi() as api:
        script = Path(__file__).with_name("first_words_peer.py")
        arguments = script, api.token, api.url, url, PROMPT, MAX_TOKENS, SLOTS
        async with running(api, arguments, {}, [pid]) as bot:
            yield bot


async def measure(options):
    launchers = {
        "Sportello": sportello(options.model.absolute()),
        "server": stock_bot(options.usual, options.server),
        "Sportello, usual file": sportello(options.usual.absolute()),
    }
    async with AsyncExitStack() as stack:
        bots = {name: await stack.enter_async_context(each) for name, each in launchers.items()}
        for bot in bots.values():  # Every slot reads the system prompt before the timing starts.
            await asyncio.gather(*(bot.ask(bot.new_user(), "Say yes.") for _ in range(SLOTS)))
            await bot.settle()
        rounds = []
        for n in range(options.rounds):
            rounds.append({name: await bot.run_round(n) for name, bot in bots.items()})
            print(f"Round {n + 1}: {rounds[-1]}", file=sys.stderr, flush=True)
    return rounds


def report(rounds):
    for work, target in TARGETS.items():
        figures = {name: [each[name][work] for each in rounds] for name in rounds[0]}
        print(f"{work}:", ", ".join(f"{name} {median(x):.2f}" for name, x in figures.items()))
        speeds = {n: [x if work == FOUR else 1 / x for x in each] for n, each in figures.items()}
        for name, least in ("Sportello", target), ("Sportello, usual file", 1):
            ratios = [a / b for a, b in zip(speeds[name], speeds["server"], strict=True)]
            verdict = "met" if median(ratios) >= least else "MISSED"
            spread = f"from {min(ratios):.2f} to {max(ratios):.2f}"
            print(f"    {name}: {median(ratios):.2f}× ({spread}); target {least}: {verdict}")


def main():
    models = platformdirs.user_cache_path("sportello") / "models"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--server", type=Path, required=True, help="a native llama-server build")
    parser.add_argument("--usual", type=Path, required=True, help="the model's Q4_K_M file")
    parser.add_argument("--model", type=Path, default=models / "smollm3-3b.gguf")
    parser.add_argument("--rounds", type=int, default=5)
    report(asyncio.run(measure(parser.parse_args())))


if __name__ == "__main__":
    main()
