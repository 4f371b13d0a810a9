"""Sending email through the owner's SMTP server."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from enum import Enum, auto
from functools import partial
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

import aiosmtplib
from pydantic import SecretStr

from bot import business
from bot.environment import Environment
from bot.errors import OperatorError

TIMEOUT_SECONDS = 30.0
"""Each step has this long: opening the session, naming the recipient, and sending the text."""
_PORTS = {"smtp": 587, "smtps": 465}


class Settings(Environment):
    smtp_url: SecretStr | None = None
    smtp_from: str = ""


class MailFault(Enum):
    SERVER = auto()
    LOGIN = auto()
    """The server does not accept the owner's user name or password."""
    UNCONFIRMED = auto()
    """The connection failed while the server took the message, which it may have accepted."""
    DEFERRED = auto()
    """The server works, but does not take this address at present."""
    REFUSED = auto()
    """The server works, but will never take this address or this message."""


class MailError(Exception):
    """The message never quotes the server, whose answer may hold an address or a password."""

    def __init__(self, cause: str, fault: MailFault) -> None:
        super().__init__(cause)
        self.fault = fault


@dataclass(frozen=True)
class Mailer:
    """Each method raises `MailError` if it fails."""

    server: SplitResult = field(repr=False)
    sender: str
    tls: ssl.SSLContext = field(default_factory=ssl.create_default_context, repr=False)
    """The gateways' context cannot serve here: it announces HTTP, which mail servers may refuse."""

    @asynccontextmanager
    async def envelope(self, to: str) -> AsyncIterator[Callable[[str, str, str], Awaitable[None]]]:
        """Have the server accept an address. Yield a function of message id, subject and body.

        Nothing is sent until that function is called.
        """
        async with self._session(international=not to.isascii()) as client:
            async with _step(MailFault.SERVER, about_the_email=True):
                await client.rcpt(to, encoding="utf-8")
            yield partial(self._send, client, to)

    async def check(self) -> None:
        async with self._session(international=False):
            pass

    @property
    def _address(self) -> str:
        return parseaddr(self.sender)[1]

    @property
    def _domain(self) -> str:
        return self._address.rpartition("@")[2].encode("idna").decode()

    @asynccontextmanager
    async def _session(self, *, international: bool) -> AsyncIterator[aiosmtplib.SMTP]:
        server = self.server
        local = server.hostname in ("127.0.0.1", "::1", "localhost")
        client = aiosmtplib.SMTP(
            hostname=server.hostname,
            port=server.port or _PORTS[server.scheme],
            username=unquote(server.username) if server.username else None,
            password=unquote(server.password or ""),
            local_hostname=self._domain,
            use_tls=server.scheme == "smtps",
            start_tls=server.scheme == "smtp" and not local,
            tls_context=self.tls,
            # The client's own time limit uses `asyncio.wait_for`, which can lose a cancellation.
            timeout=None,
        )
        # The client is closed without QUIT, whose failure would make a sent message seem unsent.
        with closing(client):
            async with _step(MailFault.SERVER):
                await client.connect()
                if international and client.is_ehlo_or_helo_needed:
                    await client.ehlo()
                options = ["SMTPUTF8"] if international or not self._address.isascii() else []
                if international and not client.supports_extension("smtputf8"):
                    raise MailError(
                        "The mail server takes only ASCII addresses.", MailFault.REFUSED
                    )
                await client.mail(self._address, options=options, encoding="utf-8")
            yield client

    async def _send(
        self, client: aiosmtplib.SMTP, to: str, message_id: str, subject: str, body: str
    ) -> None:
        rules = policy.SMTP if (to + self._address).isascii() else policy.SMTPUTF8
        try:
            message = EmailMessage(rules)
            user, _, domain = self._address.rpartition("@")
            named = Address(" ".join(business.name().split()), user, domain)
            message["From"] = self.sender if parseaddr(self.sender)[0] else named
            message["To"], message["Subject"] = to, subject
            message["Date"], message["Message-ID"] = formatdate(), f"<{message_id}@{self._domain}>"
            message.set_content(body, cte="quoted-printable")
            content = message.as_bytes()
        except Exception:  # The header parser fails on odd addresses in many ways.
            raise MailError("The address is not valid.", MailFault.REFUSED) from None
        async with _step(MailFault.UNCONFIRMED, about_the_email=True):
            await client.data(content)


@asynccontextmanager
async def _step(if_silent: MailFault, *, about_the_email: bool = False) -> AsyncIterator[None]:
    """Limit a step's time, and turn its errors into `MailError`.

    With `about_the_email`, a refusal may concern only this email.
    """
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            yield
    except aiosmtplib.SMTPResponseException as error:
        if isinstance(error, aiosmtplib.SMTPAuthenticationError) and error.code >= 500:
            cause = "The mail server does not accept the login in SPORTELLO_SMTP_URL."
            raise MailError(cause, MailFault.LOGIN) from None
        fault = _fault_of(error) if about_the_email else MailFault.SERVER
        status = " ".join(re.findall(r"^\d\.\d{1,3}\.\d{1,3}", error.message))
        cause = f"The mail server answered {error.code} {status}".strip()
        raise MailError(f"{cause}.", fault if error.code >= 400 else if_silent) from None
    except (OSError, aiosmtplib.SMTPException) as error:
        raise MailError(_cause(error), if_silent) from None
    except ValueError:
        raise MailError(
            "The address is not valid.", MailFault.REFUSED if about_the_email else MailFault.SERVER
        ) from None


def _fault_of(error: aiosmtplib.SMTPResponseException) -> MailFault:
    """Tell a refusal of one email from a server that would refuse them all."""
    of_address = isinstance(error, aiosmtplib.SMTPRecipientRefused)
    no_relay = of_address and re.search(r"relay(ing)? (access|denied|not)", error.message, re.I)
    if error.code == 530 or no_relay or (of_address and error.message.startswith("5.7.")):
        return MailFault.SERVER
    if error.code >= 500:
        return MailFault.REFUSED
    return MailFault.DEFERRED if of_address and error.code in (450, 452) else MailFault.SERVER


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "The mail server does not answer."
    if isinstance(error, ssl.SSLError) or isinstance(error.__cause__, ssl.SSLError):
        return "TLS with the mail server failed. Check its certificate, and the port."
    if isinstance(error, aiosmtplib.SMTPConnectError):
        return "The mail server cannot be reached."
    if isinstance(error, OSError):
        return "The mail server closed the connection."
    return "The mail server does not offer STARTTLS, or a login that the bot supports."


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
    if not re.fullmatch(r".+@([\w-]{1,63}\.)*[\w-]{1,63}", parseaddr(settings.smtp_from)[1]):
        raise OperatorError("SPORTELLO_SMTP_FROM must be the address that emails come from.")
    return Mailer(server, settings.smtp_from.strip())
