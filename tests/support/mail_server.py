"""A real SMTP server on loopback, which refuses or stalls on cue."""

import asyncio
import re
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP, AuthResult


class MailServer(list):
    """The list holds the accepted messages."""

    def __init__(self, password=None):
        self.answers = {}
        """The answer to `MAIL`, `RCPT` or `DATA`, in place of the usual one."""
        self.stalls_at = None
        """The command that gets no answer until `release`. A stalled `DATA` is kept."""
        self.stalled, self.release = 0, asyncio.Event()
        self._password = password

    async def __aenter__(self):
        def session():
            login = {"auth_required": True, "auth_require_tls": False, "authenticator": self._login}
            return SMTP(
                self, hostname="mail", enable_SMTPUTF8=True, **login if self._password else {}
            )

        self._server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.env = {
            "SPORTELLO_SMTP_URL": f"smtp://{self.address}",
            "SPORTELLO_SMTP_FROM": "Shop <shop@example.com>",
        }
        return self

    async def __aexit__(self, *_):
        self.release.set()
        self._server.close()

    def code(self):
        return re.search(r"\d{6}", self[-1].get_content())[0]

    def _login(self, server, session, envelope, mechanism, given):
        return AuthResult(success=given.password.decode() == self._password, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):
        answer = await self._answer("MAIL")
        envelope.mail_from = address
        return answer

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return await self._answer("RCPT")

    async def handle_DATA(self, server, session, envelope):
        if "DATA" not in self.answers:
            self.append(message_from_bytes(envelope.content, policy=policy.default))
        return await self._answer("DATA")

    async def _answer(self, command):
        if command == self.stalls_at:
            self.stalled += 1
            await self.release.wait()
        return self.answers.get(command, "250 OK")
