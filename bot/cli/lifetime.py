"""Starts and stops the bot, in the same way for every command that runs it."""

import asyncio
import gc
import logging
import os
import signal
import threading
import traceback
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import update

from bot import __version__
from bot.channels import terminal
from bot.cli import home, saved_settings, shop_mode
from bot.cli.app import App, open_registry
from bot.cli.output import at_terminal, tell
from bot.cli.settings import Settings
from bot.llm.encoder import Encoder
from bot.llm.model import Model
from bot.store import people
from bot.store.chat_key import TELEGRAM
from bot.store.connect import LockMode
from bot.store.database import Tx
from bot.store.tables import Person, Role

log = logging.getLogger(__name__)

EXIT_SECONDS = 5.0
ModelContext = AbstractAsyncContextManager[Model]


@contextmanager
def on_owners_data(settings: Settings) -> Iterator[Settings]:
    """Lock and check the data folder, and yield the settings that hold after a first run."""
    with home.sole_instance(settings):
        saved_settings.require(settings)
        if home.is_new(settings.home) and at_terminal():
            settings = shop_mode.ask(settings)
        (settings.home / home.STARTED).touch()
        yield settings


@asynccontextmanager
async def assembled(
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


def until_stopped(work: Coroutine[Any, Any, None]) -> None:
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
