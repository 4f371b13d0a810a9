"""The tool with which an agent sends an email, once an admin has approved it."""

from typing import Annotated

from pydantic import Field

from bot.api import Card, Context, Grounded, Refused, quoted, tool
from bot.shop import integrations
from bot.shop.mail import TIMEOUT_SECONDS, Mailer
from bot.shop.texts import t

MAX_BODY = 2500


@tool(needs_approval=True, timeout=6 * TIMEOUT_SECONDS)
async def send_email(
    ctx: Context,
    to: Annotated[str, Field(pattern=r"^[\w.+'%-]+@[\w.-]+$", max_length=254), Grounded()],
    subject: Annotated[str, Field(max_length=200)],
    body: Annotated[str, Field(max_length=MAX_BODY)],
) -> str:
    """Send a plain-text email from the shop."""
    await _required(ctx).send(to, " ".join(subject.split()), body)
    return f"Sent to {to}."


@send_email.on_request
async def _card(ctx: Context, to: str, subject: str, body: str) -> Card:
    _required(ctx)
    details = t("mail.details", subject=quoted(subject), body=quoted(body, MAX_BODY))
    return Card(t("mail.title", to=quoted(to)), details)


def _required(ctx: Context) -> Mailer:
    if found := integrations.of(ctx).mailer:
        return found
    raise Refused(t("mail.unset"))
