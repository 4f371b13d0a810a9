"""Starting, answering, stopping and showing runs."""

import re
from dataclasses import asdict
from datetime import timedelta

from sqlalchemy import Select, func, select

from bot.chat import conversations
from bot.chat.context import Visit
from bot.chat.events import Said
from bot.locales import t
from bot.media import photos
from bot.runtime import effects, run_log, trace
from bot.runtime.actions import Attachment
from bot.runtime.agents.schema import AgentError
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Refused
from bot.runtime.workflows import Workflow
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import LIVE, Chat, Conversation, Person, Run, RunState, StepState

GATHER = timedelta(seconds=0.5)
"""Messages this close together are one turn: clients split a long paste without saying so."""
ALBUM_PATIENCE = 3
"""Times that, for an album, whose parts may come further apart."""
MAX_TURN_LENGTH = 40_000
MAX_FILES = 10
MAX_TURNS_EACH = 20

_ASSENT = re.compile(r"(yes|yeah|yep|ok|okay|sure|sì|si|certo|va bene|confermo)\b.{0,16}", re.I)
"""Typed in place of a tap. It must not reach a model, which might say that the thing is done."""
_LIVE = Run.state.in_(LIVE)


async def take_turn(visit: Visit, said: Said) -> None:
    file = said.attachment
    if file and await _take_file(visit, said, file):
        return
    if not (file or said.text.strip()):
        return
    if not file and await nudge(visit.tx, visit.chat, visit.person, said.text):
        return
    conversation = await _conversation(visit, said)
    newest = Run.id == _latest(visit.chat).with_only_columns(Run.id).scalar_subquery().correlate(
        None
    )
    last = await visit.tx.scalar(select(Run).where(newest, Run.start_at > visit.received_at))
    if last and _continues(last, visit, conversation):
        run = last
        if run.state == RunState.QUEUED:
            run.goal = "\n".join(filter(None, [run.goal, said.text]))
    else:
        run = await new_run(visit, RunState.QUEUED, said.text)
        run.conversation, run.quote = conversation, effects.without_note(said.quote)
    if conversation and said.text.strip():
        history.entitle(conversation, said.text)
    if file:
        if len(run.unread) == MAX_FILES:
            raise Refused(t("limit.files", limit=MAX_FILES))
        run.unread = [*run.unread, asdict(file)]
    run.created_at = said.at
    run.start_at = visit.received_at + GATHER * (ALBUM_PATIENCE if said.in_album else 1)
    if run.state == RunState.QUEUED and len(run.goal) > MAX_TURN_LENGTH:
        await visit.tx.flush()
        refusal = t("limit.length", limit=MAX_TURN_LENGTH)
        await run_log.end(visit.tx, run, RunState.FAILED, notice=refusal)


async def nudge(tx: Tx, chat: Chat, person: Person, words: str, turn: int = 0) -> bool:
    """If the words (of this `turn`) only agree to a question that needs a tap, ask for the tap."""
    if not _ASSENT.fullmatch(words.strip()):
        return False
    last = await tx.scalar(_latest(chat).where(Run.id != turn))
    if not (last and last.state == RunState.ASKING and last.person_id == person.id):
        return False
    if needs_tap := not last.steps[-1].choice["expects"]:
        run_log.pose(tx, last, t("run.tap_instead"))
    return needs_tap


async def start_workflow(
    visit: Visit,
    words: str,
    *,
    workflow: Workflow,
    file: Attachment | None = None,
    subject_id: int | None = None,
) -> None:
    run = await new_run(visit, RunState.READY, words)
    run.workflow, run.attachment = workflow.name, asdict(file) if file else None
    run.subject_id = subject_id
    await visit.tx.flush()
    if workflow.private:
        await run_log.go_private(visit.tx, run)


async def answer(visit: Visit, run_id: int, step_id: int, choice: str) -> None:
    run = await visit.tx.get_one(Run, run_id)
    if run.person_id != visit.person.id:
        raise Refused(t("tap.not_yours"))
    if run.state != RunState.ASKING or run.steps[-1].id != step_id:
        raise Refused(t("tap.stale"))
    await run_log.answer(visit.tx, run, choice)


async def is_awaited(visit: Visit, said: Said) -> bool:
    """Whether a run has asked for this message. One still busy with an album's last photo has."""
    photo = said.attachment is not None and said.attachment.kind == "photo"
    states = [RunState.ASKING, RunState.READY] if photo else [RunState.ASKING]
    runs = await visit.tx.scalars(own(visit).where(Run.state.in_(states)))
    return any(
        run_log.awaits(run.workflow, run.steps[-1].choice, said.text, said.at, photo=photo)
        for run in runs
        if run.steps and run.steps[-1].kind == "ask"
    )


