"""Makes a restored database safe to run.

Any work that was unfinished in the backup may have continued after the backup was made.
"""

from datetime import timedelta

from sqlalchemy import delete, select, update

from bot.clock import now
from bot.locales import t
from bot.runtime import approvals, lifecycle, steps
from bot.runtime.approvals import cards, deadlines
from bot.runtime.steps import open_calls
from bot.store import outbox, people, sequences
from bot.store.database import Tx
from bot.store.tables import (
    RUNNABLE,
    UNFINISHED,
    ChannelHeartbeat,
    Chat,
    Incoming,
    Invitation,
    Outgoing,
    Run,
    RunState,
    StepState,
)

ID_GAP = 1_000_000


async def make_safe(tx: Tx, lifetime: timedelta) -> int:
    """End or flag the unfinished work, and return how many cards wait for an admin.

    Each waiting request gets a new deadline, `lifetime` from now.
    """
    await _skip_ids(tx)
    await tx.execute(delete(Invitation))  # An invitation works once, and may have been used.
    # The first start would otherwise detect an outage, and send the cards again.
    await tx.execute(delete(ChannelHeartbeat))
    await _drop_events(tx)
    working = Run.state.in_([*UNFINISHED, RunState.ASKING])
    for run in list(await tx.scalars(select(Run).where(working))):
        if _was_approved_or_waits(run):
            _mark_restored(run)
        else:
            unanswered = t("run.restored") if run.state in RUNNABLE else None
            await lifecycle.end(tx, run, RunState.STOPPED, notice=unanswered)
    return await _show_again(tx, lifetime)


async def _skip_ids(tx: Tx) -> None:
    """Advance the id sequences, so that a button sent after the backup matches no new row."""
    connection = await tx.connection()
    ids = {
        table: last + ID_GAP for table, last in (await connection.run_sync(sequences.read)).items()
    }
    # A button's data holds its message's id. Using the clock also gives two restores of the same
    # backup different ids.
    messages = Outgoing.__tablename__
    ids[messages] = max(ids[messages], int(now().timestamp() * 1000))
    await connection.run_sync(sequences.advance, ids)


async def _drop_events(tx: Tx) -> None:
    """Drop unhandled events, since one may be a tap on Approve. Their keys stay."""
    same_chat = (Incoming.channel == Chat.channel) & (Incoming.external_id == Chat.external_id)
    waiting = select(Incoming.id).where(same_chat, ~Incoming.handled).exists()
    for chat in await tx.scalars(select(Chat).where(Chat.private, waiting)):
        outbox.send(tx, chat, t("run.restored"))
    await tx.execute(update(Incoming).filter_by(handled=False).values(handled=True, event=""))


def _was_approved_or_waits(run: Run) -> bool:
    """Return whether a run may continue, because it is approved or suspended.

    Any other run could repeat, under a new idempotency key, an action taken after the backup.
    """
    if run.parent_approval_id is not None or run.state == RunState.SUSPENDED:
        return True
    at = open_calls(run)[:1] or run.steps[-1:]
    return any(map(steps.needed_approval, at))


def _mark_restored(run: Run) -> None:
    if (wakes_at := steps.wakes_at(run)) and wakes_at <= now():
        steps.SleepStep.update(run.steps[-1], overdue=True)
    for step in run.steps:
        steps.mark_restored(step)
        if step.state == StepState.APPROVED:
            # As after a crash, the call is repeated with the same key, or reported as unknown.
            step.state = StepState.STARTED


async def _show_again(tx: Tx, lifetime: timedelta) -> int:
    waiting = await approvals.pending(tx)
    if waiting:
        await people.tell_admins(tx, t("pending.restored"))
    for approval in waiting:
        # The card's old copies may show a decision made after the backup, which an admin must
        # check. So those copies are never edited again.
        tag = cards.tag(approval)
        await tx.execute(delete(Outgoing).filter_by(tag=tag, remote_id=None))
        await tx.execute(
            update(Outgoing).filter_by(tag=tag).values(tag=f"{tag}:old", pending=False)
        )
        if approval.is_request:
            await deadlines.schedule(tx, approval, lifetime)
        await cards.show(tx, approval)
    return len(waiting)
