"""A hint is what code knows about a message's intent, apart from the message's words."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta

from sqlalchemy import select

from bot.runtime.steps import RouteStep
from bot.store.database import Tx
from bot.store.tables import Run, Step, StepKind

Hint = Callable[[Tx, Run], Awaitable[Mapping[str, float]]]
"""A hint returns, by intent id, a factor by which to multiply that intent's odds."""

FOLLOW_UP_TIME = timedelta(minutes=30)
SHORT_WORDS = 6
SHORT_FACTOR, LONG_FACTOR = 6.0, 2.0
"""A short message, such as "and 1003?", depends on the earlier topic more than a long one does."""


async def follow_up(tx: Tx, run: Run) -> Mapping[str, float]:
    """Favour the intent of the workflow that this person's latest message started."""
    latest = await tx.scalar(
        select(Step)
        .join(Run, Run.id == Step.run_id)
        .where(Run.chat_id == run.chat_id, Run.person_id == run.person_id)
        .where(Run.created_at > run.created_at - FOLLOW_UP_TIME, Run.workflow.is_not(None))
        .where(Step.kind == StepKind.ROUTE)
        .order_by(Step.id.desc())
        .limit(1)
    )
    is_short = len(run.input_text.split()) <= SHORT_WORDS
    return (
        {RouteStep.of(latest).intent: SHORT_FACTOR if is_short else LONG_FACTOR} if latest else {}
    )
