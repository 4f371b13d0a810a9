"""The CPU time of a plain turn, beside a stock python-telegram-bot program, or of an idle bot.

    python -m benchmarks.turn_cost [--checkout FOLDER]
    python -m benchmarks.turn_cost --idle [--checkout FOLDER]

Sportello and its peer, `turn_cost_peer.py`, are real processes, and each has its own loopback Bot
API and instant model server. In a round, every chat sends one message, first to one bot and then
to the other. Both bots get the messages at the same steady rate, which is below Telegram's flood
limits. The first round is a warm-up, and each round makes the histories one turn longer.

CPU time is user time plus system time, for the bot and its children. This file imports nothing
from `bot`, so `--checkout` can measure another release with the packages that are installed here.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
import tomllib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from tests.support.bot_api import BotApi
from tests.support.openai_server import OpenAIServer

HERE = Path(__file__).resolve().parent
ANSWER = (
    "That depends on how much time you have. Start with the smallest step that you can finish "
    "today, see what it teaches you, and then decide on the next one."
)
"""The model server streams it in 30 pieces, one for each word."""
SETTLE_SECONDS = 0.5
"""A bot still has work to do after its last reply arrives, such as storing the turn."""

Launch = tuple[list[str], dict[str, str]]
"""Python's arguments, and the variables to add to the environment."""
Launcher = Callable[[Path, BotApi, OpenAIServer], Launch]


def sportello(checkout: Path) -> Launcher:
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    module, function = project["scripts"]["sportello"].split(":")

    def launch(home: Path, api: BotApi, model: OpenAIServer) -> Launch:
        return ["-c", f"from {module} import {function}; {function}()", "run"], {
            "PYTHONPATH": str(checkout),
            "SPORTELLO_HOME": str(home),
            "SPORTELLO_TOKEN": api.token,
            "SPORTELLO_API_URL": api.url,
            "SPORTELLO_MODEL": model.url,
            "SPORTELLO_ADMINS": str(api.user(1, "Admin").id),
            "SPORTELLO_ACCESS": "open",
            "SPORTELLO_VOICE": "off",
            "SPORTELLO_ENCODER": "off",
        }

    return launch


def peer(home: Path, api: BotApi, model: OpenAIServer) -> Launch:
    return [str(HERE / "turn_cost_peer.py"), api.token, api.url, model.url, model.model], {}


class RunningBot:
    def __init__(self, pid: int, api: BotApi, model: OpenAIServer, chats: int) -> None:
        self.process, self.api, self.model = psutil.Process(pid), api, model
        self.users = [api.user(1000 + number) for number in range(chats)]
        self.rounds = 0

    def cpu_seconds(self) -> float:
        """Return the CPU time so far, including that of children that have ended."""
        total = 0.0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    async def run_round(self, rate: float) -> float:
        """Send one message from every chat, and return the milliseconds of CPU time per turn."""
        self.rounds += 1
        self.model.requests.clear()
        before = self.cpu_seconds()
        for user in self.users:
            user.say(f"This is question {self.rounds}. What do you think I should do next?")
            await asyncio.sleep(1 / rate)
        await self.api.until(
            lambda: all(user.texts.count(ANSWER) == self.rounds for user in self.users)
        )
        await asyncio.sleep(SETTLE_SECONDS)
        spent = self.cpu_seconds() - before
        self.check_round()
        return 1000 * spent / len(self.users)

    def check_round(self) -> None:
        """The figures are comparable only if each turn was one request with the whole history."""
        questions = [
            sum(message["role"] == "user" for message in request["messages"])
            for request in self.model.requests
        ]
        assert questions == [self.rounds] * len(self.users), f"Questions per request: {questions}"
        assert not self.api.refused(), f"The Bot API refused calls: {self.api.refused()}"


@asynccontextmanager
async def running(launch: Launcher, chats: int) -> AsyncIterator[RunningBot]:
    """Start a bot in an empty folder, and wait until it polls. On a failure, print its log."""
    inherited = {name: value for name, value in os.environ.items() if "SPORTELLO_" not in name}
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log:
        async with BotApi() as api, OpenAIServer(default=ANSWER) as model:
            arguments, environment = launch(Path(home), api, model)
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                *arguments,
                cwd=home,
                env=inherited | environment,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            try:
                await api.until(lambda: api.called("getUpdates") or process.returncode is not None)
                assert process.returncode is None, "The bot ended before it asked for updates."
                yield RunningBot(process.pid, api, model, chats)
            except Exception:
                log.seek(0)
                print(log.read().decode(errors="replace"), file=sys.stderr)
                raise
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()


async def measure_turns(checkout: Path, chats: int, rounds: int, rate: float) -> dict[str, object]:
    async with running(sportello(checkout), chats) as ours, running(peer, chats) as theirs:
        bots = {"sportello": ours, "peer": theirs}
        for bot in bots.values():
            await bot.run_round(rate)
        costs: dict[str, list[float]] = {name: [] for name in bots}
        for number in range(1, rounds + 1):
            for name, bot in bots.items():
                costs[name].append(await bot.run_round(rate))
                print(f"Round {number}, {name}: {costs[name][-1]:.1f} ms", file=sys.stderr)
    medians = {name: median(values) for name, values in costs.items()}
    return {
        "turns of each bot": chats * rounds,
        "median CPU ms per turn": {name: round(value, 1) for name, value in medians.items()},
        "ratio": round(medians["sportello"] / medians["peer"], 2),
    }


async def measure_idle(checkout: Path, chats: int, seconds: int, rate: float) -> dict[str, object]:
    async with running(sportello(checkout), chats) as bot:
        await bot.run_round(rate)  # A bot that has served chats may keep timers for them.
        await asyncio.sleep(5)
        before, began = bot.cpu_seconds(), time.monotonic()
        await asyncio.sleep(seconds)
        spent, elapsed = bot.cpu_seconds() - before, time.monotonic() - began
        await bot.run_round(rate)  # A bot that had stopped working would also have used no CPU.
    return {
        "idle seconds": round(elapsed),
        "CPU seconds": round(spent, 2),
        "percent of a core": round(100 * spent / elapsed, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--checkout", type=Path, default=HERE.parent, help="the code to measure")
    parser.add_argument("--chats", type=int, default=80)
    parser.add_argument("--rounds", type=int, default=5, help="after the warm-up")
    parser.add_argument("--rate", type=float, default=8, help="messages a second")
    parser.add_argument("--idle", action="store_true", help="measure Sportello with no messages")
    parser.add_argument("--seconds", type=int, default=120, help="how long --idle measures")
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    if not (checkout / "pyproject.toml").is_file() or not (checkout / "bot").is_dir():
        parser.error(f"{checkout} is not a checkout of Sportello.")
    if min(options.chats, options.rounds, options.rate, options.seconds) <= 0:
        parser.error("--chats, --rounds, --rate and --seconds must be above zero.")
    if options.idle:
        measuring = measure_idle(checkout, options.chats, options.seconds, options.rate)
    else:
        measuring = measure_turns(checkout, options.chats, options.rounds, options.rate)
    print(json.dumps(asyncio.run(measuring), indent=2))


if __name__ == "__main__":
    main()
