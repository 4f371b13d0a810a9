"""Checks that a restored bot still has the payment and mail services that its backup used."""

from collections.abc import AsyncIterator

from bot.cli import recorded
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError


async def services(settings: Settings) -> AsyncIterator[Finding]:
    try:
        missing = await recorded.missing(settings)
    except OperatorError:
        raise Skipped("database") from None
    for service in missing:
        yield Finding(*recorded.error_and_remedy(service, settings.home))
    if not missing:
        yield Finding("No service is missing after a restore.")
