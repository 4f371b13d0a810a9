"""The tools that read and change the clinic's diary."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import delete, select, update

from bot.api import Card, Context, Refused, Report, Verdict, hand_over, quoted, tool

from .clinic_diary import Appointment, opening_times, spelt


@dataclass(frozen=True)
class Visit:
    patient: str
    kind: str
    starts_at: datetime


@tool(read_only=True)
async def free_times(ctx: Context) -> list[datetime]:
    """List the times at which the clinic can see a patient."""
    async with ctx.read() as session:
        held = select(Appointment.starts_at).where(Appointment.starts_at > ctx.now())
        taken = set(await session.scalars(held))
    return [each for each in opening_times(ctx.now()) if each.astimezone(UTC) not in taken]


@tool(read_only=True)
async def visits(ctx: Context, everyones: bool = False) -> dict[str, Visit]:
    """List the user's coming appointments, by key. An admin can list everyone's."""
    coming = select(Appointment).where(Appointment.confirmed, Appointment.starts_at > ctx.now())
    if not (everyones and ctx.user.is_admin):
        coming = coming.filter_by(user_id=ctx.user.id)
    async with ctx.read() as session:
        rows = await session.scalars(coming.order_by(Appointment.starts_at))
        return {row.key: Visit(row.patient, row.kind, row.starts_at) for row in rows}


@tool(needs_approval=True, repeatable=True)
async def book_visit(ctx: Context, visit: Visit) -> Report:
    """Book an appointment."""
    async with ctx.write() as session:
        await session.execute(update(Appointment).filter_by(key=ctx.key).values(confirmed=True))
    return Report(
        user=f"You are booked for {spelt(visit.starts_at)}. /appointments lets you cancel.",
        admins="It is in the /diary.",
    )


@book_visit.on_request
async def hold_the_time(ctx: Context, visit: Visit) -> Card:
    async with ctx.write() as session:
        taken = await session.scalar(select(Appointment).filter_by(starts_at=visit.starts_at))
        if taken or visit.starts_at <= ctx.now():
            raise Refused("Sorry, that time is no longer free.")
        session.add(Appointment(key=ctx.key, user_id=ctx.user.id, **vars(visit)))
    return Card(
        f"an appointment on {spelt(visit.starts_at)}",
        f"{visit.kind} for {quoted(visit.patient)}.\nApprove puts it in the diary.",
    )


@book_visit.on_decision
async def keep_or_release(ctx: Context, verdict: Verdict, visit: Visit) -> None:
    if verdict != Verdict.APPROVED:
        async with ctx.write() as session:
            await session.execute(delete(Appointment).filter_by(key=ctx.key))
    elif visit.starts_at <= ctx.now():
        raise Refused("That time has passed.")


@tool(repeatable=True)
async def cancel_visit(ctx: Context, key: str) -> None:
    """Cancel an appointment of the user's own or, for an admin, anyone's."""
    async with ctx.write() as session:
        row = await session.get(Appointment, key)
        if row is None:  # It has been cancelled already.
            return
        if row.user_id != ctx.user.id and not ctx.user.is_admin:
            raise Refused("That appointment is not yours.")
        if row.starts_at <= ctx.now():
            raise Refused("That time has passed.")
        # The message is in the same transaction, so a second attempt does not send it again.
        await session.delete(row)
        when = spelt(row.starts_at)
        if row.user_id == ctx.user.id:
            await ctx.tell_admins(f"{quoted(row.patient)} has cancelled {when}.")
        else:
            await ctx.tell(row.user_id, f"Sorry, we had to cancel {when}. /book finds a new time.")


@tool(repeatable=True)
async def call_reception(ctx: Context) -> None:
    """Hand the chat to the clinic's staff."""
    await hand_over(ctx)
