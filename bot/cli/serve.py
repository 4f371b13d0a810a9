"""Implements `sportello run` and `setup`, which serve Telegram and the other public channels."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from bot import __version__
from bot.chat.transport import turned_off
from bot.cli import daily_backup, first_admin, health, home, local, models, near_misses, shop_mode
from bot.cli.app import App
from bot.cli.channels import public_channels
from bot.cli.lifetime import ModelContext, assembled, on_owners_data, until_stopped
from bot.cli.output import at_terminal, tell
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.llm.encoder import Encoder
from bot.outages import Dependency
from bot.runtime.recovery import error_alerts
from bot.shop.tables import ORDERS
from bot.store.connect import LockMode
from bot.store.database import Service, retrying

if TYPE_CHECKING:
    from bot.channels.http import HttpChannel

log = logging.getLogger(__name__)

NO_TOKEN = """\
There is no Telegram token yet. To get one:
  1. In Telegram, send /newbot to @BotFather and follow its steps.
  2. Run `sportello setup` (or `python3 start.py setup`), and paste the token there.
     Or put SPORTELLO_TOKEN=the-token in {env}, and run this command again.
"""


def run(settings: Settings) -> None:
    logging.getLogger("bot").setLevel(logging.INFO)
    near_misses.check(settings.home)
    if settings.token is None:
        home.create(settings.home)
        advice = NO_TOKEN.format(env=settings.env_file)
        if not at_terminal():
            raise OperatorError(f"{advice}To try it without a token: sportello demo")
        tell(advice)
        tell("Until then, here is the demo.\n")
        local.demo(settings)
        return
    log.info("Sportello %s is starting on %s.", __version__, settings.home)
    with on_owners_data(settings) as settings:
        model_context = models.choose(settings, settings.cache)
        until_stopped(serve_channels(settings, model_context, models.encoder(settings)))


def setup(settings: Settings) -> None:
    """Ask for what the first start needs, and then serve Telegram."""
    if not at_terminal():
        raise OperatorError("`sportello setup` asks questions, so it needs a terminal.")
    near_misses.check(settings.home)
    run(first_admin.ask_for_token(settings) if first_admin.needs_token(settings) else settings)


async def serve_channels(settings: Settings, model_context: ModelContext, encoder: Encoder) -> None:
    from bot.channels.telegram import Telegram

    assert settings.token
    lock_mode: LockMode = "webhooks" if settings.webhook_url else "none"
    async with assembled(
        settings, model_context, encoder, settings.cache, [], lock_mode=lock_mode
    ) as app:
        channel = Telegram(
            app.mailbox,
            token=settings.token.get_secret_value(),
            api_url=settings.api_url,
            menus=app.menus(Telegram.name),
            on_connect=partial(_greet_owner, app),
            webhook_url=settings.webhook_url,
        )
        others = public_channels(settings, app)
        app.attach(channel, *others)
        if not channel.webhook:
            app.db.outages.optional.add(Dependency.WEBHOOK)
        await retrying(partial(shop_mode.infer, settings, app.db))
        services = _services(settings, app, others)
        async with AsyncExitStack() as stack:
            stack.enter_context(health.heartbeat(settings.home))
            if routes := [each.add_routes for each in (*others, channel.webhook) if each]:
                from bot.channels.http import listening

                await stack.enter_async_context(listening(settings.webhook_listen, routes))
            await channel.serve(
                partial(_running, app, *services),
                starts_offline=bool(others) and not app.db.is_shared,
            )


def _services(settings: Settings, app: App, channels: "Sequence[HttpChannel]") -> list[Service]:
    """Return the background work that a public bot has, and a bot in the terminal lacks."""
    db = app.db
    services: list[Service] = [
        *(each.serve for each in channels),
        partial(turned_off.serve, db, app.mailbox),
        partial(db.run_on, ORDERS, partial(shop_mode.check_again, settings, db)),
    ]
    if settings.backup_days:
        services.append(partial(daily_backup.serve, settings, db))
    else:
        db.outages.optional.add(Dependency.BACKUP)
    return [partial(error_alerts.keep_running, db, each) for each in services]


@asynccontextmanager
async def _running(app: App, *services: Service) -> AsyncIterator[None]:
    async with app.running(*services):
        with health.serving(app.environment.home):
            yield


async def _greet_owner(app: App) -> None:
    tell(f"Serving {app.mailbox.link}")
    await retrying(partial(first_admin.announce, app.db, app.mailbox.link))
