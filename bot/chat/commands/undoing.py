"""/retry and /undo. Neither repeats nor takes back anything that a turn has done."""

from sqlalchemy import delete, select, update

from bot.chat import conversations, turns
from bot.chat.context import Visit
from bot.locales import quoted, t
from bot.runtime import run_log
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Refused
from bot.store.tables import UNFINISHED, Document, Line, Run, RunState, Step, StepState


async def retry(visit: Visit, _: str) -> None:
    old = await _last_turn(visit)
    first = select(Line).filter_by(conversation_id=old.conversation_id, run_id=old.id)
    line = await visit.tx.scalar(first.order_by(Line.id).limit(1))
    run = await turns.new_run(visit, RunState.QUEUED, old.goal)
    run.conversation, run.quote, run.unread = old.conversation, old.quote, old.unread
    run.images, run.pinned = (line or old).images, (line or old).pinned
    await visit.tx.flush()
    its = update(Document).filter_by(conversation_id=old.conversation_id, run_id=old.id)
    await visit.tx.execute(its.values(run_id=run.id, shown=False))
    await _remove(visit, old)


async def undo(visit: Visit, _: str) -> None:
    old = await _last_turn(visit)
    visit.reply(t("undo.done", words=quoted(old.goal.strip() or "📎", 80)))
    await _remove(visit, old)


async def _last_turn(visit: Visit) -> Run:
    conversation = await conversations.current(visit)
    latest = select(Run).filter_by(conversation_id=conversation.id, chat_id=visit.chat.id)
    latest = latest.where(Run.state != RunState.UNDONE).order_by(Run.id.desc())
    turn = await visit.tx.scalar(latest.limit(1))
    since = turns.own(visit).where(Run.id >= (turn.id if turn else 0)).order_by(Run.id.desc())
    if any(_has_acted(visit, run) for run in await visit.tx.scalars(since.limit(20))):
        raise Refused(t("undo.acted"))
    if turn is None:
        raise Refused(t("undo.nothing"))
    if turn.person_id != visit.person.id:
        raise Refused(t("undo.not_yours"))
    if turn.state in UNFINISHED:
        raise Refused(t("undo.busy"))
    if turn.state == RunState.ASKING:
        await run_log.end(visit.tx, turn, RunState.STOPPED)
    its = select(Line.id).filter_by(conversation_id=conversation.id, run_id=turn.id)
    if await visit.tx.scalar(its.where(Line.id <= conversation.summarised_through).limit(1)):
        raise Refused(t("undo.summarised"))
    return turn


def _has_acted(visit: Visit, run: Run) -> bool:
    tools = visit.house.toolbox.tools
    for step in run.steps:
        if step.kind == "call" and step.state != StepState.TODO:
            tool = tools.get(step.choice["name"])
            if step.choice.get("held") or (tool and not tool.read_only):
                return True
    return False


async def _remove(visit: Visit, run: Run) -> None:
    assert run.conversation
    run.conversation.untidy = True
    for table in Line, Document:
        its = delete(table).filter_by(conversation_id=run.conversation_id, run_id=run.id)
        await visit.tx.execute(its)
    await visit.tx.execute(delete(Step).filter_by(run_id=run.id))
    run.state, run.goal, run.quote, run.images, run.unread = RunState.UNDONE, "", None, [], []
    await history.retitle(visit.tx, run.conversation)
