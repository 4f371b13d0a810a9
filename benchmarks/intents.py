"""How well an agent tells what a customer wants.

    python benchmarks/intents.py FILE... [--model GGUF] [--learn FILE] [--agent FILE]

A FILE is JSON Lines with `text` and `intent`, and perhaps `also`, other intents that count as
right. A message is right if its likeliest intent is, whether or not the bot would ask back. Rows
count from 1: choose between methods on the even ones, and keep the odd ones to check the choice.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from bot.cli import models, settings
from bot.llm.local import LocalModel
from bot.llm.model import ModelError
from bot.llm.queue import Queue
from bot.outages import OutageMonitor
from bot.runtime.agents import shipped
from bot.runtime.agents.schema import Agent
from bot.runtime.intents.classifier import Classifier, Prediction


class NoModel:
    async def warm(self, request):
        raise ModelError("No chat model was named.")


@dataclass(frozen=True)
class Result:
    case: dict
    guess: Prediction
    seconds: float

    def within(self, places):
        right = self.case["intent"], *self.case.get("also", ())
        return any(id in right for id, _ in self.guess.ranked[:places])

    @property
    def asked_model(self):
        return self.guess.usage.prompt_tokens > 0


def read(file):
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()]


def load_agent(file, learnt):
    shop = shipped.agents()["shop"]
    values = shop.entry | (json.loads(file.read_bytes()) if file else shop.own)
    intents = [
        each
        | {"examples": each["examples"] + [x["text"] for x in learnt if x["intent"] == each["id"]]}
        for each in values["intents"]
    ]
    return Agent(**values | {"intents": intents})


async def run(options, encoder, cache):
    agent = load_agent(options.agent, read(options.learn) if options.learn else [])
    async with AsyncExitStack() as stack:
        began, model = time.monotonic(), NoModel()
        if options.model:
            model = await stack.enter_async_context(LocalModel(options.model, cache=cache))
        classifier = Classifier(Queue(model), encoder, cache, OutageMonitor())
        await classifier.prepare(agent)
        print(f"Ready in {time.monotonic() - began:.1f} s", flush=True)
        for file in options.files:
            results = []
            for number, case in enumerate(read(file)):
                began = time.monotonic()
                guess = await classifier.predict(agent, case["text"], chat=str(number))
                results.append(Result(case, guess, time.monotonic() - began))
            report(file, results)


def report(file, results):
    groups = {"all": results, "even rows": results[1::2], "odd rows": results[::2]}
    for result in results:
        groups.setdefault(f"`{result.case['intent']}`", []).append(result)
    print(f"\n| {file} | Right | Among three | Sure but wrong | Asked back | Chat model asked |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, group in groups.items():
        marks = [
            (r.within(1), r.within(3), sure and not r.within(1), not sure, r.asked_model)
            for r in group
            for sure in [r.guess.confident]
        ]
        shares = [f"{statistics.mean(column):.1%}" for column in zip(*marks, strict=True)]
        print(f"| {name} ({len(group)}) | {' | '.join(shares)} |")
    print(f"\nMedian: {statistics.median(r.seconds for r in results):.2f} s a message")
    if alone := [r.seconds for r in results if not r.asked_model]:
        print(f"Median when the chat model was not asked: {statistics.median(alone):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, metavar="FILE", nargs="+")
    parser.add_argument("--model", type=Path, help="ask this chat model for second opinions")
    parser.add_argument("--learn", type=Path, help="add these rows to the examples")
    parser.add_argument("--agent", type=Path, help="use this agent's file in place of the shop's")
    options, encoder = parser.parse_args(), models.encoder(settings.load())
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(run(options, encoder, Path(scratch)))


if __name__ == "__main__":
    main()
