"""/people and /invite let an admin give people their roles."""

from collections.abc import Sequence

from sqlalchemy import or_, select

from bot.chat import access
from bot.chat.context import HandlerContext
from bot.chat.handoff import handoffs
from bot.chat.staff import admin_group, prompts
from bot.locales import Text, joined, t
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.chat_key import PUBLIC_CHANNELS
from bot.store.outbox import Button
from bot.store.tables import Person, Role

PEOPLE_SHOWN = 12


async def invite(ctx: HandlerContext, word: str) -> None:
    """Handle /invite. A bot that is open to all needs no members, so it invites only staff."""
    if ctx.services.open_access or word.strip().lower() == Role.STAFF:
        await invite_staff(ctx)
        return
    text = t("access.invitation", link=_new_link(ctx, Role.MEMBER), days=access.INVITATION_DAYS)
    buttons = [[Button(t("access.invite_staff"), ("invite_staff",))]]
    ctx.reply(text, buttons, admins_only=True)


async def invite_staff(ctx: HandlerContext) -> None:
    """Send an admin a link that makes its user staff. Nobody in a group may see it."""
    link = _new_link(ctx, Role.STAFF)
    ctx.require_privacy()
    ctx.reply(
        t("access.staff_invitation", link=link, days=access.INVITATION_DAYS), admins_only=True
    )


async def list_people(ctx: HandlerContext, search: str) -> None:
    ctx.require_admin_chat()
    query = select(Person).where(Person.channel.in_([ctx.chat.channel, *PUBLIC_CHANNELS]))
    if search := search.removeprefix("@")[:64]:
        fields = Person.name, Person.username, Person.external_id
        query = query.where(or_(*(each.icontains(search, autoescape=True) for each in fields)))
    query = query.order_by(Person.configured.desc(), Person.role, Person.name)
    found = (await ctx.tx.scalars(query.limit(PEOPLE_SHOWN + 1))).all()
    buttons = [[Button(_label(each), ("person", each.id))] for each in found[:PEOPLE_SHOWN]]
    head = "people.none" if not found else "people.some" if found[PEOPLE_SHOWN:] else "people.all"
    ctx.reply(t(head), buttons, tag=access.LIST_TAG, data_subject=None, admins_only=True)


async def show_person(ctx: HandlerContext, person_id: int) -> None:
    ctx.require_admin_chat()
    person = await ctx.tx.get_one(Person, person_id)
    buttons = [
        [Button(t(f"people.make_{role}"), ("role", person.id, role))]
        for role in _possible_roles(ctx, person)
        if role != person.role
    ]
    buttons = [access.limit_buttons(person), *buttons]
    text = joined([people.named(person), _role_label(person)])
    ctx.reply(text, buttons, tag=access.tag(person), data_subject=person.id, admins_only=True)


async def set_role(ctx: HandlerContext, person_id: int, role: str) -> None:
    ctx.require_admin()
    person = await ctx.tx.get_one(Person, person_id)
    if person.configured:
        raise Refused(t("people.configured"))
    if role not in _possible_roles(ctx, person):
        raise Refused(t("tap.stale"))
    was_staff = person.is_staff
    person.role, person.limits = role, None
    if not await people.admins(ctx.tx):
        raise Refused(t("people.last_admin"))
    change = t("people.changed", role=_role_label(person), by=people.named(ctx.person))
    next_step = t("people.no_limit") if role == Role.STAFF else None
    text = joined([people.named(person), change, next_step])
    await outbox.edit_tagged(ctx.tx, access.tag(person), text, [access.limit_buttons(person)])
    if role == Role.BLOCKED:
        await handoffs.drop(ctx.tx, person.id)
    elif role != Role.STRANGER:
        outbox.send(ctx.tx, await people.private_chat(ctx.tx, person), t(f"access.now_{role}"))
    await admin_group.close_lapsed(ctx.tx)
    if was_staff and not person.is_staff and await people.admin_groups(ctx.tx):
        warning = t("people.still_in_group", who=people.named(person))
        chat = await people.private_chat(ctx.tx, ctx.person)
        outbox.send(ctx.tx, chat, warning, data_subject=person.id)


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


def _new_link(ctx: HandlerContext, role: Role) -> str:
    ctx.require_admin_chat()
    if not ctx.services.mailbox.link:
        raise Refused(t("access.no_link"))
    return f"{ctx.services.mailbox.link}?start={access.new_invitation(ctx.tx, role)}"


def _role_label(person: Person) -> Text:
    return t("role.configured" if person.configured else f"role.{person.role}")


def _label(person: Person) -> Text:
    name = people.marked(person, person.name or person.external_id)
    return joined([name, _role_label(person)], " · ")
