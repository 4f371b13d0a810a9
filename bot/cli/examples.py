"""Implements `sportello agents examples` and `sportello agents learn`."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select
from tqdm import tqdm

from bot.cli import home, tickets
from bot.cli.output import tell
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.llm.encoder import Encoder
from bot.llm.encoder.spelling import SpellingEncoder
from bot.locales import quoted
from bot.runtime.agents import edits
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import Agent
from bot.runtime.intents import examples
from bot.runtime.intents.classifier import example_encoder
from bot.runtime.intents.texts import shortened
from bot.store.tables import Example


async def review(
    settings: Settings,
    agents: AgentFolder,
    accept: Sequence[int],
    discard: Sequence[int],
    *,
    learnt: bool = False,
) -> None:
    """Accept and discard examples. Then list those that wait, or else the `learnt` ones."""
    if both := sorted({*accept} & {*discard}):
        raise OperatorError(f"Example {both[0]} cannot be both accepted and discarded.")
    # A vector's file has the same name for every encoder, so deleting it needs no model.
    vectors = example_encoder(SpellingEncoder(), settings.cache)
    async with home.database(settings) as db, db.write() as tx:
        stored = {each.id: each for each in await tx.scalars(select(Example).order_by(Example.id))}
        if unknown := sorted({*accept, *discard} - stored.keys()):
            raise OperatorError(f"There is no example {', '.join(map(str, unknown))}.")
        for number in sorted({*accept, *discard}):
            if number in accept:
                stored[number].accepted = True
                print(f"{number} is now an example of {stored[number].intent}.")
                continue
            example = stored.pop(number)
            if example.accepted and example.person_id:
                edits.remove_example(agents, example.agent, example.text)
            vectors.forget(shortened(example.text))
            await tx.delete(example)
    shown = [each for each in stored.values() if each.accepted == learnt]
    for example in shown:
        print(f"{example.id:4}  {example.agent}/{example.intent}  {quoted(example.text)}")
    if learnt:
        print("Use --discard N." if shown else "Nothing has been learnt yet.")
    else:
        print("Use --accept N or --discard N." if shown else "No examples are waiting.")


async def read_tickets(agent: Agent, file: Path) -> dict[str, str]:
    if not agent.has_intents:
        raise OperatorError(f"The agent {agent.id} has no intents.")
    return await tickets.read(file, agent.intents)


async def learn(settings: Settings, agent: Agent, labels: dict[str, str], encoder: Encoder) -> None:
    """Store the tickets. Their vectors are computed first, so that a running bot need not wait."""
    if not isinstance(encoder, SpellingEncoder):
        vectors = example_encoder(encoder, settings.cache)
        for text in tqdm(labels, desc="Reading", unit=" tickets", disable=None):
            await vectors.encode([shortened(text)])
    async with home.database(settings) as db, db.write() as tx:
        before = select(Example.text).filter_by(agent=agent.id, accepted=True)
        known = {*await tx.scalars(before)}
        for text, intent in labels.items():
            await examples.teach(tx, agent.id, intent, text, None)
    new, total = len(labels.keys() - known), len(known | labels.keys())
    print(f"Tickets read: {len(labels)}, of which {new} are new.")
    print(f"The agent {agent.id} now has {total} learnt examples.")
    if total > examples.MAX_LEARNT:
        tell(f"It uses {examples.MAX_LEARNT:,}: those from chats, then the newest tickets.")
