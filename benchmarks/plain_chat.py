"""How soon Assistant's first words come in plain chat, beside another checkout of this project.

    python -m benchmarks.plain_chat --before PATH MODEL.gguf

Each bot is a real process with its own loopback Bot API, and they take turns. In each round a new
person sends /start, a short message and a follow-up. Run it on a quiet machine.
"""

import argparse
import asyncio
import json
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import median

from benchmarks.first_words import NAMES, THINGS, follow_up, running
from tests.support.bot_api import BotApi

HERE = Path(__file__).parent.parent
AGENT = {"id": "assistant", "extends": "assistant", "file": "assistant.json"}


@asynccontextmanager
async def assistant(checkout, model):
    with tempfile.TemporaryDirectory() as home:
        (agents := Path(home, "agents")).mkdir()
        (agents / "agents.json").write_text(json.dumps({"format": 2, "agents": [AGENT]}))
        own = {"extends": "assistant", "caps": {"tokens": 12}, "sampling": {"temperature": 0}}
        (agents / "assistant.json").write_text(json.dumps(own))
        async with BotApi() as api:
            settings = {
                "PYTHONPATH": str(checkout),
                "PYTHONSAFEPATH": "1",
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
                await bot.ask(bot.new_user(), "Say yes.")  # The model reads the system prompt.
                await bot.settle()
                yield bot


async def run_round(bot, n):
    user, seconds = bot.new_user(), []
    first = f"Hello, I am {NAMES[n % 7]}. What is the best way to clean an old {THINGS[n % 7]}?"
    for text in "/start", first, follow_up(n):
        seconds.append((await bot.ask(user, text))[0])
        await bot.settle()
    return seconds[1:]


def report(rounds):
    for n, work in enumerate(["First message", "Follow-up"]):
        before, after = ([each[side][n] for each in rounds] for side in (0, 1))
        ratios = [b / a for a, b in zip(before, after, strict=True)]
        spread = f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{work}: {median(before):.2f} s before, {median(after):.2f} s now, {spread}")


async def measure(options):
    async with AsyncExitStack() as stack:
        bots = [
            await stack.enter_async_context(assistant(each.absolute(), options.model.absolute()))
            for each in (options.before, HERE)
        ]
        report([[await run_round(bot, n) for bot in bots] for n in range(options.rounds)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--before", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=6)
    asyncio.run(measure(parser.parse_args()))
