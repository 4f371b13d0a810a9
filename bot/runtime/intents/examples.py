"""The `examples` table is the one store of what an agent has learnt since its file was written."""

from sqlalchemy import delete, select

from bot.runtime.agents.schema import Agent
from bot.store.database import Tx
from bot.store.tables import Example

MAX_LEARNT = 2000
"""An agent uses this many accepted examples. The time to fit grows with the cube of the number."""


async def with_learnt(tx: Tx, agent: Agent) -> Agent:
    """Return the agent with its accepted examples added to its intents.

    Where one text has several labels, one from a chat beats one from a ticket, and then the newer
    wins. The label in the agent's file always loses.
    """
    query = (
        select(Example.text, Example.intent)
        .where(Example.agent == agent.id, Example.accepted)
        .where(Example.intent.in_([intent.id for intent in agent.intents]))
        # An admin's corrections come first, so that a large import does not push them out.
        .order_by(Example.person_id.is_(None), Example.id.desc())
        .limit(MAX_LEARNT)
    )
    labels = dict(reversed((await tx.execute(query)).all()))
    intents = []
    for intent in agent.intents:
        written = (text for text in intent.examples if text not in labels)
        learnt = (text for text, label in labels.items() if label == intent.id)
        intents.append(intent.model_copy(update={"examples": (*written, *learnt)}))
    return agent.model_copy(update={"intents": tuple(intents)})


async def teach(tx: Tx, agent: str, intent: str, text: str, person_id: int | None) -> None:
    """Store an accepted example, in place of any that has the same text from the same person."""
    await tx.execute(delete(Example).filter_by(agent=agent, text=text, person_id=person_id))
    tx.add(Example(person_id=person_id, agent=agent, intent=intent, text=text, accepted=True))
