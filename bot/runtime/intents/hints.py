"""A hint is what code knows about a message's intent, apart from the message's words."""

from collections.abc import Awaitable, Callable, Mapping

from sqlalchemy import select

from bot.runtime.dialogue import phrases, said
from bot.runtime.steps import RouteStep
from bot.store.database import Tx
from bot.store.tables import Run, RunState, Step, StepKind

Hint = Callable[[Tx, Run], Awaitable[Mapping[str, float]]]
"""A hint returns, by intent id, a factor by which to multiply that intent's odds."""

SHORT_WORDS = 6
SHORT_FACTOR, LONG_FACTOR = 6.0, 2.0
"""A short message, such as "and 1003?", depends on the earlier topic more than a long one does."""
CORRECTED_FACTOR = 0.1


async def follow_up(tx: Tx, run: Run) -> Mapping[str, float]:
    """Favour the intent of the workflow that this person last started, unless they object."""
    intent = await latest_intent(tx, run)
    return {intent: _factor(run.input_text)} if intent else {}


async def latest_intent(tx: Tx, run: Run) -> str | None:
    latest = await tx.scalar(
        select(Step)
        .join(Run, Run.id == Step.run_id)
        .where(Run.chat_id == run.chat_id, Run.person_id == run.person_id)
        .where(Run.created_at > run.created_at - said.RECENT, Run.workflow.is_not(None))
        .where(Step.kind == StepKind.ROUTE, Run.state != RunState.STOPPED)
        .order_by(Step.id.desc())
        .limit(1)
    )
    return RouteStep.of(latest).intent if latest else None


def _factor(text: str) -> float:
    if phrases.corrects(text):
        return CORRECTED_FACTOR
    return SHORT_FACTOR if len(text.split()) <= SHORT_WORDS else LONG_FACTOR
