"""The tool with which an agent sends an email, once an admin has approved it."""

from typing import Annotated

from pydantic import Field

from bot.api import Card, Context, Grounded, Refused, Report, quoted, tool
from bot.shop import integrations
from bot.shop.mail import outbox
from bot.shop.mail.table import Kind, State
from bot.shop.texts import t

MAX_BODY = 2500


@tool(needs_approval=True)
async def send_email(
    ctx: Context,
    to: Annotated[
        str,
        Field(pattern=r"^[\w.+'%-]+@[\w.-]+$", max_length=254),
        Grounded(t.lazy("mail.whom")),
    ],
    subject: Annotated[str, Field(max_length=200)],
    body: Annotated[str, Field(max_length=MAX_BODY)],
) -> str | Report:
    """Send a plain-text email from the shop."""
    _require_mailer(ctx)
    async with ctx.write() as tx:
        await outbox.add(tx, ctx, Kind.APPROVED, to, subject, body)
    email = await outbox.outcome(ctx, ctx.key)
    if email is None or email.state == State.UNKNOWN:
        raise TimeoutError("The mail server did not confirm that it had taken the email.")
    if email.state == State.SENT:
        return f"Sent to {to}."
    if email.is_finished:
        raise Refused(t("mail.address_refused"))
    delayed = t("mail.delayed", to=quoted(to))
    return Report(delayed, delayed)


@send_email.on_request
async def _card(ctx: Context, to: str, subject: str, body: str) -> Card:
    _require_mailer(ctx)
    details = t("mail.details", subject=quoted(subject), body=quoted(body, MAX_BODY))
    return Card(t("mail.title", to=quoted(to)), details)


def _require_mailer(ctx: Context) -> None:
    if integrations.of(ctx).mailer is None:
        raise Refused(t("mail.unset"))
