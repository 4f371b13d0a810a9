"""Checks the proxy, the HTTP server, the website chat and WhatsApp. No message is sent."""

import errno
import socket
from collections.abc import AsyncIterator

from bot import proxies
from bot.channels.whatsapp import settings as whatsapp_settings
from bot.channels.whatsapp.client import AccountError, ApiError, Client, Refused
from bot.cli.doctor.findings import Finding
from bot.cli.settings import Settings
from bot.errors import OperatorError


async def proxy(_: Settings) -> AsyncIterator[Finding]:
    if names := proxies.prepare():
        yield Finding(f"Requests use {' and '.join(names)}, except those to this machine.")


async def server(settings: Settings) -> AsyncIterator[Finding]:
    if "webhook_listen" not in settings.model_fields_set:
        return
    address = settings.webhook_listen
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host.strip("[]"), int(port)))
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) != errno.EADDRINUSE:
            raise OperatorError(f"Cannot listen on {address} ({error}).") from None
        yield Finding(f"{address} is in use, as it should be only while the bot runs.")
    else:
        yield Finding(f"The bot can listen on {address}.")


async def web_chat(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.web_chat:
        yield Finding("It is off.")
        return
    sites = ", ".join(settings.web_sites) or "no site, until SPORTELLO_WEB_SITES lists one"
    yield Finding(f"The page is {settings.webhook_listen}/chat. The bubble works on {sites}.")
    if not settings.web_proxies:
        yield Finding(
            "Behind a proxy, all visitors share one address's limits, until "
            "SPORTELLO_WEB_PROXIES names that proxy."
        )


async def whatsapp(settings: Settings) -> AsyncIterator[Finding]:
    if (account := whatsapp_settings.load(settings.home)) is None:
        yield Finding("It is off.")
        return
    try:
        number = await Client(account).phone_number()
    except ApiError as error:
        yield Finding(str(error), _remedy(error))
        return
    name, phone = number.get("verified_name", "?"), number.get("display_phone_number", "?")
    yield Finding(f"It is {name}'s number, {phone}.")
    yield Finding(f"Meta must post to an HTTPS address for {settings.webhook_listen}/whatsapp.")
    if account.template:
        yield Finding(f"After 24 hours, a customer gets the template {account.template}.")
    else:
        yield Finding("No template is set, so after 24 hours news waits until the customer writes.")


def _remedy(error: ApiError) -> str:
    if "appsecret_proof" in str(error):
        return "Put the secret of the token's app in SPORTELLO_WHATSAPP_SECRET."
    if isinstance(error, AccountError | Refused):
        return "Check SPORTELLO_WHATSAPP_TOKEN and _PHONE_ID. A temporary token lasts only hours."
    return "Check the network, and SPORTELLO_WHATSAPP_URL if you set it."
