"""Starts a hand-off, and shows the admins the conversation that led to it."""

from datetime import timedelta

from sqlalchemy import select

from bot import business
from bot.chat import conversations
from bot.chat.context import Services
from bot.chat.handoff import handoff_log, handoffs, relay
from bot.chat.handoff.handoff_log import Line, Side
from bot.chat.staff import teaching
from bot.clock import now
from bot.locales import Text, joined, t
from bot.runtime import lifecycle, run_questions, steps
from bot.runtime.actions import Attachment
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import HUMAN, AgentError
from bot.runtime.dialogue.said import Said
from bot.runtime.steps import open_calls
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.tables import (
    Chat,
    Handoff,
    HandoffWait,
    Person,
    Run,
    RunState,
    StepKind,
    StepState,
)

TRANSCRIPT_RUNS, TRANSCRIPT_LINES = 6, 12


async def hand_over(ctx: Context, note: Text | None = None) -> None:
    """Hand the user's private chat to the admins, who get its latest turns and this note."""
    async with ctx.write() as tx:
        if not await people.admins(tx):
            raise Refused(t("handoff.nobody"))
        person = await tx.get_one(Person, ctx.user.id)
        chat = await people.private_chat(tx, person)
        if await handoffs.of(tx, person.id):
            outbox.send(tx, chat, joined([t("handoff.already"), business.hours().notice()]))
            return
        agents, unresolved = ctx.service(Services).agents, await teaching.unresolved_run(tx, chat)
        handoff = Handoff(person=person, note=note and joined([note]))
        handoff.faq_folder = await _faq_folder(tx, agents, chat)
        handoff.run_ids = [unresolved.id, ctx.run_id] if unresolved else [ctx.run_id]
        tx.add(handoff)
        await tx.flush()
        tx.add(HandoffWait(id=handoff.id, person_id=person.id, run_id=ctx.run_id))
        await handoffs.mark_unanswered(tx, handoff)
        run = await tx.get(Run, ctx.run_id)
        said = Said.so_far(run) if run and run.workflow else Said()
        after_command = said.opening if run and not run.conversation else ""
        question = after_command or (unresolved.input_text if unresolved else "")
        handoff_log.add(tx, handoff, *await _transcript(tx, chat, said.opening, question))
        card, _ = await handoffs.card(tx, handoff)
        which_topic, topics = teaching.offer(agents, unresolved)
        await handoffs.tell_admins(tx, handoff, joined([card, which_topic], "\n\n"), more=topics)
        if run:
            await relay.forward_earlier(tx, handoff, run, card)
        await _stop_bot_replies(tx, chat, person)
        await _relay_queued_turns(tx, chat)
        handoffs.tell_user(
            tx, handoff, chat, joined([t("handoff.begun"), business.hours().notice()])
        )


async def _stop_bot_replies(tx: Tx, chat: Chat, person: Person) -> None:
    """End the bot's open questions, and any reply that the model is writing."""
    writing = select(Run).filter_by(chat_id=chat.id, state=RunState.READY, workflow=None)
    asking = await run_questions.open_questions(tx, chat.id, person.id)
    for run in [*await tx.scalars(writing), *asking]:
        if not open_calls(run):
            await lifecycle.end(tx, run, RunState.STOPPED)


async def _relay_queued_turns(tx: Tx, chat: Chat) -> None:
    """Relay the waiting messages. One with unread files is relayed once they have been read."""
    queued = select(Run).filter_by(chat_id=chat.id, state=RunState.QUEUED).order_by(Run.id)
    for turn in list(await tx.scalars(queued)):
        if not turn.pending_attachments:
            files = [Attachment(**turn.attachment)] if turn.attachment else []
            await relay.take_queued(tx, turn, files)


async def _transcript(tx: Tx, chat: Chat, opening: str, question: str) -> list[Line]:
    """Return the chat's last lines, after the opening message if they no longer include it.

    `question` is the message that needs an admin's answer.
    """
    recent = select(Run).where(Run.chat_id == chat.id, Run.created_at > now() - timedelta(days=1))
    started = recent.where(Run.state != RunState.QUEUED, Run.parent_approval_id.is_(None))
    started = started.where(Run.subject_id.is_(None))  # An admin's prompts name other people.
    said: list[tuple[Side, str]] = []
    for run in reversed(
        list(await tx.scalars(started.order_by(Run.id.desc()).limit(TRANSCRIPT_RUNS)))
    ):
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
    return [
        Line("user", text.removeprefix(f"/{HUMAN} "), needs_answer=True)
        if question and side == "user" and text.endswith(question)
        else Line(side, text)
        for side, text in shown
    ]


async def _faq_folder(tx: Tx, agents: AgentFolder, chat: Chat) -> str | None:
    """Return the `documents` folder of the chat's agent."""
    conversation = await conversations.in_use(tx, chat)
    try:
        return agents.load(conversation.agent if conversation else agents.default_id()).documents
    except AgentError:
        return None
