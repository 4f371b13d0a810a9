"""How often Assistant recognises a request, and how often it takes ordinary chat for one.

    python -m benchmarks.recognition benchmarks/cases/requests/test.toml [--encoder off] [--errors]

No chat model runs. So a word problem counts if it would be given to the model, which may decline.
"""

import argparse
import asyncio
import tempfile
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

from bot.assistant import extension
from bot.cli import models
from bot.cli.settings import Settings
from bot.llm.queue import Queue
from bot.outages import OutageMonitor
from bot.runtime.agents import shipped
from bot.runtime.agents.schema import Agent
from bot.runtime.intents.classifier import Classifier
from bot.runtime.recognition import Recognition
from bot.runtime.sums import notation, word_problems
from bot.runtime.tools.registry import ToolRegistry
from tests.support.scripted import ScriptedModel


async def outcome(recognition, message, language):
    """Return what the message starts in a chat that has no facts and no reminders."""
    matched = (x for x in recognition.by_phrase(message) if not recognition.recognisers[x].applies)
    if name := next(matched, None) or await recognition.by_meaning(message):
        return name
    if notation.expression_in(message, language) or (
        word_problems.has_operands(message, language) and await recognition.may_be_sum(message)
    ):
        return "sum"
    return "offer" if await recognition.missed(message, "") else "chat"


async def recognition_with(encoder, cache):
    assistant = shipped.agents()["assistant"]
    agent = Agent(**assistant.entry | assistant.own)
    classifier = Classifier(Queue(ScriptedModel()), encoder, cache, OutageMonitor())
    await classifier.prepare(agent)
    return Recognition(agent, ToolRegistry(*extension.MODULES).recognisers, classifier)


async def measure(file, encoder, errors):
    counts = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as cache:
        recognition = await recognition_with(encoder, Path(cache))
        for language, kinds in tomllib.loads(file.read_text(encoding="utf-8")).items():
            for kind, lines in kinds.items():
                for message in lines.strip().splitlines():
                    counts[kind][got := await outcome(recognition, message, language)] += 1
                    if errors and got != kind:
                        print(f"{kind} taken for {got}: {message}")
    for kind, got in counts.items():
        print(f"{kind}: {got[kind]} of {got.total()}", dict(got - Counter({kind: got[kind]})))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--encoder", default="mpnet-multilingual")
    parser.add_argument("--errors", action="store_true")
    options = parser.parse_args()
    chosen = models.encoder(Settings(encoder=options.encoder))
    asyncio.run(measure(options.file, chosen, options.errors))
