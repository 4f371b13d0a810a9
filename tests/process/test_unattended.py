"""A bot that nobody watches backs itself up, and tells a monitor and systemd how it is."""

import signal
import socket
from tempfile import TemporaryDirectory

from bot import __version__
from bot.store.backups import archive


async def test_from_its_first_start_to_a_kill_and_a_clean_stop(bot, api, monkeypatch):
    del bot.settings["backup_days"]
    with (
        TemporaryDirectory() as folder,  # A socket's path must be short.
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(f"{folder}/notify")
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"{folder}/notify")
        await bot.start()
        assert [systemd.recv(100), systemd.recv(100)] == [b"READY=1", b"WATCHDOG=1"]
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
