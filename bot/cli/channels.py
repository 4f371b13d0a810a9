"""Builds the channels that the owner has turned on beside Telegram."""

from typing import TYPE_CHECKING

from bot.cli.app import App
from bot.cli.settings import Settings

if TYPE_CHECKING:
    from bot.channels.http import HttpChannel


def public_channels(settings: Settings, app: App) -> "list[HttpChannel]":
    """Each channel is imported only if it is on, so that Telegram alone loads no HTTP server."""
    channels: list[HttpChannel] = []
    return channels
