"""This check says what follows from the website chat's settings."""

from collections.abc import AsyncIterator

from bot.cli.doctor.findings import Finding
from bot.cli.settings import Settings


async def check(settings: Settings) -> AsyncIterator[Finding]:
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
