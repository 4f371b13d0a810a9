"""Starts runs from messages and taps, and passes answers to the runs that asked."""

from dataclasses import asdict, dataclass
from datetime import timedelta

from sqlalchemy import Select, bindparam, func, select

from bot.chat import conversations
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.chat.scheduling import SPLIT_LENGTH
from bot.locales import t
from bot.runtime import lifecycle, run_questions
from bot.runtime.actions import ANYTHING, Attachment
from bot.runtime.agents.schema import AgentError
from bot.runtime.dialogue import said
from bot.runtime.prompt import history
from bot.runtime.recovery import set_aside
from bot.runtime.steps import QuestionStep
from bot.runtime.tools import effects
from bot.runtime.tools.definition import Refused
from bot.runtime.workflows.definition import Workflow
from bot.store.tables import RUNNABLE, Chat, Conversation, Run, RunState, StepKind

DEBOUNCE = timedelta(seconds=0.5)
"""Messages this close together are one turn: clients split a long paste without saying so."""
ALBUM_DEBOUNCE_FACTOR = 3
"""The parts of an album may come this many times further apart."""
MAX_TURN_LENGTH = 40_000
MAX_FILES = 10
MAX_TURNS_EACH = 20

_NEWEST_IN_CHAT = (
    select(Run.id, Run.start_at)
    .where(Run.chat_id == bindparam("chat_id"))
    .order_by(Run.id.desc())
    .limit(1)
    .subquery()
)
_BACKLOG = (
    select(
        func.count(),
        func.count().filter(Run.person_id == bindparam("person_id")),
        func.count().filter(~Chat.private),
        func.count().filter(~Chat.private, Chat.external_id == bindparam("external_id")),
        select(_NEWEST_IN_CHAT.c.id)
        .where(_NEWEST_IN_CHAT.c.start_at > bindparam("received_at"))
        .scalar_subquery(),
    )
    .join_from(Run, Chat)
    .where(Run.state.in_(RUNNABLE))
)


@dataclass(frozen=True)
class _Backlog:
    """The backlog counts the runs that are queued or running."""

    everyones: int
    own: int
    in_all_groups: int
    in_this_group: int
    incomplete_run_id: int | None
    """The chat's newest run, if a further message can still join it."""

    @classmethod
    async def read(cls, ctx: HandlerContext) -> "_Backlog":
        chat = {"chat_id": ctx.chat.id, "external_id": ctx.chat.external_id}
        keys = {**chat, "person_id": ctx.person.id, "received_at": ctx.received_at}
        return cls(*(await ctx.tx.execute(_BACKLOG, keys)).one())

    def is_full(self, limit: int, *, private: bool) -> bool:
        """Return whether the queue has no room for this chat.

        One group may use a quarter of the queue, and all groups together half, so that groups
        cannot crowd out private chats.
        """
        groups_full = self.in_this_group >= limit / 4 or self.in_all_groups >= limit / 2
        return self.everyones >= limit or (groups_full and not private)


async def take_turn(ctx: HandlerContext, message: MessageReceived) -> None:
    """Queue a message as a new turn, or add it to the turn that it continues."""
    file = message.attachment
    if file and await _take_file(ctx, message, file):
        return
    if not (file or message.text.strip()):
        return
    conversation = await _conversation(ctx, message)
    backlog = await _Backlog.read(ctx)
    last = await ctx.tx.get(Run, backlog.incomplete_run_id) if backlog.incomplete_run_id else None
    part = message.remote_id, len(message.text)
    if last and _continues(ctx, last, conversation) and not await _is_whole_answer(ctx, last):
        run = last
        if run.state == RunState.QUEUED:
            run.input_text = "\n".join(filter(None, [run.input_text, message.text]))
            run.parts = [*run.parts, part]
            run.quote = run.quote or effects.without_note(message.quote)
    else:
        run = await new_run(ctx, RunState.QUEUED, message.text, backlog)
        run.conversation, run.quote = conversation, effects.without_note(message.quote)
        run.parts, run.offers_comparison = [part], conversations.offers_comparison(ctx)
    if conversation and message.text.strip():
        history.set_title(conversation, message.text)
    if file:
        if len(run.pending_attachments) == MAX_FILES:
            raise Refused(t("limit.files", limit=MAX_FILES))
        run.pending_attachments = [*run.pending_attachments, asdict(file)]
    run.created_at = message.at
    run.start_at = ctx.received_at + DEBOUNCE * (ALBUM_DEBOUNCE_FACTOR if message.in_album else 1)
    if run.state == RunState.QUEUED and len(run.input_text) > MAX_TURN_LENGTH:
        await ctx.tx.flush()
        refusal = t("limit.length", limit=MAX_TURN_LENGTH)
        await lifecycle.end(ctx.tx, run, RunState.FAILED, notice=refusal)


