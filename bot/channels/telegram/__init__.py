"""This package is the Telegram channel, which receives by long polling or through a webhook."""

from bot.channels.telegram.channel import Telegram

__all__ = ["Telegram"]
