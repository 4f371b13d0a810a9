"""Starts a hand-off, and shows the admins the conversation that led to it."""

from datetime import timedelta

from sqlalchemy import select

from bot import business
from bot.chat import handoff, relay, teaching
from bot.chat.context import Services
from bot.clock import now
from bot.locales import Text, joined, quoted, t
from bot.runtime import run_log, steps
from bot.runtime.actions import Attachment
from bot.runtime.said import Said
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused
from bot.runtime.tools.executor import open_calls
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.tables import Chat, Handoff, Person, Run, RunState, StepKind, StepState

TRANSCRIPT_LINES = 12


async def hand_over(ctx: Context, note: Text | None = None) -> None:
    """Hand the user's private chat to the admins, who get its latest turns and this note."""
    async with ctx.write() as tx:
        if not await people.admins(tx):
            raise Refused(t("handoff.nobody"))
        person = await tx.get_one(Person, ctx.user.id)
        chat = await people.private_chat(tx, person)
        if await handoff.of(tx, person.id):
            outbox.send(tx, chat, joined([t("handoff.already"), business.hours().notice()]))
            return
        case = Handoff(person=person)
        tx.add(case)
        await tx.flush()
        await handoff.mark_unanswered(tx, case)
        head = t("handoff.wanted", who=ctx.user.label)
        question, topics = await teaching.offer(tx, ctx.service(Services).agents, chat)
        run = await tx.get(Run, ctx.run_id)
        said = Said.so_far(run) if run and run.workflow else Said()
        lines = await _transcript(tx, chat, said.opening)
        card = joined([joined([head, note, *lines]), question], "\n\n")
        await handoff.tell_admins(tx, case, card, topics=topics)
        if run:
            await relay.forward_earlier(tx, case, run, card)
        await _stop_bot_replies(tx, chat, person)
        queued = select(Run).filter_by(chat_id=chat.id, state=RunState.QUEUED).order_by(Run.id)
        for turn in list(await tx.scalars(queued)):
            if not turn.pending_attachments:
                await relay.take_queued(
                    tx, turn, [Attachment(**turn.attachment)] if turn.attachment else []
                )
        handoff.tell_user(tx, case, chat, joined([t("handoff.begun"), business.hours().notice()]))


async def _stop_bot_replies(tx: Tx, chat: Chat, person: Person) -> None:
    """End the bot's open questions, and any reply that the model is writing."""
    writing = select(Run).filter_by(chat_id=chat.id, state=RunState.READY, workflow=None)
    for run in [*await tx.scalars(writing), *await run_log.open_questions(tx, chat.id, person.id)]:
        if not open_calls(run):
            await run_log.end(tx, run, RunState.STOPPED)


async def _transcript(tx: Tx, chat: Chat, opening: str) -> list[Text]:
    """Return the chat's last lines, after the opening message if they no longer include it."""
    recent = select(Run).where(Run.chat_id == chat.id, Run.created_at > now() - timedelta(days=1))
    started = recent.where(Run.state != RunState.QUEUED, Run.parent_approval_id.is_(None))
    started = started.where(Run.subject_id.is_(None))  # An admin's prompts name other people.
    said: list[tuple[str, str]] = []
    for run in reversed(list(await tx.scalars(started.order_by(Run.id.desc()).limit(6)))):
        said.append(
            ("user", run.input_text if run.conversation else f"/{run.workflow} {run.input_text}")
        )
        for step in run.steps:
            said.append(("bot", steps.sent_text(step) or ""))
            if step.kind == StepKind.REPLY:
                said.append(("bot", steps.ReplyStep.of(step).note))
            elif step.kind == StepKind.ASK and step.state == StepState.OK:
                answer, _ = steps.answer_of(step)
                said.append(("user", steps.QuestionStep.of(step).choices.get(answer, answer)))
    shown = [(side, text) for side, text in said if text][-TRANSCRIPT_LINES:]
    if not any(opening in text for _, text in shown):
        shown.insert(0, ("user", opening))
    lines = [t(f"handoff.{side}", words=quoted(text, 200)) for side, text in shown if text]
    return ["", *lines, "", t("handoff.how")]
