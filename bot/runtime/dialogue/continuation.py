"""Asks the model for the rest of a reply that a cap has cut."""

import asyncio
from dataclasses import replace

from sqlalchemy import select

from bot.llm.model import Request
from bot.locales import localize, t
from bot.locales.detection import detect
from bot.runtime.dialogue.procedure import Guidance
from bot.runtime.prompt.parts import ACK
from bot.store.database import Database
from bot.store.tables import HistoryMessage, Run

CONTINUE = "continue"
"""A tap on a button with this action asks for the rest of a run's reply."""
CAPS = "tokens", "seconds"
"""A reply that one of these caps has cut can be continued."""
_LAST_WORDS = 8


async def guidance_for(db: Database, run: Run) -> Guidance:
    """Return guidance that has no stage and no form, so that a procedure stays where it was."""
    replies = select(HistoryMessage.text).filter_by(
        conversation_id=run.conversation_id, role="assistant"
    )
    async with db.read() as tx:
        cut = await tx.scalar(replies.order_by(HistoryMessage.id.desc()).limit(1)) or ""
    language = await asyncio.to_thread(detect, cut) or run.chat.language
    instruction = t("cap.go_on", words=" ".join(cut[-200:].split()[-_LAST_WORDS:]))
    return Guidance(None, localize(instruction, language), ())


def as_prefill(request: Request) -> Request:
    """Make the model write on from the cut reply. Asked in words, a small model starts again."""
    *earlier, _ = request.messages
    if not earlier or earlier[-1].role != "assistant" or earlier[-1].content == ACK:
        return request  # The cut reply has been compacted into the summary.
    return replace(request, messages=earlier[:-1], prefill=earlier[-1].content)
