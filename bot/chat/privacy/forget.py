"""/forget: the question, and the rows that go at the tap. `Eraser` sees to the files."""

from sqlalchemy import delete, select

from bot.chat import handoff
from bot.chat.context import Visit
from bot.chat.privacy.purge import purge
from bot.locales import joined, t
from bot.runtime import approvals, run_log
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.base import now
from bot.store.outbox import Button
from bot.store.tables import (
    Approval,
    Erasure,
    Fact,
    Run,
    RunState,
    StepState,
)
from bot.store.user_data import Scope

_ENDED = RunState.DONE, RunState.CAPPED, RunState.STOPPED, RunState.FAILED, RunState.UNDONE


async def forget(visit: Visit, _: str) -> None:
    visit.require_privacy()
    asked = any(each.expires_at for each in await _pending(visit))
    lines = [
        t("forget.ask"),
        t("forget.withdraws") if asked else None,
        t("forget.ends_handoff") if await handoff.of(visit.tx, visit.person.id) else None,
        t("forget.remains"),
    ]
    buttons = [
        Button(t("forget.erase"), ("erase", visit.person.id), "danger"),
        Button(t("run.cancel"), ("keep",)),
    ]
    outbox.send(visit.tx, visit.chat, joined(lines, "\n\n"), [buttons], tag=_tag(visit))


async def keep(visit: Visit) -> None:
    await outbox.revise(visit.tx, _tag(visit), t("forget.kept"))


async def erase(visit: Visit, person_id: int) -> None:
    tx, person = visit.tx, visit.person
    if person.id != person_id:
        raise Refused(t("tap.not_yours"))
    await _wind_up(visit)
    with_admins = await handoff.drop(tx, person.id)
    person.name, person.username, person.forgotten_at = "", None, now()
    await tx.execute(delete(Fact).filter_by(person_id=person.id))
    await outbox.revise(tx, _tag(visit), t("forget.begun"))
    await purge(tx, Scope(person.id), spared=[_tag(visit)])
    tx.add(Erasure(chat_id=visit.chat.id, person_id=person.id))
    if with_admins:
        await people.tell_admins(tx, t("handoff.left", who=people.named(person)))


async def _wind_up(visit: Visit) -> None:
    """End all that they have begun. What follows from an approval is owed to them, and goes on."""
    for approval in await _pending(visit):
        if approval.expires_at:
            await visit.house.approvals.withdraw(visit.tx, approval.id, visit.person)
    theirs = select(Run).filter_by(person_id=visit.person.id, follows=None)
    for run in list(await visit.tx.scalars(theirs.where(Run.state.not_in(_ENDED)))):
        under_way = StepState.APPROVED, StepState.STARTED, StepState.WAITING
        if any(step.kind == "call" and step.state in under_way for step in run.steps):
            raise Refused(t("forget.under_way"))
        visit.house.live.dismiss(run.id)
        await run_log.end(visit.tx, run, RunState.STOPPED)


async def _pending(visit: Visit) -> list[Approval]:
    return [a for a in await approvals.pending(visit.tx) if a.person_id == visit.person.id]


def _tag(visit: Visit) -> str:
    return f"forget:{visit.person.id}"