async def leave_question(visit: Visit) -> bool:
    """A command ends the wait for a typed answer, unless the answer may already be here."""
    if await visit.tx.scalar(own(visit).filter_by(state=RunState.QUEUED).limit(1)):
        return False
    asking = await run_log.open_questions(visit.tx, visit.chat.id, visit.person.id)
    for run in asking:
        await run_log.end(visit.tx, run, RunState.STOPPED)
    return bool(asking)


async def stop(visit: Visit, _: str) -> None:
    unfinished = own(visit).where(_LIVE | (Run.state == RunState.ASKING))
    runs = list(await visit.tx.scalars(unfinished.order_by(Run.id)))
    # An approved or started call goes on to its end, so that it is recorded and reported.
    under_way = StepState.APPROVED, StepState.STARTED
    stoppable = [run for run in runs if not any(step.state in under_way for step in run.steps)]
    for run in stoppable:
        words = visit.house.live.written(run.id).strip()
        visit.house.live.dismiss(run.id)
        tools = effects.tools_of(run, visit.house.agents, visit.house.toolbox)
        note = effects.note(run, tools, replies=bool(words))
        await run_log.end(visit.tx, run, RunState.STOPPED, words or None, markdown=True, note=note)
    if len(stoppable) < len(runs):
        visit.reply(t("stop.under_way"))
    else:
        visit.reply(t("stop.done" if runs else "stop.nothing"))


async def stop_button(visit: Visit, run_id: int) -> None:
    if (await visit.tx.get_one(Run, run_id)).person_id != visit.person.id:
        raise Refused(t("tap.not_yours"))
    await stop(visit, "")


async def show_trace(visit: Visit, number: str) -> None:
    """The person's own latest run in this chat, or their run of that number."""
    query = own(visit).where(Run.steps.any()).order_by(Run.id.desc()).limit(1)
    if number := number.removeprefix("#"):
        query = query.filter_by(id=int(number) if number.isdecimal() and len(number) < 18 else 0)
    if (run := await visit.tx.scalar(query)) is None:
        visit.reply(t("trace.none"))
    elif visit.is_confidential:
        visit.confide(trace.describe(run, width=160, details=True), about=run.subject_id)
    else:
        text = trace.describe(run, width=160, details=False)
        outbox.send(visit.tx, visit.chat, text, about=run.subject_id or run.person_id)


async def _take_file(visit: Visit, said: Said, file: Attachment) -> bool:
    if file.kind == "photo" and await is_awaited(visit, said):
        run = await new_run(visit, RunState.QUEUED, said.text)
        run.attachment = asdict(file)
        return True
    if file.name.lower().endswith(photos.SUFFIXES):
        as_photo = said.model_copy(update={"attachment": Attachment("photo")})
        if await is_awaited(visit, as_photo):  # Telegram would not put it on a card.
            raise Refused(t("files.as_photo"))
    for workflow in visit.house.toolbox.workflows.values():
        allowed = visit.person.is_admin or not workflow.admins_only
        if allowed and file.name.lower().endswith(workflow.opens):
            await start_workflow(visit, said.text, workflow=workflow, file=file)
            return True
    return False


def own(visit: Visit) -> Select[Run]:
    return select(Run).filter_by(chat_id=visit.chat.id, person_id=visit.person.id, follows=None)


async def _conversation(visit: Visit, said: Said) -> Conversation | None:
    try:
        return await conversations.current(visit)
    except (AgentError, Refused):
        if await is_awaited(visit, said):  # An answer to a workflow needs no agent.
            return None
        raise


def _latest(chat: Chat) -> Select[Run]:
    return select(Run).filter_by(chat_id=chat.id).order_by(Run.id.desc()).limit(1)


def _continues(last: Run, visit: Visit, conversation: Conversation | None) -> bool:
    """Whether this message is more of the last turn, even of one refused for its length."""
    same = last.person_id == visit.person.id and last.conversation is conversation
    open_ = last.state == RunState.QUEUED or len(last.goal) > MAX_TURN_LENGTH
    # Telegram's dates are whole seconds. After an outage everything arrives at once.
    sent_together = visit.event.at - last.created_at <= timedelta(seconds=1)
    in_album = isinstance(visit.event, Said) and visit.event.in_album and bool(last.unread)
    return same and open_ and (sent_together or in_album)


async def new_run(visit: Visit, state: RunState, goal: str) -> Run:
    counts = select(func.count(), func.count().filter(Run.person_id == visit.person.id))
    everyones, theirs = (await visit.tx.execute(counts.where(_LIVE))).one()
    if theirs >= MAX_TURNS_EACH:
        raise Refused(t("limit.turns", limit=MAX_TURNS_EACH))
    if state == RunState.QUEUED and everyones >= visit.house.queue.limit:
        raise Refused(t("limit.queue"))
    run = Run(
        chat=visit.chat,
        person=visit.person,
        state=state,
        goal=goal,
        steps=[],
        unread=[],
        created_at=visit.event.at,
    )
    visit.tx.add(run)
    return run
