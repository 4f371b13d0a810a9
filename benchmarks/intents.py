"""How well the shop agent tells what a customer wants.

    python benchmarks/intents.py FILE

FILE is JSON Lines with `text` and `intent`. A message is right if its likeliest intent is, whether
or not the bot would ask back. Rows count from 1: choose between methods on the even ones, and keep
the odd ones to check the choice.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import platformdirs

from bot.bundled import bundled
from bot.llm.local import LocalModel
from bot.runtime.intents.classifier import Classifier, Prediction


@dataclass(frozen=True)
class Result:
    intent: str
    guess: Prediction
    seconds: float

    def within(self, places):
        return self.intent in [id for id, _ in self.guess.ranked[:places]]


async def run(cases, path, cache, fallback):
    shop = json.loads((bundled("agents") / "prompts/shop.json").read_text("utf-8"))
    intents = [SimpleNamespace(**intent) for intent in shop["intents"]]
    results = []
    async with LocalModel(path, cache=cache) as model:
        classifier = Classifier(model, cache)
        await model.info()
        if not fallback:
            began = time.monotonic()
            await classifier.prepare(intents)
            print(f"Prepared in {time.monotonic() - began:.1f} s", flush=True)
        for number, case in enumerate(cases):
            began = time.monotonic()
            guess = await classifier.predict(intents, case["text"], chat=str(number))
            results.append(Result(case["intent"], guess, time.monotonic() - began))
    return results


def report(results):
    groups = {"all": results, "even rows": results[1::2], "odd rows": results[::2]}
    for result in results:
        groups.setdefault(f"`{result.intent}`", []).append(result)
    print("\n| Messages | Right | Sure but wrong | Asked back | Among the likeliest three |")
    print("| --- | --- | --- | --- | --- |")
    for name, group in groups.items():
        marks = [
            (r.within(1), r.guess.confident and not r.within(1), not r.guess.confident, r.within(3))
            for r in group
        ]
        shares = [f"{statistics.mean(column):.1%}" for column in zip(*marks, strict=True)]
        print(f"| {name} ({len(group)}) | {' | '.join(shares)} |")
    print(f"\nMedian: {statistics.median(r.seconds for r in results):.2f} s a message")


def main():
    models = platformdirs.user_cache_path("sportello") / "models"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--model", type=Path, default=models / "smollm2-1.7b.gguf")
    parser.add_argument("--cache", type=Path, help="keep the examples' vectors here")
    parser.add_argument("--fallback", action="store_true", help="route without the vectors")
    options = parser.parse_args()
    cases = [json.loads(line) for line in options.file.read_text("utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        report(asyncio.run(run(cases, options.model, cache, options.fallback)))


if __name__ == "__main__":
    main()
