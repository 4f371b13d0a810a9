"""Tells which order a customer's messages were about."""

from sqlalchemy import select

from bot.api import Context, tool
from bot.runtime import steps
from bot.runtime.dialogue import said
from bot.runtime.dialogue.said import Said
from bot.shop.orders import extract, lookup
from bot.store.database import Tx
from bot.store.tables import Run, StepState


def looked_up(run: Run) -> set[str]:
    """Return the order numbers that a run has given to the shop's tools."""
    given = (call.arguments.get("order") for _, call in steps.calls(run) if call.builtin)
    return {number for number in given if isinstance(number, str)}


@tool(read_only=True)
async def unrelated_messages(ctx: Context, order: str) -> list[str]:
    """Return the messages around this run, and the refs of files, that were about other orders."""
    async with ctx.read() as tx:
        return await unrelated(tx, ctx, order)


async def unrelated(tx: Tx, ctx: Context, order: str) -> list[str]:
    """Search the runs on both sides, because an open question also keeps later messages."""
    run = await tx.get_one(Run, ctx.run_id)
    words, refs, seen = set[str](), set[str](), set[str]()
    for earlier in reversed(await said.earlier_runs(tx, run)):
        told, files = Said.so_far(earlier), _files_of(earlier)
        if await _is_about_another(tx, earlier, order):
            words |= {told.opening, *told.after}
            refs |= files - seen  # A run also has the files of the runs before it.
        elif earlier.workflow != said.ADD_REMARK:
            words.discard(told.opening)
        seen |= files
    theirs = select(Run).filter_by(chat_id=run.chat_id, person_id=run.person_id)
    for later in list(await tx.scalars(theirs.where(Run.id > run.id).limit(said.RECENT_RUNS))):
        if await _is_about_another(tx, later, order):
            words.add(Said.at_start(later).opening)
    return sorted(words | refs)


def _files_of(run: Run) -> set[str]:
    """A file that came while a question stayed open may belong to the next matter."""
    told = Said.at_start(run)
    for step in run.steps:
        told = told.with_step(step) if step.state == StepState.OK else told
    return {file.ref for file in told.files}


async def _is_about_another(tx: Tx, run: Run, order: str) -> bool:
    """A number that is no order is a slip or a quantity, and does not count."""
    numbers = looked_up(run) or extract.order_numbers(run.input_text)
    named = [found for number in numbers if (found := await lookup.find(tx, number))]
    return bool(named) and await lookup.find(tx, order) not in named
