"""Implements `sportello chat` and `demo`, which run the bot without Telegram."""

import asyncio
import os
from functools import partial
from pathlib import Path

from bot.channels import terminal
from bot.chat import chat_language
from bot.cli import home, models, near_misses
from bot.cli.app import App
from bot.cli.lifetime import ModelContext, assembled, on_owners_data, until_stopped
from bot.cli.output import at_terminal
from bot.cli.settings import Settings
from bot.llm.encoder import Encoder
from bot.locales import language_of, localize, owner_files, t
from bot.shop.orders import samples
from bot.store import people
from bot.store.database import Tx


def chat(settings: Settings) -> None:
    near_misses.check(settings.home)
    with on_owners_data(settings) as settings:
        model_context = models.choose(settings, settings.cache)
        until_stopped(_terminal(settings, model_context, models.encoder(settings), settings.cache))


def demo(settings: Settings, *, in_browser: bool = False) -> None:
    """Run the demo in its own folder, with fresh sample orders and an empty ledger each time."""
    own = settings.isolated(settings.home / "demo")
    with home.sole_instance(own):
        for file in own.home.glob(f"{home.DATABASE}*"):
            file.unlink()
        show = _browser if in_browser else partial(_terminal, with_samples=True)
        until_stopped(show(own, models.choose(own, own.cache), models.encoder(own), settings.cache))


async def _terminal(
    settings: Settings,
    model_context: ModelContext,
    encoder: Encoder,
    cache: Path,
    *,
    with_samples: bool = False,
) -> None:
    language = _own_language(settings)
    settings = settings.model_copy(update={"access": "open"})
    admins = [(terminal.NAME, terminal.ADMIN)]
    async with assembled(
        settings, model_context, encoder, cache, admins, rehearsal=with_samples
    ) as app:
        async with app.db.write() as tx:
            admin = await people.find_person(tx, terminal.NAME, terminal.ADMIN)
            await chat_language.follow_phone(tx, admin, language)
            if with_samples:
                await _add_samples(tx, app, language)
                print(f"\n{localize(t('terminal.demo', email=samples.EMAIL), language)}")
        app.attach(channel := terminal.Terminal(app.mailbox, language))
        async with app.running():
            await channel.serve()


async def _browser(
    settings: Settings, model_context: ModelContext, encoder: Encoder, cache: Path
) -> None:
    from bot.channels.http import listening
    from bot.channels.web import demo as web_demo

    language = _own_language(settings)
    # The port in `.env` is not used, because the owner's proxy may publish it.
    is_asked_for = "SPORTELLO_WEBHOOK_LISTEN" in os.environ
    address = f"127.0.0.1:{settings.webhook_listen.rpartition(':')[2] if is_asked_for else 0}"
    async with assembled(
        settings, model_context, encoder, cache, [web_demo.ADMIN], rehearsal=True
    ) as app:
        await app.db.write_with_retry(partial(_add_samples, app=app, language=language))
        sides = await web_demo.sides(app.db, app.mailbox, settings, language)
        app.attach(*sides)
        async with (
            app.running(*(each.serve for each in sides)),
            listening(address, [each.add_routes for each in sides]) as port,
        ):
            url = f"http://127.0.0.1:{port}/"
            print(localize(t("web_demo.open", url=url), language), flush=True)
            if at_terminal():
                web_demo.open_browser(url)
            await asyncio.Future()


def _own_language(settings: Settings) -> str:
    owner_files.load(settings.home)
    locales = map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))
    return language_of(next(filter(None, locales), ""))


async def _add_samples(tx: Tx, app: App, language: str) -> None:
    await samples.add_samples(tx)
    await samples.add_undelivered(tx)
    samples.write_faq(app.services.agents.path, language)
