"""Finds a conversation's plan: the message that /compare gives to another agent."""

from sqlalchemy import func, select

from bot.store.database import Tx
from bot.store.tables import Conversation, Document, Run, RunState

COMPARE = "compare"
"""A tap on a button with this action lists the agents that a plan can be given to."""
LONGER_BY = 3
"""A later message becomes the plan if it is this many times as long, as after small talk."""
_SEVERAL_WORDS = Run.input_text.like("% % % %") | (func.length(Run.input_text) >= 40)


async def find(tx: Tx, conversation: Conversation) -> int | None:
    """Return the id of the plan's run.

    The plan is the first message that has a document, four words or 40 characters. A follow-up
    takes its place only if it is much longer.
    """
    attached = (
        select(func.sum(func.length(Document.text)))
        .where(Document.conversation_id == conversation.id, Document.run_id == Run.id)
        .scalar_subquery()
    )
    candidates = (
        select(Run.id, func.length(Run.input_text) + func.coalesce(attached, 0))
        .filter_by(chat_id=conversation.chat_id, conversation_id=conversation.id, workflow=None)
        .where(Run.state != RunState.UNDONE, _SEVERAL_WORDS | attached.is_not(None))
        .order_by(Run.id)
    )
    plan, plan_length = None, 0
    for run_id, length in await tx.execute(candidates):
        if length >= LONGER_BY * plan_length:
            plan, plan_length = run_id, length
    return plan
