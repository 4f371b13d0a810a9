"""The admins hear of a lasting outage of the database while it lasts, and again when it ends."""

from contextlib import closing

import psutil
import pytest

from tests.support.fleet import Fleet
from tests.support.postgres import PostgresServer

BEGAN, ENDED = "The database is not working", "The database works again"
IMPATIENCE = """
from datetime import timedelta

import bot.outages

bot.outages.LASTING = timedelta(seconds=2)
"""


def shorten_outages(home):
    (home / "plugins/impatience.py").write_text(IMPATIENCE)


async def keeps_failing(bot):
    def failures():
        return bot.log.count("The database cannot be used")

    before = failures()
    await bot.api.until(lambda: failures() >= before + 3)


def signs(admin):
    return [text[0] for text in admin.texts]


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs another process's limits")
@pytest.mark.sqlite
async def test_a_full_disk_is_told_once_each_time(bot, api, ann, admin):
    shorten_outages(bot.home)
    await bot.start()
    process = psutil.Process(bot.process.pid)
    room = process.rlimit(psutil.RLIMIT_FSIZE)
    for _ in range(2):
        process.rlimit(psutil.RLIMIT_FSIZE, (0, room[1]))  # Every write to a file now fails.
        ann.say("hello")
        await admin.expect(BEGAN)
        await keeps_failing(bot)
        process.rlimit(psutil.RLIMIT_FSIZE, room)
        await admin.expect(ENDED)
        await bot.quiet()
    assert signs(admin) == ["⚠", "✅"] * 2
    assert ann.texts == ["The answer."] * 2


@pytest.mark.sqlite
async def test_a_lock_is_told_in_the_admins_language(bot, api, ann, admin):
    shorten_outages(bot.home)
    await bot.start()
    await bot.terminate()
    bot.sql("UPDATE people SET language = 'it'")
    await bot.start()
    with closing(bot.connect()) as other:
        other.execute("BEGIN IMMEDIATE")
        ann.say("hello")
        await admin.expect("(?s)Il database non funziona.*database is locked")
    await admin.expect("Il database funziona di nuovo")


async def test_several_processes_tell_each_admin_once(tmp_path, api, model):
    admins = [api.user(number) for number in range(1, 5)]
    with PostgresServer() as server:
        settings = {"admins": "1,2,3,4", "model": model.url, "database_url": server.database()}
        async with Fleet(tmp_path / "home", api, 2, **settings) as fleet:
            shorten_outages(tmp_path / "home")
            await fleet.start()
            server.stop()
            try:
                for admin in admins:
                    await admin.expect(BEGAN)
                for bot in fleet.bots:
                    await keeps_failing(bot)
            finally:
                server.start()
            for admin in admins:
                await admin.expect(ENDED, seconds=60)
            await fleet.bots[0].quiet()
    assert [signs(admin) for admin in admins] == [["⚠", "✅"]] * 4
    assert "Traceback" not in fleet.log
