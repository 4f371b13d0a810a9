"""Lets the owner accept or discard, as intent examples, messages whose intent a user tapped."""

from collections.abc import Sequence

from sqlalchemy import select

from bot.cli import home
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.locales import quoted
from bot.runtime.agents import edits
from bot.runtime.agents.folder import AgentFolder
from bot.store.tables import Example


async def review(
    settings: Settings, agents: AgentFolder, accept: Sequence[int], discard: Sequence[int]
) -> None:
    async with home.database(settings) as db, db.write() as tx:
        waiting = select(Example).where(~Example.accepted).order_by(Example.id)
        kept = {each.id: each for each in await tx.scalars(waiting)}
        if unknown := sorted({*accept, *discard} - kept.keys()):
            raise OperatorError(f"There is no example {', '.join(map(str, unknown))}.")
        for number in sorted({*accept, *discard}):
            example = kept.pop(number)
            if number in accept:
                file = edits.add_example(agents, example.agent, example.intent, example.text)
                print(f"{number} is now an example of {example.intent}, in {file}")
                example.accepted = True
            else:
                await tx.delete(example)
    for example in kept.values():
        print(f"{example.id:4}  {example.agent}/{example.intent}  {quoted(example.text)}")
    print("Use --accept N or --discard N." if kept else "No examples are waiting.")
