"""Implements `sportello trace` and `sportello route`, which show how the bot decides."""

import asyncio
import json
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from bot.cli import home
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.llm.model import Model
from bot.locales import localize
from bot.runtime.prompt.history import MAX_OBSERVATION
from bot.runtime.trace import describe
from bot.store.tables import Run

CHAT_MODEL_SECONDS = 22.0
"""`route` waits this long for the chat model to get ready, and then starts without it."""


def trace(settings: Settings, run_id: int | None, last: int) -> None:
    latest = select(Run).order_by(Run.id.desc()).limit(last)
    wanted = latest.filter_by(id=run_id) if run_id else latest
    runs = home.query(settings, lambda tx: tx.scalars(wanted)).all()
    if run_id and not runs:
        raise OperatorError(f"There is no run {run_id}.")
    traces = [
        localize(describe(run, MAX_OBSERVATION, details=True), "en") for run in reversed(runs)
    ]
    print("\n\n".join(traces) or "There are no runs yet.")


def route(settings: Settings, agent_id: str) -> None:
    from bot.cli import agents, models
    from bot.llm.queue import Queue
    from bot.outages import OutageMonitor
    from bot.runtime.intents.classifier import Classifier
    from bot.runtime.intents.examples import with_learnt

    agent = agents.folder(settings).load(agent_id)
    if not agent.has_intents:
        raise OperatorError(f"The agent {agent.id} has no intents.")
    taught = home.query(settings, lambda tx: with_learnt(tx, agent))
    encoder, outages = models.encoder(settings), OutageMonitor()

    async def classify(opening: AbstractAsyncContextManager[Model]) -> None:
        async with opening as model:
            queue = Queue(model, outages=outages)
            watching = asyncio.create_task(queue.watch())
            classifier = Classifier(queue, encoder, settings.cache, outages)
            preparing = asyncio.create_task(classifier.prepare(taught))
            await asyncio.wait([preparing], timeout=CHAT_MODEL_SECONDS)
            await classifier.read_examples(taught)
            while line := await asyncio.to_thread(sys.stdin.readline):
                prediction = await classifier.predict(taught, line, "route")
                intent, confidence = prediction.ranked[0]
                answer = {
                    "intent": intent,
                    "confidence": round(confidence, 4),
                    "sure": prediction.confident,
                    "ranked": [intent_id for intent_id, _ in prediction.ranked],
                }
                print(json.dumps(answer), flush=True)
            watching.cancel()
            preparing.cancel()

    # Keep the KV caches in a temporary folder, since a running bot uses the usual one.
    with TemporaryDirectory() as scratch:
        asyncio.run(classify(models.choose(settings, Path(scratch))))
