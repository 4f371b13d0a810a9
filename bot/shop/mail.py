"""Email, through the owner's SMTP server."""

import asyncio
import smtplib
import ssl
from contextlib import closing
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from pathlib import Path
from typing import Annotated
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import Field, SecretStr

from bot.api import Card, Context, Grounded, Refused, quoted, tool
from bot.environment import Environment
from bot.errors import OperatorError
from bot.shop.texts import t

TIMEOUT_SECONDS = 20.0
MAX_BODY = 2500
_PORTS = {"smtp": 587, "smtps": 465}


class Settings(Environment):
    smtp_url: SecretStr | None = None
    smtp_from: str = ""


@dataclass(frozen=True)
class Mailer:
    server: SplitResult = field(repr=False)
    sender: str

    async def send(self, to: str, subject: str, body: str) -> None:
        """Raises OSError."""
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = self.sender, to, subject
        message["Date"] = formatdate()
        message["Message-ID"] = make_msgid(domain=parseaddr(self.sender)[1].partition("@")[2])
        message.set_content(body, cte="quoted-printable")
        await asyncio.to_thread(self._send, message, to)

    def _send(self, message: EmailMessage, to: str) -> None:
        server = self.server
        host, port = server.hostname or "", server.port or _PORTS[server.scheme]
        client: smtplib.SMTP
        if server.scheme == "smtps":
            tls = ssl.create_default_context()
            client = smtplib.SMTP_SSL(host, port, timeout=TIMEOUT_SECONDS, context=tls)
        else:
            client = smtplib.SMTP(host, port, timeout=TIMEOUT_SECONDS)
        with closing(client):  # An error at QUIT would pass a sent message off as unsent.
            if server.scheme == "smtp" and host not in ("127.0.0.1", "::1", "localhost"):
                client.starttls(context=ssl.create_default_context())
            if server.username:
                client.login(unquote(server.username), unquote(server.password or ""))
            client.send_message(message, to_addrs=[to])


def load(home: Path) -> Mailer | None:
    settings = Settings.read(home)
    if settings.smtp_url is None:
        return None
    try:
        server = urlsplit(settings.smtp_url.get_secret_value().strip())
        sound = server.scheme in _PORTS and server.hostname and server.port != 0
    except ValueError:
        sound = False
    if not sound:  # The error does not quote it, since it holds a password.
        raise OperatorError("SPORTELLO_SMTP_URL must look like smtp://user:password@host:587.")
    if "@" not in parseaddr(settings.smtp_from)[1]:
        raise OperatorError("SPORTELLO_SMTP_FROM must be the address that emails come from.")
    return Mailer(server, settings.smtp_from.strip())


def mailer(ctx: Context) -> Mailer | None:
    return None if ctx.rehearsal else load(ctx.home)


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
    if found := mailer(ctx):
        return found
    raise Refused(t("mail.unset"))
