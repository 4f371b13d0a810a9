"""Asks for the token, and makes the first admin's link. The link is printed, never logged."""

import asyncio
import logging
import re
import sys
from contextlib import suppress
from datetime import timedelta

import segno
import typer
from pydantic import SecretStr
from sqlalchemy import delete, update

from bot.channels import terminal
from bot.channels.telegram.client import (
    HOW_TO_GET_A_TOKEN,
    TelegramUnavailable,
    TokenRefused,
    connect,
)
from bot.chat import access
from bot.cli import home, raw_settings
from bot.cli.output import at_terminal, tell
from bot.cli.settings import Settings
from bot.clock import now
from bot.errors import OperatorError
from bot.store import people
from bot.store.database import Database, Tx
from bot.store.tables import Invitation, Role

log = logging.getLogger(__name__)

LIFETIME = timedelta(hours=1)
GET_A_TOKEN = """\
Your bot needs a Telegram account, which is free:
  1. In Telegram, open https://t.me/BotFather and send /newbot
  2. Give it a name, and then a username that ends in "bot".
  3. BotFather answers with a token. Paste it here, and press Enter."""
OFFER = (
    "There is no admin yet. Open this link, or scan its code with your phone, and press Start. "
    "Whoever does so first becomes the admin. "
    "It works for an hour, and `sportello admin-link` makes another."
)


def needs_token(settings: Settings) -> bool:
    """Return whether there is no token, or Telegram refuses the one in the data folder's `.env`."""
    if settings.token is None:
        return True
    saved = raw_settings.in_file(settings.env_file).get("SPORTELLO_TOKEN")
    if saved != settings.token.get_secret_value():
        return False  # A token that is set elsewhere would override a new one.
    try:
        asyncio.run(_username(settings))
    except TokenRefused:
        tell("Telegram refuses the saved token. To keep your bot, send /token to BotFather.\n")
        return True
    except OperatorError:
        pass  # The bot reports this when it starts.
    return False


def ask_for_token(settings: Settings) -> Settings:
    """Ask until Telegram accepts a token, and keep that in the data folder's `.env`."""
    tell(GET_A_TOKEN)
    while True:
        pasted = typer.prompt("Token")
        if not (found := re.search(r"\d+:[\w-]+", pasted, re.ASCII)):
            tell("That is no token. A token looks like 123456:ABC-DEF1234ghIkl.")
            continue
        settings = settings.model_copy(update={"token": SecretStr(found[0])})
        try:
            tell(f"That is the token of @{asyncio.run(_username(settings))}.\n")
        except OperatorError as error:
            tell(str(error))
        else:
            home.add_setting(settings.home, "TOKEN", found[0])
            return settings


async def announce(db: Database, bot_link: str) -> None:
    """At start-up with no admin, show a link at a terminal, or else log how to get one."""
    if await db.write_with_retry(_has_admin):
        return
    if not at_terminal():
        log.warning("There is no admin yet. Set SPORTELLO_ADMINS, or run: sportello admin-link")
    elif code := await db.write_with_retry(_new_code):
        _show(f"{bot_link}?start={code}")


def print_link(settings: Settings) -> None:
    """Make a link that replaces any earlier one. The bot may be running."""
    _show(asyncio.run(_new_link(settings)))


async def _new_link(settings: Settings) -> str:
    username = await _username(settings)
    async with home.database(settings) as db, db.write() as tx:
        if settings.admins or any(
            each.channel != terminal.NAME for each in await people.admins(tx)
        ):
            raise OperatorError(
                "There is an admin already. An admin can promote others with /people."
            )
        if code := await _new_code(tx):
            return f"https://t.me/{username}?start={code}"
    # The terminal user of `sportello chat` counts as an admin until `sportello run` next starts.
    raise OperatorError("Start `sportello run` first, and then run this command again.")


async def _username(settings: Settings) -> str | None:
    if settings.token is None:
        raise OperatorError(f"SPORTELLO_TOKEN is not set. {HOW_TO_GET_A_TOKEN}")
    try:
        async with connect(settings.token.get_secret_value(), settings.api_url) as client:
            return (await client.get_me()).username
    except TelegramUnavailable as error:
        raise type(error)(f"{error} Run: sportello doctor") from None


async def _has_admin(tx: Tx) -> bool:
    """Return whether there is an admin, and revoke the links that must no longer work.

    A link that outlasts `LIFETIME` was made by release 0.1.0, which wrote it to the log.
    """
    found = bool(await people.admins(tx))
    links = delete(Invitation).filter_by(role=Role.ADMIN)
    await tx.execute(links if found else links.where(Invitation.expires_at > now() + LIFETIME))
    return found


async def _new_code(tx: Tx) -> str | None:
    if code := await access.first_admin_code(tx):
        await tx.flush()
        link = update(Invitation).filter_by(code=code)
        await tx.execute(link.values(expires_at=now() + LIFETIME))
    return code


def _show(link: str) -> None:
    tell(OFFER)
    print(link, flush=True)
    if sys.stdout.isatty():
        with suppress(UnicodeEncodeError):
            segno.make(link).terminal(compact=True)
