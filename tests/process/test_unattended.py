"""A bot that nobody watches backs itself up, and tells a monitor and systemd how it is."""

import signal
import socket
from contextlib import suppress
from math import inf
from tempfile import TemporaryDirectory

import pytest

from bot import __version__
from bot.store.backups import archive


@pytest.fixture
def systemd(monkeypatch):
    """Return a function that gives all the states that the bot has reported so far."""
    with (
        TemporaryDirectory() as folder,  # A socket's path must be short.
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        listener.bind(f"{folder}/notify")
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"{folder}/notify")
        states = set()

        def heard():
            with suppress(BlockingIOError):
                while True:
                    states.add(listener.recv(100).decode())
            return states

        yield heard


async def test_a_start_with_a_refused_token_is_never_reported_as_ready(bot, api, systemd):
    api.token += "new"
    await bot.launch()
    assert await bot.ended() == 1 and "Telegram refused the token" in bot.log
    assert "READY=1" not in systemd()


async def test_a_bot_that_cannot_reach_telegram_does_not_hold_up_a_boot(bot, api, systemd):
    api.fail("getMe", times=inf)
    await bot.launch()
    await api.until(lambda: "READY=1" in systemd())
    assert "No bot is serving" in await bot.command("health", status=1)


async def test_from_its_first_start_to_a_kill_and_a_clean_stop(bot, api, systemd):
    del bot.settings["backup_days"]
    await bot.start()
    assert systemd() == {"READY=1", "WATCHDOG=1"}
    await api.until(lambda: "The daily backup is" in bot.log)
    [backup] = bot.home.glob("backups/*.zip")
    assert archive.read_manifest(backup).rows["people"] == 1
    assert "is serving" in await bot.command("health")

    await bot.kill()
    assert "No bot is serving" in await bot.command("health", status=1)
    assert f"Sportello {__version__} is starting" in bot.log and "stopped" not in bot.log
    await bot.start()
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    bot.process.send_signal(signal.SIGTERM if under_nohup else signal.SIGHUP)  # A closed terminal.
    assert await bot.ended() == 0
    assert bot.log.rstrip().endswith("has stopped cleanly.")
    assert list(bot.home.glob("backups/*.zip")) == [backup]
