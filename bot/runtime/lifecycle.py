"""Loads a run, sends messages to its chat, and ends it."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload

from bot.locales import Text, joined, localize, t
from bot.runtime import steps, timers
from bot.runtime.actions import Reply
from bot.runtime.dialogue import continuation, plans, said
from bot.runtime.dialogue.procedure import SAY, Guidance
from bot.runtime.prompt import history
from bot.runtime.steps import QuestionStep, ReplyStep
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Handoff, Outgoing, Run, RunState, Step, StepKind, StepState

WAKE_TIMER = "wake"
PROMPTS = "answer_user", "decide_in_words", "staff_limit"
"""These built-in workflows are prompts: they ask an admin for text about one person."""
PROMPT_TAG = "prompt"
"""The tag of each message of a prompt starts with this, so that a reply to it is recognised."""
QUESTION_TAG, REPLY_TAG, CUT_TAG = "question", "reply", "cut"
"""A run's messages that have buttons stay in the outbox, under tags that start with these."""
_RUN = select(Run).where(Run.id == bindparam("run_id")).options(joinedload(Run.steps))


async def load(tx: Tx, run_id: int) -> Run | None:
    """Read a run with its steps, in one statement."""
    return (await tx.scalars(_RUN, {"run_id": run_id})).unique().one_or_none()


def is_prompt(run: Run) -> bool:
    return run.builtin_workflow and run.workflow in PROMPTS


def status_tag(run_id: int) -> str:
    return f"status:{run_id}"


def cut_tag(run_id: int) -> str:
    return f"{CUT_TAG}:{run_id}"


def can_continue(run: Run) -> bool:
    """Return whether the run ended in the middle of a reply."""
    if run.state != RunState.LIMIT_REACHED or run.steps[-1].kind != StepKind.REPLY:
        return False
    reply = ReplyStep.of(run.steps[-1])
    return reply.cap in continuation.CAPS and bool(reply.text.strip())


def question_tag(run: Run, step: Step) -> str:
    return f"{PROMPT_TAG if run.subject_id else QUESTION_TAG}:{step.id}"


def tell(tx: Tx, run: Run, text: Text, buttons: outbox.Keyboard = (), **more: Any) -> None:
    """Send a message to the run's chat."""
    if run.subject_id:
        more = {"tag": f"{PROMPT_TAG}:ended", "admins_only": run.person.is_staff, **more}
    outbox.send(tx, run.chat, text, buttons, data_subject=run.subject_id or run.person_id, **more)


async def clear_status(tx: Tx, run: Run) -> None:
    """Take the run's status line off the screen."""
    if run.has_status_line:
        run.has_status_line = False
        await outbox.delete_tagged(tx, status_tag(run.id))


async def end(
    tx: Tx,
    run: Run,
    state: RunState,
    *,
    reply: Reply | None = None,
    notice: Text | None = None,
    note: Text | None = None,
    guidance: Guidance | None = None,
) -> None:
    """Finish a run. `reply` is sent and kept in the history, and `notice` is only sent.

    `note` lists the tools that really ran. It is appended to the first message, and is not kept in
    the history.
    """
    if steps.wakes_at(run):
        run.steps[-1].state = StepState.DECLINED
        await timers.cancel(tx, WAKE_TIMER, run.id)
    run.state = state
    await clear_status(tx, run)
    for step in run.steps:
        if step.kind == StepKind.ASK and step.state == StepState.WAITING:
            step.state = StepState.DECLINED
            closed = t("prompt.closed", question=QuestionStep.of(step).text)
            await outbox.edit_tagged(
                tx, question_tag(run, step), closed if run.subject_id else None
            )
    text = reply.text if reply else None
    if reply and text:
        await _send_reply(tx, run, reply, note, guidance)
        note = None
    if notice and can_continue(run):
        go_on = Button(t("cap.continue"), (continuation.CONTINUE, run.id))
        tell(tx, run, notice, [[go_on]], tag=cut_tag(run.id))
    elif notice or note:
        tell(tx, run, joined([notice, note], "\n\n"))
    if text or any(step.kind in (StepKind.CALL, StepKind.READ) for step in run.steps):
        sent = localize(text or notice or "…", run.chat.language)
        await history.remember(tx, run, sent, guidance)
    if state == RunState.DONE:
        await start_next_wish(tx, run)


async def start_next_wish(tx: Tx, run: Run) -> None:
    """Start a run for the rest of the user's message, unless a person has the chat now."""
    wish, run.next_wish = run.next_wish, None
    if wish and not await tx.scalar(select(Handoff.id).filter_by(person_id=run.person_id)):
        same = {"chat": run.chat, "person": run.person, "conversation": run.conversation}
        tx.add(following := Run(state=RunState.READY, input_text=wish, **same))
        said.store(following, opening=said.Said.at_start(run).opening)


async def _send_reply(
    tx: Tx, run: Run, reply: Reply, note: Text | None, guidance: Guidance | None
) -> None:
    if guidance and guidance.passed_labels:
        await _remove_buttons(tx, run, guidance.passed_labels)
    buttons = [[each] for each in reply.buttons] or await _usual_buttons(tx, run, guidance)
    tag = {"tag": f"{REPLY_TAG}:{run.id}"} if buttons else {}
    tell(tx, run, joined([reply.text, note], "\n\n"), buttons, markdown=reply.markdown, **tag)


async def _remove_buttons(tx: Tx, run: Run, labels: Sequence[str]) -> None:
    """Take a procedure's buttons with these labels off the conversation's earlier replies."""
    actions = [[SAY, run.conversation_id, label] for label in labels]
    replies = select(Outgoing).filter_by(chat_id=run.chat_id, deleted=False)
    for message in await tx.scalars(replies.where(Outgoing.tag.startswith(f"{REPLY_TAG}:"))):
        kept = [row for row in outbox.keyboard_of(message) if row[0].action not in actions]
        outbox.edit(message, buttons=kept)


async def _usual_buttons(tx: Tx, run: Run, guidance: Guidance | None) -> outbox.Keyboard:
    """Return the buttons of a reply that has none of its own."""
    rows = [guidance.buttons] if guidance and guidance.buttons else []
    answers = run.offers_comparison and not (guidance and guidance.fixed_reply)
    if answers and run.conversation and await plans.find(tx, run.conversation) == run.id:
        rows.append([Button(t("compare.button"), (plans.COMPARE, run.id))])
    return rows


async def go_private(tx: Tx, run: Run) -> None:
    """Move a run that started in a group to its person's own chat."""
    if run.chat.private:
        return
    if run.person.is_anonymous:
        await end(tx, run, RunState.STOPPED, notice=t("access.not_here"))
    else:
        await clear_status(tx, run)
        outbox.send(tx, run.chat, t("run.in_private"))
        group, run.chat = run.chat, await people.private_chat(tx, run.person)
        if group.language != run.person.language:  # The person wrote in that language there.
            run.chat.language = group.language


async def wake(tx: Tx, run_id: int) -> None:
    """Continue a run whose time has come. This handles `WAKE_TIMER`."""
    if (run := await load(tx, run_id)) and steps.wakes_at(run):
        run.steps[-1].state, run.state = StepState.OK, RunState.READY


async def hand_on(tx: Tx, old: Run, new: Run) -> None:
    """Close a run whose topic was wrong. The run with the right topic takes over its next wish."""
    new.next_wish, old.next_wish = new.next_wish or old.next_wish, None
    if old.state == RunState.ASKING:
        await end(tx, old, RunState.STOPPED)