async def start_workflow(
    ctx: HandlerContext,
    text: str,
    *,
    workflow: Workflow,
    file: Attachment | None = None,
    subject_id: int | None = None,
) -> None:
    conversations.disclose_workflow(ctx, workflow.name)
    run = await new_run(ctx, RunState.READY, text)
    run.workflow, run.attachment = workflow.name, asdict(file) if file else None
    run.builtin_workflow, run.subject_id = workflow.builtin, subject_id
    if isinstance(ctx.event, MessageReceived):
        run.quote = effects.without_note(ctx.event.quote)
    await ctx.tx.flush()
    if workflow.command and not workflow.admins_only:
        await said.carry_over(ctx.tx, run)
    if workflow.private:
        await lifecycle.go_private(ctx.tx, run)


async def answer(ctx: HandlerContext, run_id: int, step_id: int, choice: str) -> None:
    run = await ctx.tx.get_one(Run, run_id)
    if run.person_id != ctx.person.id:
        raise Refused(t("tap.not_yours"))
    if run.state != RunState.ASKING or run.steps[-1].id != step_id:
        raise Refused(t("tap.stale"))
    await run_questions.answer(ctx.tx, run, choice)


async def is_awaited(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Return whether a run waits for this message, or is between two photos of an album."""
    photo = message.attachment is not None and message.attachment.is_kept
    states = [RunState.ASKING, RunState.READY] if photo else [RunState.ASKING]
    runs = await ctx.tx.scalars(own(ctx).where(Run.state.in_(states)))
    return any(
        run_questions.awaits(
            run, QuestionStep.of(run.steps[-1]), message.text, ctx.sent_at, photo=photo
        )
        for run in runs
        if run.steps and run.steps[-1].kind == StepKind.ASK
    )


async def close_questions(ctx: HandlerContext) -> bool:
    """Close the person's questions that wait for typed answers. Return whether there were any.

    Nothing is closed while one of their messages is queued, because it may be the answer.
    """
    if await ctx.tx.scalar(own(ctx).filter_by(state=RunState.QUEUED).limit(1)):
        return False
    asking = await run_questions.open_questions(ctx.tx, ctx.chat.id, ctx.person.id)
    for run in asking:
        await lifecycle.end(ctx.tx, run, RunState.STOPPED)
    return bool(asking)


async def say(ctx: HandlerContext, conversation_id: int, text: str) -> None:
    """Take a tap as a message with this text, such as the label of a procedure's button."""
    if ctx.handoff or (conversation := await conversations.current(ctx)).id != conversation_id:
        raise Refused(t("tap.stale"))
    same = own(ctx).filter_by(conversation_id=conversation_id, input_text=text)
    if await ctx.tx.scalar(same.where(Run.state.in_(RUNNABLE)).limit(1)):
        return  # The person has tapped again while they wait for the reply.
    run = await new_run(ctx, RunState.QUEUED, text)
    run.conversation = conversation
    history.set_title(conversation, text)


async def cannot_share_contact(ctx: HandlerContext) -> None:
    """Handle a tap that arrives only from a channel that knows no phone numbers."""
    raise Refused(t("tap.no_contact"))


async def try_again(ctx: HandlerContext, run_id: int, key: str) -> None:
    await set_aside.try_again(ctx.tx, ctx.person, run_id, key)


async def _take_file(ctx: HandlerContext, message: MessageReceived, file: Attachment) -> bool:
    if file.is_kept and await is_awaited(ctx, message):
        run = await new_run(ctx, RunState.QUEUED, message.text)
        run.attachment = asdict(file)
        return True
    for workflow in ctx.services.registry.workflows.values():
        if workflow.allows(ctx.person.acting_role) and file.name.lower().endswith(workflow.opens):
            await start_workflow(ctx, message.text, workflow=workflow, file=file)
            return True
    return False


def own(ctx: HandlerContext) -> Select[Run]:
    """Select the person's runs in this chat, except follow-up runs, which they cannot stop."""
    return select(Run).filter_by(
        chat_id=ctx.chat.id, person_id=ctx.person.id, parent_approval_id=None
    )


async def latest(ctx: HandlerContext) -> Run | None:
    return await ctx.tx.scalar(own(ctx).order_by(Run.id.desc()).limit(1))


async def _conversation(ctx: HandlerContext, message: MessageReceived) -> Conversation | None:
    try:
        return await conversations.current(ctx)
    except (AgentError, Refused):
        if await is_awaited(ctx, message):  # An answer to a workflow needs no agent.
            return None
        raise


def _continues(ctx: HandlerContext, last: Run, conversation: Conversation | None) -> bool:
    """Return whether this message continues the last turn, even one refused for its length."""
    is_same = last.person_id == ctx.person.id and last.conversation is conversation
    is_open = last.state == RunState.QUEUED or len(last.input_text) > MAX_TURN_LENGTH
    # Telegram's dates are whole seconds. After an outage everything arrives at once.
    sent_together = ctx.event.at - last.created_at <= timedelta(seconds=1)
    in_album = ctx.message.in_album and bool(last.pending_attachments)
    return is_same and is_open and (sent_together or in_album)


async def _is_whole_answer(ctx: HandlerContext, turn: Run) -> bool:
    """Return whether the turn already has what a question asked for, such as an order number."""
    asking = await run_questions.open_questions(ctx.tx, ctx.chat.id, ctx.person.id)
    return len(turn.input_text) < SPLIT_LENGTH and any(
        question.expects != ANYTHING
        and question.is_answered_by(turn.input_text, turn.sent_at, photo=False)
        for question in map(run_questions.question_of, asking)
    )


async def new_run(
    ctx: HandlerContext, state: RunState, input_text: str, backlog: _Backlog | None = None
) -> Run:
    """Add a run, or refuse if too many wait. A command or an answer needs no place in the queue."""
    backlog = backlog or await _Backlog.read(ctx)
    if backlog.own >= MAX_TURNS_EACH:
        raise Refused(t("limit.turns", limit=MAX_TURNS_EACH))
    full = backlog.is_full(ctx.services.queue.limit, private=ctx.chat.private)
    if state == RunState.QUEUED and full and not await _may_be_an_answer(ctx):
        raise Refused(t("limit.queue"))
    run = Run(
        chat=ctx.chat,
        person=ctx.person,
        state=state,
        input_text=input_text,
        steps=[],
        pending_attachments=[],
        created_at=ctx.event.at,
    )
    ctx.tx.add(run)
    return run


async def _may_be_an_answer(ctx: HandlerContext) -> bool:
    """Return whether a question awaits this message, or a running workflow may be about to ask."""
    if not isinstance(ctx.event, MessageReceived):
        return False
    at_work = own(ctx).filter_by(state=RunState.READY).where(Run.workflow.is_not(None))
    return await is_awaited(ctx, ctx.event) or await ctx.tx.scalar(at_work.limit(1)) is not None
