"""Decides who may use the bot, and lets admins change that in the chat."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, or_, select

from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.chat.handoffs import handoff
from bot.chat.staff import prompts
from bot.clock import now
from bot.locales import Text, joined, t
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.chat_key import PUBLIC_CHANNELS
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Invitation, Person, Role

INVITATION_DAYS = 7
PEOPLE_SHOWN = 12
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
        await request_access(ctx.tx, person)
    ctx.reply(
        t(
            "access.asked" if person.role == Role.REQUESTED else "access.closed",
            id=person.external_id,
        )
    )
    return False


async def request_access(tx: Tx, person: Person) -> None:
    text, buttons = request_card(person)
    await people.tell_admins(
        tx, text, buttons, tag=tag(person), data_subject=person.id, staff=False
    )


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
    return None if await people.admins(tx) else _new_invitation(tx, Role.ADMIN)


async def invite(ctx: HandlerContext, word: str) -> None:
    """Handle /invite. A bot that is open to all needs no members, so it invites only staff."""
    if ctx.services.open_access or word.strip().lower() == Role.STAFF:
        await invite_staff(ctx)
        return
    text = t("access.invitation", link=_new_link(ctx, Role.MEMBER), days=INVITATION_DAYS)
    buttons = [[Button(t("access.invite_staff"), ("invite_staff",))]]
    outbox.send(ctx.tx, ctx.chat, text, buttons, data_subject=ctx.person.id, admins_only=True)


async def invite_staff(ctx: HandlerContext) -> None:
    """Send an admin a link that makes its user staff. Nobody in a group may see it."""
    link = _new_link(ctx, Role.STAFF)
    ctx.require_privacy()
    ctx.reply_to_admins(t("access.staff_invitation", link=link, days=INVITATION_DAYS))


async def list_people(ctx: HandlerContext, search: str) -> None:
    ctx.require_admin_chat()
    query = select(Person).where(Person.channel.in_([ctx.chat.channel, *PUBLIC_CHANNELS]))
    if search := search.removeprefix("@")[:64]:
        fields = Person.name, Person.username, Person.external_id
        query = query.where(or_(*(each.icontains(search, autoescape=True) for each in fields)))
    query = query.order_by(Person.configured.desc(), Person.role, Person.name)
    found = (await ctx.tx.scalars(query.limit(PEOPLE_SHOWN + 1))).all()
    buttons = [
        [
            Button(
                joined(
                    [people.marked(each, each.name or each.external_id), _role_label(each)], " · "
                ),
                ("person", each.id),
            )
        ]
        for each in found[:PEOPLE_SHOWN]
    ]
    head = "people.none" if not found else "people.some" if found[PEOPLE_SHOWN:] else "people.all"
    outbox.send(ctx.tx, ctx.chat, t(head), buttons, tag=LIST_TAG, admins_only=True)


async def show_person(ctx: HandlerContext, person_id: int) -> None:
    ctx.require_admin_chat()
    person = await ctx.tx.get_one(Person, person_id)
    buttons = [
        [Button(t(f"people.make_{role}"), ("role", person.id, role))]
        for role in _possible_roles(ctx, person)
        if role != person.role
    ]
    buttons = [_limit_buttons(person), *buttons]
    text = joined([people.named(person), _role_label(person)])
    outbox.send(
        ctx.tx, ctx.chat, text, buttons, tag=tag(person), data_subject=person.id, admins_only=True
    )


async def set_role(ctx: HandlerContext, person_id: int, role: str) -> None:
    ctx.require_admin()
    person = await ctx.tx.get_one(Person, person_id)
    if person.configured:
        raise Refused(t("people.configured"))
    if role not in _possible_roles(ctx, person):
        raise Refused(t("tap.stale"))
    person.role, person.limits = role, None
    if not await people.admins(ctx.tx):
        raise Refused(t("people.last_admin"))
    change = t("people.changed", role=_role_label(person), by=people.named(ctx.person))
    next_step = t("people.no_limit") if role == Role.STAFF else None
    text = joined([people.named(person), change, next_step])
    await outbox.edit_tagged(ctx.tx, tag(person), text, [_limit_buttons(person)])
    if role == Role.BLOCKED:
        await handoff.drop(ctx.tx, person.id)
    elif role != Role.STRANGER:
        outbox.send(ctx.tx, await people.private_chat(ctx.tx, person), t(f"access.now_{role}"))


async def set_limit(ctx: HandlerContext, person_id: int) -> None:
    """Start the question about a limit, which is the shop's because it is about money."""
    ctx.require_admin_chat()
    question = ctx.services.registry.workflow("staff_limit", builtin=True)
    assert question
    await prompts.start(ctx, question, str(person_id), person_id)


def _possible_roles(ctx: HandlerContext, person: Person) -> Sequence[Role]:
    if ctx.services.mailbox.capabilities(person.channel).public:
        return Role.STRANGER, Role.BLOCKED
    return () if person.configured else (Role.MEMBER, Role.STAFF, Role.ADMIN, Role.BLOCKED)


def _limit_buttons(person: Person) -> list[Button]:
    is_limited = person.acting_role == Role.STAFF
    return [Button(t("people.set_limit"), ("limit", person.id))] if is_limited else []


def _new_link(ctx: HandlerContext, role: Role) -> str:
    ctx.require_admin_chat()
    if not ctx.services.mailbox.link:
        raise Refused(t("access.no_link"))
    return f"{ctx.services.mailbox.link}?start={_new_invitation(ctx.tx, role)}"


def _new_invitation(tx: Tx, role: Role) -> str:
    code = secrets.token_hex(16)
    tx.add(Invitation(code=code, role=role, expires_at=now() + timedelta(days=INVITATION_DAYS)))
    return code


async def _redeem_invitation(ctx: HandlerContext) -> None:
    event, person = ctx.event, ctx.person
    if (
        not (isinstance(event, MessageReceived) and event.text.startswith("/start "))
        or person.is_admin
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
    if buttons := _limit_buttons(person):
        news = joined([t("people.joined_staff", who=people.named(person)), t("people.no_limit")])
        await people.tell_admins(
            ctx.tx, news, [buttons], tag=tag(person), data_subject=person.id, staff=False
        )


def _role_label(person: Person) -> dict[str, str]:
    return t("role.configured" if person.configured else f"role.{person.role}")


def tag(person: Person) -> str:
    return f"person:{person.id}"
