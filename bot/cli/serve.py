"""`sportello run`, `chat` and `demo`."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import update

from bot import __version__
from bot.channels import terminal
from bot.chat import chat_language, turned_off
from bot.cli import daily_backup, first_admin, health, home, layout, models, near_misses, recorded
from bot.cli.app import App, open_registry
from bot.cli.channels import public_channels
from bot.cli.models import tell
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.llm.encoder import Encoder
from bot.llm.model import Model
from bot.locales import language_of, localize, owner_files, t
from bot.outages import Dependency
from bot.runtime.recovery import error_alerts
from bot.shop.orders import samples
from bot.shop.tables import ORDERS
from bot.store import people
from bot.store.chat_key import TELEGRAM
from bot.store.connect import LockMode
from bot.store.database import Service, Tx, retrying
from bot.store.tables import Person, Role

log = logging.getLogger(__name__)

NO_TOKEN = """\
There is no Telegram token yet. To get one:
  1. In Telegram, send /newbot to @BotFather and follow its steps.
  2. Run `sportello setup` (or `python3 start.py setup`), and paste the token there.
     Or put SPORTELLO_TOKEN=the-token in {env}, and run this command again.
"""
EXIT_SECONDS = 5.0
ModelContext = AbstractAsyncContextManager[Model]


def telegram(settings: Settings) -> None:
    near_misses.check(settings.home)
    if settings.token is None:
        home.create(settings.home)
        advice = NO_TOKEN.format(env=settings.env_file)
        if not _at_terminal():
            raise OperatorError(f"{advice}To try it without a token: sportello demo")
        tell(advice)
        tell("Until then, here is the demo.\n")
        demo(settings)
        return
    log.info("Sportello %s is starting on %s.", __version__, settings.home)
    with home.sole_instance(settings):
        recorded.require(settings)
        settings = _first_run(settings)
        _serve(
            serve_channels(
                settings, models.choose(settings, settings.cache), models.encoder(settings)
            )
        )


def setup(settings: Settings) -> None:
    """Ask for what the first start needs, and then serve Telegram."""
    if not _at_terminal():
        raise OperatorError("`sportello setup` asks questions, so it needs a terminal.")
    near_misses.check(settings.home)
    telegram(first_admin.ask_for_token(settings) if first_admin.needs_token(settings) else settings)


def chat(settings: Settings) -> None:
    near_misses.check(settings.home)
    with home.sole_instance(settings):
        recorded.require(settings)
        settings = _first_run(settings)
        model_context = models.choose(settings, settings.cache)
        _serve(_terminal(settings, model_context, models.encoder(settings), settings.cache))


def demo(settings: Settings, *, in_browser: bool = False) -> None:
    """Run the demo in its own folder, with fresh sample orders and an empty ledger each time."""
    own = settings.isolated(settings.home / "demo")
    with home.sole_instance(own):
        for file in own.home.glob(f"{home.DATABASE}*"):
            file.unlink()
        show = _browser if in_browser else partial(_terminal, with_samples=True)
        _serve(show(own, models.choose(own, own.cache), models.encoder(own), settings.cache))


def _first_run(settings: Settings) -> Settings:
    if home.is_new(settings.home) and _at_terminal():
        settings = layout.ask(settings)
    (settings.home / home.STARTED).touch()
    return settings


def _at_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


@asynccontextmanager
async def _assembled(
    settings: Settings,
    model_context: ModelContext,
    encoder: Encoder,
    cache: Path,
    admins: Sequence[tuple[str, str]],
    rehearsal: bool = False,
    lock_mode: LockMode = "none",
) -> AsyncIterator[App]:
    async with (
        home.database(settings, lock_mode) as db,
        open_registry(settings.home, db.outages) as registry,
        model_context as model,
    ):
        app = App.wire(settings, db, model, encoder, registry, cache, rehearsal=rehearsal)
        tell(f"Agents: {app.services.agents.path}")
        for problem in app.services.agents.problems():
            log.warning("%s", problem)
        configured = [*((TELEGRAM, each) for each in settings.admins), *admins]
        await db.write_with_retry(partial(_appoint_admins, admins=configured))
        yield app


async def _appoint_admins(tx: Tx, admins: Sequence[tuple[str, object]]) -> None:
    # Roles given in an earlier terminal chat are reset.
    await tx.execute(update(Person).filter_by(channel=terminal.NAME).values(role=Role.STRANGER))
    await people.configure_admins(tx, admins)


async def serve_channels(settings: Settings, model_context: ModelContext, encoder: Encoder) -> None:
    from bot.channels.telegram import Telegram

    assert settings.token
    lock_mode: LockMode = "webhooks" if settings.webhook_url else "none"
    async with _assembled(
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
        await retrying(partial(layout.infer, settings, app.db))
        await_orders = partial(app.db.run_on, ORDERS, partial(layout.check_again, settings, app.db))
        serving: list[Service] = [each.serve for each in others]
        serving.append(partial(turned_off.serve, app.db, app.mailbox))
        if settings.backup_days:
            serving.append(partial(daily_backup.serve, settings, app.db))
        else:
            app.db.outages.optional.add(Dependency.BACKUP)
        senders = [partial(error_alerts.keep_running, app.db, each) for each in serving]
        async with AsyncExitStack() as stack:
            stack.enter_context(health.heartbeat(settings.home))
            if routes := [each.add_routes for each in (*others, channel.webhook) if each]:
                from bot.channels.http import listening

                await stack.enter_async_context(listening(settings.webhook_listen, routes))
            await channel.serve(
                partial(_running, app, await_orders, *senders),
                starts_offline=bool(others) and not app.db.is_shared,
            )


@asynccontextmanager
async def _running(app: App, *services: Service) -> AsyncIterator[None]:
    async with app.running(*services):
        with health.serving(app.environment.home):
            yield


async def _greet_owner(app: App) -> None:
    tell(f"Serving {app.mailbox.link}")
    link, at_terminal = app.mailbox.link, _at_terminal()
    await retrying(partial(first_admin.announce, app.db, link, at_terminal=at_terminal))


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
    async with _assembled(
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
    async with _assembled(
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
            if _at_terminal():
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


def _serve(work: Coroutine[Any, Any, None]) -> None:
    """Run until the work ends, or until Ctrl-C, SIGTERM or the closing of the terminal."""

    async def until_signalled() -> None:
        task = asyncio.create_task(work)
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP]):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        task.add_done_callback(_exit_soon)
        with suppress(asyncio.CancelledError):
            await task
        log.info("Sportello %s has stopped cleanly.", __version__)

    # `main` makes collections rare, which in a process that lasts lets garbage pile up.
    gc.freeze()
    gc.set_threshold(2000, 5, 3)
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        serving = loop.create_task(until_signalled())
        while not serving.done():
            try:
                loop.run_until_complete(asyncio.wait([serving]))
            except (SystemExit, KeyboardInterrupt) as error:  # The loop lets these two through.
                last = traceback.extract_tb(error.__traceback__)[-1]
                place = f"{last.filename}, line {last.lineno}"
                log.error("A callback, perhaps a plugin's, tried to end the bot: %s.", place)
        serving.result()


def _exit_soon(work: asyncio.Task[None]) -> None:
    """The bot has stopped. End the process even if a plugin has left a thread or a task behind."""
    failed = not work.cancelled() and work.exception() is not None
    timer = threading.Timer(EXIT_SECONDS, os._exit, [int(failed)])
    timer.daemon = True
    timer.start()
