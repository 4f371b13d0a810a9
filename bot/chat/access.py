"""Decides who may use the bot: by their role, by an invitation, or by asking the admins."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select

from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.clock import now
from bot.locales import Text, joined, t
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Invitation, Person, Role

INVITATION_DAYS = 7
LIST_TAG = "people"
"""Messages that list people by name have this tag, so that /forget can delete them."""


async def admit(ctx: HandlerContext) -> bool:
    """Return whether to handle the event. A stranger is answered here, and never by the model."""
    person = ctx.person
    if person.role == Role.BLOCKED and not person.configured:
        return False
    if ctx.channel.public:  # An invitation counts for nothing here, so nobody becomes staff.
        return True
    await _redeem_invitation(ctx)
    if ctx.services.open_access or person.is_staff or person.role == Role.MEMBER:
        return True
    if person.role == Role.STRANGER and await people.admins(ctx.tx):
        person.role = Role.REQUESTED
        text, buttons = request_card(person)
        await people.tell_admins(
            ctx.tx, text, buttons, tag=tag(person), data_subject=person.id, staff=False
        )
    answer = "access.asked" if person.role == Role.REQUESTED else "access.closed"
    ctx.reply(t(answer, id=person.external_id))
    return False


def request_card(person: Person) -> tuple[Text, outbox.Keyboard]:
    buttons = [
        Button(t("access.allow"), ("role", person.id, Role.MEMBER), "success"),
        Button(t("access.block"), ("role", person.id, Role.BLOCKED), "danger"),
    ]
    return t("access.knock", who=people.named(person)), [buttons]


async def access_requests(tx: Tx) -> Sequence[Person]:
    return (await tx.scalars(select(Person).filter_by(role=Role.REQUESTED, configured=False))).all()


async def first_admin_code(tx: Tx) -> str | None:
    """Return a new one-time code that makes its user an admin, or None if there is an admin.

    Earlier codes of this kind stop working.
    """
    await tx.execute(delete(Invitation).filter_by(role=Role.ADMIN))
    return None if await people.admins(tx) else new_invitation(tx, Role.ADMIN)


def limit_buttons(person: Person) -> list[Button]:
    is_limited = person.acting_role == Role.STAFF
    return [Button(t("people.set_limit"), ("limit", person.id))] if is_limited else []


def new_invitation(tx: Tx, role: Role) -> str:
    code = secrets.token_hex(16)
    tx.add(Invitation(code=code, role=role, expires_at=now() + timedelta(days=INVITATION_DAYS)))
    return code


async def _redeem_invitation(ctx: HandlerContext) -> None:
    event, person = ctx.event, ctx.person
    if person.is_admin or not (
        isinstance(event, MessageReceived) and event.text.startswith("/start ")
    ):
        return
    invitation = await ctx.tx.get(Invitation, event.text.removeprefix("/start ").strip())
    if invitation is None or invitation.expires_at <= now() or invitation.role == person.role:
        return
    if person.is_staff and invitation.role == Role.MEMBER:
        return
    person.role = invitation.role
    await ctx.tx.delete(invitation)
    await outbox.edit_tagged(ctx.tx, tag(person))
    if person.is_staff:
        ctx.reply(t(f"access.now_{person.role}"))
    if buttons := limit_buttons(person):
        news = joined([t("people.joined_staff", who=people.named(person)), t("people.no_limit")])
        await people.tell_admins(
            ctx.tx, news, [buttons], tag=tag(person), data_subject=person.id, staff=False
        )


def tag(person: Person) -> str:
    return f"person:{person.id}"
