"""The command menus that Telegram shows beside the input field."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import NoReturn

from telegram import (
    BotCommandScope,
    BotCommandScopeAllChatAdministrators,
    BotCommandScopeAllGroupChats,
    BotCommandScopeChat,
)
from telegram.error import BadRequest, Forbidden, TelegramError

from bot.channels.telegram.client import Client
from bot.chat.transport.channel import Menu
from bot.retry import Backoff
from bot.store.database import StoreUnavailable, pause_after

log = logging.getLogger(__name__)

POLL_SECONDS = 3.0
REFUSED_SECONDS = 60.0
"""A refused menu is retried after this long. Telegram refuses an admin's until they write."""

Audience = tuple[str, str | None, str | None]
Commands = tuple[tuple[str, str], ...]


async def keep_menus(client: Client, menus: Callable[[], Awaitable[Sequence[Menu]]]) -> NoReturn:
    shown: dict[Audience, Commands] = {}
    not_before: dict[Audience, float] = {}
    backoff = Backoff()
    while True:
        try:
            wanted: dict[Audience, Commands] = {
                (m.language, m.external_id, m.groups): m.commands for m in await menus()
            }
            for audience in [*wanted, *(shown.keys() - wanted.keys())]:
                commands = wanted.get(audience, ())
                if commands == shown.get(audience) or monotonic() < not_before.get(audience, 0):
                    continue
                try:
                    await _publish(client, audience, commands)
                    shown[audience] = commands
                except (BadRequest, Forbidden) as error:
                    log.debug("Telegram refused the menu for %s (%s).", audience, error)
                    not_before[audience] = monotonic() + REFUSED_SECONDS
            backoff.reset()
        except TelegramError as error:
            await asyncio.sleep(backoff.after(error))
        except StoreUnavailable as error:
            await pause_after(error)
        await asyncio.sleep(POLL_SECONDS)


async def _publish(client: Client, audience: Audience, commands: Commands) -> None:
    language, chat_id, groups = audience
    in_groups = {
        "members": BotCommandScopeAllGroupChats,
        "admins": BotCommandScopeAllChatAdministrators,
    }
    scope: BotCommandScope | None = in_groups[groups]() if groups else None
    scope = scope if chat_id is None else BotCommandScopeChat(int(chat_id))
    code = None if language == "en" else language  # English serves every other language too.
    if commands:
        fitted = [(name, description[:256] or name) for name, description in commands[:100]]
        await client.set_my_commands(fitted, scope, code)
    else:
        await client.delete_my_commands(scope, code)
