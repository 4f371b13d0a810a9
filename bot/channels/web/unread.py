"""Emails what the shop has written to a visitor who has left."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select

from bot import business
from bot.clock import now
from bot.locales import joined, localize, t
from bot.runtime import timers
from bot.runtime.tools.context import ToolEnvironment
from bot.shop import integrations
from bot.shop.mail.outbox import LIFETIME
from bot.shop.mail.table import Email, Kind
from bot.shop.tables import CustomerEmail
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Role, Visitor, WebMessage

TIMER = "web_unread"
PATIENCE = timedelta(minutes=2)
"""A visitor has left if the shop's last message is unread for this long."""


async def check_later(tx: Tx, visitor_id: str) -> None:
    visitor = await tx.get_one(Visitor, visitor_id)
    await timers.schedule(tx, TIMER, visitor.person_id, now() + PATIENCE)


async def report(environment: ToolEnvironment, tx: Tx, person_id: int) -> None:
    """Email the unread messages, or tell the admins that an answer is unread. Handles `TIMER`."""
    visitor = (await tx.scalars(select(Visitor).filter_by(person_id=person_id))).one()
    unread = await _news(tx, visitor)
    if not unread or visitor.person.role == Role.BLOCKED:
        return
    visitor.reported_id = unread[-1].id
    if integrations.of(environment).mailer and (address := await _proved_address(tx, visitor)):
        tx.add(_email(visitor, address, unread))
    elif any(each.content["from_staff"] for each in unread):
        text = t("web.unread", who=people.named(visitor.person))
        await people.tell_admins(tx, text, data_subject=person_id)


async def _news(tx: Tx, visitor: Visitor) -> list[WebMessage]:
    later = WebMessage.id > max(visitor.read_id, visitor.reported_id)
    theirs = select(WebMessage).filter_by(visitor_id=visitor.id).order_by(WebMessage.id)
    routine = t("handoff.went_quiet").values()
    return [
        each
        for each in await tx.scalars(theirs.where(later))
        if not (each.content.get("mine") or each.content["status"])
        and each.content["text"] not in routine
    ]


async def _proved_address(tx: Tx, visitor: Visitor) -> str | None:
    """Return an address to which a code was sent. Of several, return the one typed last."""
    by_code = select(CustomerEmail.email).filter_by(person_id=visitor.person_id, proof="code")
    addresses = list(await tx.scalars(by_code))
    if len(addresses) < 2:
        return next(iter(addresses), None)
    theirs = select(WebMessage.content).filter_by(visitor_id=visitor.id).order_by(WebMessage.id)
    typed = "\n".join(x["text"].lower() for x in await tx.scalars(theirs) if x.get("mine"))
    return max(addresses, key=typed.rfind)


def _email(visitor: Visitor, address: str, unread: Sequence[WebMessage]) -> Email:
    language = unread[-1].content["language"]
    parts = [
        part
        for each in (message.content for message in unread)
        for part in (each["file"] and t("web.email_file", name=each["file"]["name"]), each["text"])
        if part
    ]
    subject = joined([business.name() or None, t("web.email_subject")], ": ")
    return Email(
        key=f"web:{visitor.id}:{unread[-1].id}",
        kind=Kind.UNREAD,
        person_id=visitor.person_id,
        recipient=address,
        subject=" ".join(localize(subject, language).split()),
        body=localize(joined([*parts, t("web.email_footer")], "\n\n"), language),
        expires_at=now() + LIFETIME,
    )
