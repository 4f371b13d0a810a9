"""Records how long each hand-off waits for its first answer."""

from sqlalchemy import update

from bot.clock import now
from bot.store.database import Tx
from bot.store.tables import Handoff, HandoffWait


def begin(tx: Tx, handoff: Handoff, run_id: int) -> None:
    tx.add(HandoffWait(id=handoff.id, person_id=handoff.person_id, run_id=run_id))


async def answered(tx: Tx, handoff: Handoff) -> None:
    """Record an admin's answer, if it is the first."""
    waiting = update(HandoffWait).filter_by(id=handoff.id, answered_at=None)
    await tx.execute(waiting.values(answered_at=now()))
