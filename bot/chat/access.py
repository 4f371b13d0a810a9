"""Who may use the bot, and how admins change that from a phone."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import String, cast, delete, or_, select

from bot.chat import handoff
from bot.chat.context import Visit
from bot.chat.events import Said
from bot.locales import joined, t
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.base import now
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Chat, Invitation, Person, Role

INVITATION_DAYS = 7
PEOPLE_SHOWN = 12
LISTS = "people"
"""The tag of the messages that list people by name."""


async def admit(visit: Visit) -> bool:
    """Whether the event may be handled. A stranger is answered here, and never by the model."""
    person = visit.person
    if person.role == Role.BLOCKED and not person.configured:
        return False
    await _redeem(visit)
    if visit.house.open_access or person.is_admin or person.role == Role.MEMBER:
        return True
    if person.role == Role.STRANGER and await people.admins(visit.tx):
        person.role = Role.ASKED
        await knock(visit.tx, person)
    visit.reply(t("access.asked" if person.role == Role.ASKED else "access.closed", id=person.id))
    return False


async def knock(tx: Tx, person: Person, chat: Chat | None = None) -> None:
    buttons = [
        Button(t("access.allow"), ("role", person.id, Role.MEMBER), "success"),
        Button(t("access.block"), ("role", person.id, Role.BLOCKED), "danger"),
    ]
    text = t("access.knock", who=people.named(person))
    await people.tell_admins(tx, text, [buttons], tag=_tag(person), chat=chat, about=person.id)


async def at_the_door(tx: Tx) -> Sequence[Person]:
    return (await tx.scalars(select(Person).filter_by(role=Role.ASKED, configured=False))).all()


async def first_admin_code(tx: Tx) -> str | None:
    """While there is no admin: a fresh one-time code that makes one. Earlier ones die."""
    await tx.execute(delete(Invitation).filter_by(role=Role.ADMIN))
    return None if await people.admins(tx) else _invitation(tx, Role.ADMIN)


async def invite(visit: Visit, _: str) -> None:
    visit.require_admin_in_confidence()
    if not visit.house.post.link:
        raise Refused(t("access.no_link"))
    link = f"{visit.house.post.link}?start={_invitation(visit.tx, Role.MEMBER)}"
    visit.confide(t("access.invitation", link=link, days=INVITATION_DAYS))


async def list_people(visit: Visit, search: str) -> None:
    visit.require_admin_in_confidence()
    query = select(Person).filter_by(channel=visit.chat.channel)
    if search := search.removeprefix("@")[:64]:
        fields = Person.name, Person.username, cast(Person.id, String)
        query = query.where(or_(*(each.icontains(search, autoescape=True) for each in fields)))
    query = query.order_by(Person.configured.desc(), Person.role, Person.name)
    found = (await visit.tx.scalars(query.limit(PEOPLE_SHOWN + 1))).all()
    buttons = [
        [Button(joined([each.name or str(each.id), _standing(each)], " · "), ("person", each.id))]
        for each in found[:PEOPLE_SHOWN]
    ]
    head = "people.none" if not found else "people.some" if found[PEOPLE_SHOWN:] else "people.all"
    outbox.send(visit.tx, visit.chat, t(head), buttons, tag=LISTS, admins_only=True)


async def show_person(visit: Visit, person_id: int) -> None:
    visit.require_admin_in_confidence()
    person = await visit.tx.get_one(Person, person_id)
    roles = () if person.configured else (Role.MEMBER, Role.ADMIN, Role.BLOCKED)
    buttons = [
        [Button(t(f"people.make_{role}"), ("role", person.id, role))]
        for role in roles
        if role != person.role
    ]
    text = joined([people.named(person), _standing(person)])
    outbox.send(
        visit.tx, visit.chat, text, buttons, tag=_tag(person), about=person.id, admins_only=True
    )


async def set_role(visit: Visit, person_id: int, role: str) -> None:
    visit.require_admin()
    person = await visit.tx.get_one(Person, person_id)
    if person.configured:
        raise Refused(t("people.configured"))
    person.role = role
    if not await people.admins(visit.tx):
        raise Refused(t("people.last_admin"))
    change = t("people.changed", role=_standing(person), by=people.named(visit.person))
    await outbox.revise(visit.tx, _tag(person), joined([people.named(person), change]))
    if role == Role.BLOCKED:
        await handoff.drop(visit.tx, person.id)
    else:
        outbox.send(visit.tx, await people.private_chat(visit.tx, person), t(f"access.now_{role}"))


def _invitation(tx: Tx, role: Role) -> str:
    code = secrets.token_hex(16)
    tx.add(Invitation(code=code, role=role, expires_at=now() + timedelta(days=INVITATION_DAYS)))
    return code


async def _redeem(visit: Visit) -> None:
    event, person = visit.event, visit.person
    if not (isinstance(event, Said) and event.text.startswith("/start ")) or person.is_admin:
        return
    invitation = await visit.tx.get(Invitation, event.text.removeprefix("/start ").strip())
    if invitation and invitation.expires_at > now() and invitation.role != person.role:
        person.role = invitation.role
        await visit.tx.delete(invitation)
        await outbox.revise(visit.tx, _tag(person))
        if person.is_admin:
            visit.reply(t("access.now_admin"))


def _standing(person: Person) -> dict[str, str]:
    return t("role.configured" if person.configured else f"role.{person.role}")


def _tag(person: Person) -> str:
    return f"person:{person.id}"
