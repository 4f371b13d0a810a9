"""How often a FAQ gives the right answer, and how often a wrong one.

    python benchmarks/faq.py benchmarks/cases/faq/test [--model GGUF]

The folder holds FAQs as NAME.md, and their customers' questions as NAME.jsonl. A question has its
`text`, its `kind`, and the number of the `entry` that answers it, or null. A `near miss` reads
like an entry that does not answer it. Each entry's own question is asked too.
Set thresholds on `dev`, and report on `test`.
"""

import argparse
import asyncio
import json
import shutil
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.cli import home, models
from bot.cli.app import load_registry
from bot.cli.settings import Settings
from bot.llm.local import LocalModel
from bot.llm.queue import Queue
from bot.media import faq
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.faq.judge import Judge
from bot.runtime.faq.search import CANDIDATES, FaqSearch, Found


@dataclass(frozen=True)
class Result:
    kind: str
    text: str
    wanted: faq.Entry | None
    found: Found
    best: faq.Entry
    score: float

    @property
    def outcome(self):
        if self.found.answer:
            return "Right" if self.found.answer == self.wanted else "Wrong"
        return "On a button" if self.wanted in self.found.suggestions[:CANDIDATES] else "No answer"


async def ask_all(file, encoder, judge, cache):
    entries = await faq.entries_of(file.name, file.read_bytes())
    cases = [json.loads(x) for x in file.with_suffix(".jsonl").read_text("utf-8").splitlines()]
    cases += [{"kind": "own", "entry": n, "text": x.question} for n, x in enumerate(entries, 1)]
    with TemporaryDirectory() as scratch:
        agents = AgentFolder(home.agents_folder(Path(scratch)), load_registry(Path(scratch)))
        shutil.copy(file, agents.path / "faq")
        search = FaqSearch(agents, encoder, judge, cache or Path(scratch))
        shop = agents.load("shop")
        await search.prepare(shop)
        for case in cases:
            found = await search.find(shop, case["text"], "en")
            found = await search.judged(found, case["text"], "benchmark")
            best, *_ = await search.rank(shop, case["text"], ["en"])
            wanted = entries[case["entry"] - 1] if case["entry"] else None
            yield Result(case["kind"], case["text"], wanted, found, best.entry, best.score)


def report(results):
    outcomes = "Right", "On a button", "No answer", "Wrong"
    print(f"| Questions | {' | '.join(outcomes)} |\n{'| --- ' * 5}|")
    groups = [["own"], ["reworded"], ["translated"], ["reworded", "translated"], ["uncovered"]]
    usual = ["reworded", "translated", "uncovered"]
    for kinds in [*groups, usual, ["near miss"], [*usual, "near miss"]]:
        group = [each.outcome for each in results if each.kind in kinds]
        shares = " | ".join(f"{group.count(each) / len(group):.1%}" for each in outcomes)
        print(f"| {', '.join(kinds)} ({len(group)}) | {shares} |")


def sweep(results):
    asked = [each for each in results if each.kind != "own"]
    covered = sum(each.wanted is not None for each in asked)
    print("\n| Threshold | Right, of the covered | Wrong, of all |\n| --- | --- | --- |")
    for percent in range(10, 56, 2):
        marks = [each.best == each.wanted for each in asked if each.score >= percent / 100]
        right, wrong = marks.count(True) / covered, marks.count(False) / len(asked)
        print(f"| {percent / 100:.2f} | {right:.1%} | {wrong:.1%} |")


async def run(options, encoder):
    async with AsyncExitStack() as stack:
        judge = Judge(Queue(None))  # A judge that was never prepared gives no opinion.
        if options.model:
            states = Path(stack.enter_context(TemporaryDirectory()))
            model = await stack.enter_async_context(LocalModel(options.model, cache=states))
            await (judge := Judge(Queue(model))).prepare()
        files = sorted(options.folder.glob("*.md"))
        return [x for file in files async for x in ask_all(file, encoder, judge, options.cache)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", default="mpnet-multilingual")
    parser.add_argument("--model", type=Path, help="ask this chat model for second opinions")
    parser.add_argument("--cache", type=Path, help="keep the entries' vectors here")
    parser.add_argument("--sweep", action="store_true", help="show what each threshold would give")
    parser.add_argument("--wrong", action="store_true", help="list the wrong answers")
    options = parser.parse_args()
    encoder = models.encoder(Settings(encoder=options.encoder))
    results = asyncio.run(run(options, encoder))
    report(results)
    if options.sweep:
        sweep(results)
    for each in results if options.wrong else ():
        if each.outcome == "Wrong":
            print(f"{each.score:.2f} {each.text} → {each.found.answer.question}")


if __name__ == "__main__":
    main()
