"""Builds the channels that the owner has turned on beside Telegram."""

from typing import TYPE_CHECKING

from bot.channels import whatsapp
from bot.channels.whatsapp import settings as whatsapp_settings
from bot.cli.app import App
from bot.cli.settings import Settings
from bot.locales import detection

if TYPE_CHECKING:
    from bot.channels.http import HttpChannel


def public_channels(settings: Settings, app: App) -> "list[HttpChannel]":
    """Each channel is imported only if it is on, so that Telegram alone loads no HTTP server."""
    channels: list[HttpChannel] = []
    if account := whatsapp_settings.load(settings.home):
        from bot.channels.whatsapp.channel import WhatsApp

        channels.append(WhatsApp(app.db, app.mailbox, account))
    app.db.outages.optional.add(whatsapp.SERVICE)
    if settings.web_chat:
        from bot.channels.web.channel import Web

        detection.load()  # Later, its peak of memory would add to that of the open chats.
        channels.append(Web(app.db, app.mailbox, settings))
    return channels
