"""Sending email through the owner's SMTP server."""

import asyncio
import smtplib
import ssl
from contextlib import closing
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from pydantic import SecretStr

from bot.environment import Environment
from bot.errors import OperatorError

TIMEOUT_SECONDS = 20.0
_PORTS = {"smtp": 587, "smtps": 465}


class Settings(Environment):
    smtp_url: SecretStr | None = None
    smtp_from: str = ""


@dataclass(frozen=True)
class Mailer:
    server: SplitResult = field(repr=False)
    sender: str
    tls: ssl.SSLContext = field(default_factory=ssl.create_default_context, repr=False)
    """The gateways' context cannot serve here: it announces HTTP, which mail servers may refuse."""

    async def send(self, to: str, subject: str, body: str) -> None:
        """Send a plain-text email. Raise `OSError` if the server does not accept it."""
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
            client = smtplib.SMTP_SSL(host, port, timeout=TIMEOUT_SECONDS, context=self.tls)
        else:
            client = smtplib.SMTP(host, port, timeout=TIMEOUT_SECONDS)
        # The client is closed without QUIT, whose failure would make a sent message seem unsent.
        with closing(client):
            if server.scheme == "smtp" and host not in ("127.0.0.1", "::1", "localhost"):
                client.starttls(context=self.tls)
            if server.username:
                client.login(unquote(server.username), unquote(server.password or ""))
            client.send_message(message, to_addrs=[to])


def load(home: Path) -> Mailer | None:
    settings = Settings.read(home)
    if settings.smtp_url is None:
        return None
    try:
        server = urlsplit(settings.smtp_url.get_secret_value().strip())
        valid = server.scheme in _PORTS and server.hostname and server.port != 0
    except ValueError:
        valid = False
    if not valid:  # The error omits the URL, which contains a password.
        raise OperatorError("SPORTELLO_SMTP_URL must look like smtp://user:password@host:587.")
    if "@" not in parseaddr(settings.smtp_from)[1]:
        raise OperatorError("SPORTELLO_SMTP_FROM must be the address that emails come from.")
    return Mailer(server, settings.smtp_from.strip())
