"""A hint is what code knows about a message's intent, apart from the message's words."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta

from sqlalchemy import select

from bot.runtime import phrases
from bot.runtime.intents import wishes
from bot.runtime.steps import RouteStep
from bot.store.database import Tx
from bot.store.tables import Run, RunState, Step, StepKind

Hint = Callable[[Tx, Run], Awaitable[Mapping[str, float]]]
"""A hint returns, by intent id, a factor by which to multiply that intent's odds."""

FOLLOW_UP_TIME = timedelta(minutes=30)
SHORT_WORDS = 6
SHORT_FACTOR, LONG_FACTOR = 6.0, 2.0
"""A short message, such as "and 1003?", depends on the earlier topic more than a long one does."""
CORRECTED_FACTOR = 0.1


async def follow_up(tx: Tx, run: Run) -> Mapping[str, float]:
    """Favour the intent of the workflow that this person last started, unless they object."""
    latest = await tx.scalar(
        select(Step)
        .join(Run, Run.id == Step.run_id)
        .where(Run.chat_id == run.chat_id, Run.person_id == run.person_id)
        .where(Run.created_at > run.created_at - FOLLOW_UP_TIME, Run.workflow.is_not(None))
        .where(Step.kind == StepKind.ROUTE, Run.state != RunState.STOPPED)
        .order_by(Step.id.desc())
        .limit(1)
    )
    return {RouteStep.of(latest).intent: _factor(run.input_text)} if latest else {}


def _factor(text: str) -> float:
    corrects_number = wishes.numbers(text) and not phrases.has_prose(text)  # "No, order 1003."
    if phrases.corrects(text) and not corrects_number:
        return CORRECTED_FACTOR
    return SHORT_FACTOR if len(text.split()) <= SHORT_WORDS else LONG_FACTOR
