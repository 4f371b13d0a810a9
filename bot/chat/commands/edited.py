"""An edit of the last message answers it again. Any other edit changes nothing that was done."""

from sqlalchemy import select

from bot.chat import conversations, turns
from bot.chat.commands import undoing
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.chat.handoff import relay
from bot.chat.staff import replies
from bot.locales import t
from bot.runtime import lifecycle
from bot.runtime.dialogue import procedure
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Refused
from bot.store.outbox import Button
from bot.store.tables import Run, RunState, StepKind, StepState

TURNS_SEARCHED = 50


async def handle(ctx: HandlerContext, message: MessageReceived) -> None:
    is_command = message.text.lstrip().startswith("/")
    turn = None if is_command else await turn_with(ctx, message.remote_id)
    text, parts = _with_edit(turn, message) if turn else ("", [])
    is_same = turn and text == turn.input_text
    if is_same and not message.attachment:
        return  # Telegram also reports changes that leave the words as they were.
    if not is_command and await relay.take(ctx, message):
        return
    if ctx.person.is_staff and turn is None and not is_command and await replies.edit(ctx, message):
        return
    if turn is None or is_same:  # Only the file can have changed, and a turn keeps its first.
        raise Refused(t("edited.unused"))
    if len(text) > turns.MAX_TURN_LENGTH:
        raise Refused(t("limit.length", limit=turns.MAX_TURN_LENGTH))
    if undoing.has_acted(ctx, turn):
        raise Refused(t("edited.acted"))
    conversation = await conversations.current(ctx)
    later = await _later_turns(ctx, turn)
    answered = any(x.kind == StepKind.ASK and x.state == StepState.OK for x in turn.steps)
    is_last = not answered and all(each.continues for each in later)
    if turn.state == RunState.QUEUED:
        turn.start_at = ctx.received_at + turns.DEBOUNCE  # The worker then reads the run again.
    elif turn.conversation is conversation and is_last:
        for each in *later, turn:
            await _stop_writing(ctx, each)
        for _ in later:
            await undoing.remove(ctx, await undoing.undoable_turn(ctx))
        turn = await undoing.answer_again(ctx, await undoing.undoable_turn(ctx))
    else:
        button = Button(t("edited.answer"), (procedure.SAY, conversation.id, text))
        conversations.send_list(ctx, t("edited.older"), [[button]])
        return
    turn.input_text, turn.parts = text, parts
    await history.reset_title(ctx.tx, turn.conversation or conversation)


async def turn_with(ctx: HandlerContext, remote_id: str) -> Run | None:
    """Return the person's recent turn of which this message is a part."""
    latest = turns.own(ctx).where(Run.state != RunState.UNDONE).order_by(Run.id.desc())
    runs = await ctx.tx.scalars(latest.limit(TURNS_SEARCHED))
    return next((run for run in runs if remote_id in dict(run.parts)), None)


def _with_edit(turn: Run, message: MessageReceived) -> tuple[str, list[tuple[str, int]]]:
    """Return the turn's text and parts, with the edited message in place of its earlier words."""
    rest, texts, parts = turn.input_text, [], []
    for remote_id, length in turn.parts:
        texts.append(message.text if remote_id == message.remote_id else rest[:length])
        parts.append((remote_id, len(texts[-1])))
        rest = rest[length + 1 :] if length else rest
    return "\n".join(filter(None, [*texts, rest])), parts  # The rest is a voice note's transcript.


async def _later_turns(ctx: HandlerContext, turn: Run) -> list[Run]:
    same = select(Run).filter_by(chat_id=ctx.chat.id, conversation_id=turn.conversation_id)
    later = same.where(Run.id > turn.id, Run.state != RunState.UNDONE)
    return list(await ctx.tx.scalars(later.limit(TURNS_SEARCHED)))


async def _stop_writing(ctx: HandlerContext, run: Run) -> None:
    """Stop a reply in progress. A run that is calling tools is left to finish."""
    calls_tools = any(step.kind == StepKind.CALL for step in run.steps)
    if run.state in (RunState.QUEUED, RunState.READY) and not calls_tools:
        ctx.services.progress.dismiss(run.id)
        await lifecycle.end(ctx.tx, run, RunState.STOPPED)
