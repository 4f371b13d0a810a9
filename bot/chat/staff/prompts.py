"""A prompt asks an admin for text about one customer: an answer, an amount or a reason.

An admin has at most one open prompt. `questions.give_answer` decides what answers it.
"""

from sqlalchemy import select

from bot.chat import questions, turns
from bot.chat.context import HandlerContext
from bot.locales import t
from bot.runtime import lifecycle
from bot.runtime.workflows.definition import Workflow
from bot.store import outbox, people
from bot.store.tables import Person, Run, RunState, StepKind


async def start(ctx: HandlerContext, workflow: Workflow, input_text: str, customer_id: int) -> None:
    """Close the admin's open prompt, and start another about this customer."""
    await close(ctx)
    await turns.start_workflow(ctx, input_text, workflow=workflow, subject_id=customer_id)


async def find(ctx: HandlerContext) -> Run | None:
    """Return the person's prompt that has no answer yet, in whichever chat it is."""
    theirs = select(Run).filter_by(person_id=ctx.person.id, builtin_workflow=True)
    theirs = theirs.where(Run.state.in_([RunState.READY, RunState.ASKING]))
    for run in await ctx.tx.scalars(theirs.where(Run.workflow.in_(lifecycle.PROMPTS))):
        if run.state == RunState.ASKING or all(step.kind != StepKind.ASK for step in run.steps):
            return run
    return None


async def close(ctx: HandlerContext) -> None:
    """Close the person's open prompt, and tell them so.

    A message that they have already sent was meant for that prompt. It is taken as the answer if
    it can be, and is dropped otherwise, so that it never reaches the model.
    """
    tx = ctx.tx
    if (prompt := await find(ctx)) is None:
        return
    queued = select(Run).filter_by(
        chat_id=prompt.chat_id, person_id=prompt.person_id, state=RunState.QUEUED
    )
    for turn in list(await tx.scalars(queued.where(Run.id > prompt.id).order_by(Run.id))):
        if prompt.state == RunState.ASKING and not turn.pending_attachments:
            await questions.give_answer(tx, turn, prompt)
            if prompt.state != RunState.ASKING:
                return
        else:
            await lifecycle.end(tx, turn, RunState.STOPPED)
    await lifecycle.end(tx, prompt, RunState.STOPPED)
    if prompt.subject_id:
        who = people.named(await tx.get_one(Person, prompt.subject_id))
        lifecycle.tell(tx, prompt, t("prompt.dropped", who=who))
    else:
        outbox.send(tx, prompt.chat, t("run.question_dropped"))
