"""These checks test the token and the webhook.

They fetch no updates, so a running bot loses none.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import urlsplit

from bot.channels.telegram.client import (
    HOW_TO_GET_A_TOKEN,
    TelegramUnavailable,
    TokenRefused,
    connect,
)
from bot.channels.telegram.health import ADVICE
from bot.cli import home
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError

PORTS = (None, 80, 88, 443, 8443)
"""Telegram delivers webhooks only to these ports."""


async def token(settings: Settings) -> AsyncIterator[Finding]:
    if settings.token is None:
        yield Finding("SPORTELLO_TOKEN is not set.", HOW_TO_GET_A_TOKEN)
        return
    try:
        async with connect(settings.token.get_secret_value(), settings.api_url) as client:
            username = (await client.get_me()).username
    except TokenRefused as error:
        yield Finding(str(error), HOW_TO_GET_A_TOKEN)
    except TelegramUnavailable as error:
        yield Finding(str(error), "Check the network, and SPORTELLO_API_URL if you set it.")
    else:
        yield Finding(f"It is @{username}'s.")


async def webhook(settings: Settings) -> AsyncIterator[Finding]:
    if not settings.webhook_url:
        with suppress(OperatorError):  # The token's check reports this.
            if other := (await _registered(settings))[0]:
                yield Finding(
                    f"A webhook at {urlsplit(other).hostname} takes the bot's messages.",
                    f"The bot removes it when it runs. Is the webhook not yours? {ADVICE}",
                )
        return
    url = urlsplit(settings.webhook_url)
    if not settings.api_url and (url.scheme != "https" or url.port not in PORTS):
        remedy = (
            "Put a proxy that speaks HTTPS in front, and give its URL in SPORTELLO_WEBHOOK_URL."
        )
        yield Finding("Telegram posts only to https://, on port 443, 80, 88 or 8443.", remedy)
        return
    try:
        registered, waiting, error = await _registered(settings)
    except OperatorError:
        raise Skipped("token, and an answer from Telegram") from None
    if registered and registered != settings.webhook_url:
        yield Finding(
            f"Telegram posts to another address, at {urlsplit(registered).hostname}.",
            f"Start the bot again, which sets the webhook. Is that address not yours? {ADVICE}",
        )
    elif not registered and (settings.home / home.STARTED).exists():
        yield Finding(
            "Telegram has no webhook for this bot, so no message arrives.",
            f"The bot sets the webhook when it runs. Was it removed? {ADVICE}",
        )
    elif not registered:
        yield Finding(f"The bot's next start will have Telegram post to {url.hostname}.")
    elif waiting and error:
        yield Finding(
            f"Updates wait at Telegram ({waiting}): {error}.",
            f"Check that the bot runs, and that {url.hostname} leads to {settings.webhook_listen}.",
        )
    else:
        yield Finding(f"Telegram posts to {url.hostname}.")


async def _registered(settings: Settings) -> tuple[str, int, str | None]:
    """Return the webhook's URL at Telegram, the number of waiting updates, and the last error."""
    secret = settings.token.get_secret_value() if settings.token else ""
    async with connect(secret, settings.api_url) as client:
        info = await client.get_webhook_info()
    return info.url, info.pending_update_count, info.last_error_message
