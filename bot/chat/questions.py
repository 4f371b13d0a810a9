"""Applies a queued message to the questions that are open in its chat."""

import re

from bot.locales import joined, quoted, t
from bot.runtime import run_log
from bot.runtime.prompt import history
from bot.store.database import Tx
from bot.store.tables import Run, RunState

MAX_UNRELATED_MESSAGES = 1
"""A question stays open after this many unrelated messages, such as "hold on, I'll look"."""


async def give_answer(tx: Tx, turn: Run, asking: Run) -> None:
    """Give a message to the run that waits for it, and delete the message's own queued run."""
    if run_log.is_prompt(asking):
        await _give_to_prompt(tx, turn, asking)
    else:
        photo = turn.attachment["ref"] if turn.attachment else None
        await run_log.answer(tx, asking, turn.input_text, photo)
    await history.discard(tx, turn)


async def count_unrelated(tx: Tx, turn: Run) -> None:
    """Count a message that answered no question, and close those that have had too many."""
    for asking in await run_log.open_questions(tx, turn.chat_id, turn.person_id):
        asking.unrelated_messages += asking.id < turn.id
        if asking.unrelated_messages > MAX_UNRELATED_MESSAGES:
            await run_log.end(tx, asking, RunState.STOPPED, notice=t("run.question_dropped"))


async def _give_to_prompt(tx: Tx, turn: Run, prompt: Run) -> None:
    """Answer an admin's prompt. Ask again if the text is invalid, or confirm it if it is late."""
    question, text = run_log.question_of(prompt), turn.input_text
    if not prompt.person.is_admin:
        await run_log.end(tx, prompt, RunState.STOPPED, notice=t("access.admins_only"))
    elif prompt.subject_id is None:  # An earlier release asked without naming the customer.
        await run_log.end(tx, prompt, RunState.STOPPED, notice=t("run.changed"))
    elif not re.search(question.expects or "", text):
        run_log.send_question(tx, prompt, joined([t("prompt.misfit"), question.text], "\n\n"))
    elif question.is_late(turn.sent_at):
        late = t("prompt.late", question=question.text, words=quoted(text, len(text)))
        run_log.send_question(tx, prompt, late, {text: t("prompt.confirm")})
    else:
        await run_log.answer(tx, prompt, text)
