"""Checks the proxy variables."""

from collections.abc import AsyncIterator

from bot import proxies
from bot.cli.doctor.findings import Finding
from bot.cli.settings import Settings


async def proxy(_: Settings) -> AsyncIterator[Finding]:
    if names := proxies.prepare():
        yield Finding(f"Requests use {' and '.join(names)}, except those to this machine.")
