"""Decides whether users get only the `shop` agent, or every agent.

The choice is kept in `agents.json`, so that it is in backups and the owner can change it.
"""

import logging

import typer

from bot.cli import home
from bot.cli.output import tell
from bot.cli.settings import Settings
from bot.shop import gateways
from bot.shop.orders import lookup
from bot.shop.refunds import policy_file
from bot.store.database import Database

log = logging.getLogger(__name__)


def ask(settings: Settings) -> Settings:
    """Ask the owner at the terminal, and return the settings that hold after the answer."""
    tell(
        "A shop's bot is open to everyone, and customers get only the shop agent.\n"
        "A personal bot is by invitation, and offers every agent."
    )
    answer = ""
    while answer not in ("shop", "personal", "s", "p"):
        answer = typer.prompt("Is this a shop or personal?", "personal").strip().lower()
    if answer.startswith("p"):
        home.choose_agents(settings.home, shop=False)
        return settings
    home.open_shop(settings.home)
    if "access" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"access": "open"})


async def infer(settings: Settings, db: Database) -> None:
    """At start-up, set the bot up as a shop if it has a payment service, a policy file or orders.

    This applies only to a bot that is open to everyone and whose `agents.json` is as shipped.
    """
    if any(gateways.load(settings.home)):
        _make_shop(settings, "a payment service")
    else:
        await check_again(settings, db)


async def check_again(settings: Settings, db: Database) -> None:
    """Do the same for a policy file or orders, which can appear while the bot runs."""
    if (settings.home / policy_file.FILE).exists():
        _make_shop(settings, f"a {policy_file.FILE}")
    elif _is_undecided(settings):
        async with db.read() as tx:
            if await lookup.exist(tx):
                _make_shop(settings, "orders")


def _is_undecided(settings: Settings) -> bool:
    return settings.access == "open" and not home.has_chosen_agents(settings.home)


def _make_shop(settings: Settings, evidence: str) -> None:
    if not _is_undecided(settings):
        return
    try:
        home.choose_agents(settings.home, shop=True)
    except OSError as error:
        log.error("Customers can use the personas: agents.json cannot be changed (%s).", error)
        return
    log.info(
        "This bot is open to everyone and has %s, so it is now set up as a shop: the shop agent "
        'is the default, and the personas are for admins. To change that, edit "default" and '
        '"admins_only" in agents/agents.json.',
        evidence,
    )
