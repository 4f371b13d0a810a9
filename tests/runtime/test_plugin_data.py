"""A plugin's own tables, settings and modules, on the manual's loyalty card."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from textwrap import indent
from zipfile import ZipFile

import pytest
from sqlalchemy import text

from bot import clock
from bot.cli.app import load_registry
from bot.errors import OperatorError
from bot.store.connect import connect, parse_location
from bot.store.copying import copy
from bot.store.tables import HistoryMessage
from tests.store.test_replaced import go_back, save
from tests.support.bench import OTHER, USER
from tests.support.manual import install, printed, write_plugin

STAMPS = printed("# plugins/_stamps.py")
NOTE = "    note: Mapped[str | None]\n"
MIGRATION = printed("@Stamp.migration(1)")
HOOKS = indent(printed("async def erase"), "    ")
EXPIRE = """
    @classmethod
    async def expire(cls, session, before):
        await session.execute(cls.__table__.delete().where(cls.given_at < before))
"""
IMPORTS = "from sqlalchemy import func, select, update\n"


@pytest.fixture
def home(bench):
    install(bench.home, "_stamps.py", "loyalty.py")
    (bench.home / ".env").write_text("LOYALTY_REWARD=a free coffee\n")
    return bench.home


@pytest.fixture
async def bot(bench, home):
    await bench.start()
    for actor in bench.user, bench.other:
        await stamp(bench, actor)
    return bench


async def stamp(bot, actor):
    assert "asked an admin: a stamp on the loyalty card." in await actor.say("/stamp")
    await bot.admin.tap("Approve")
    return actor.messages[-1].text


async def edit(bot, source):
    await bot.stop()
    write_plugin(bot.home, "_stamps.py", source)
    await bot.start()


async def stored(bot, column="user_id"):
    async with bot.db.read() as tx:
        return list(await tx.scalars(text(f"SELECT {column} FROM plugin_stamps ORDER BY 1")))


async def exported(actor):
    await actor.say("/export")
    return json.loads(actor.messages[-1].file.content)["plugins"]["plugin_stamps"]


async def forget(bot, actor):
    await actor.say("/forget")
    await actor.tap("Erase")
    await bot.sees(actor, "Erased.")


async def test_rows_are_kept_exported_and_erased_by_their_user_id(bot):
    await bot.restart()
    assert await stamp(bot, bot.user) == "You have 2 of 10 stamps for a free coffee."
    assert [row["user_id"] for row in await exported(bot.user)] == [USER, USER]
    await forget(bot, bot.user)
    assert await stored(bot) == [OTHER]
    await stamp(bot, bot.user)
    await bot.restart()
    assert await stored(bot) == [USER, OTHER]


async def test_a_table_chooses_what_is_exported_and_erased(bot):
    await edit(bot, IMPORTS + STAMPS + HOOKS)
    assert await exported(bot.user) == {"count": 1}
    await forget(bot, bot.user)
    assert await stored(bot) == [0, OTHER]


async def test_an_erasure_that_fails_is_not_called_done(bot):
    await edit(bot, IMPORTS + STAMPS + HOOKS + "        raise ValueError\n")
    await bot.user.say("/forget")
    assert "nothing was erased" in await bot.user.tap("Erase")
    await bot.sees(bot.admin, "Stamp.erase raised ValueError")
    assert await stored(bot) == [USER, OTHER]
    await edit(bot, STAMPS)
    await bot.user.tap("Erase")
    assert await stored(bot) == [OTHER]


async def test_retention_keeps_a_table_by_default_and_goes_on_past_a_fault(bot):
    async def sweep(source):
        await bot.user.say("Hello")
        await bot.stop()
        write_plugin(bot.home, "_stamps.py", source)
        clock.offset += timedelta(days=2)
        await bot.start(keep_days=1)
        async with asyncio.timeout(30):
            while await bot.rows(HistoryMessage):
                await bot.channel.settle()
        return await stored(bot)

    assert await sweep(STAMPS) == [USER, OTHER]
    assert await sweep(STAMPS + EXPIRE + "        raise ValueError\n") == [USER, OTHER]
    await bot.sees(bot.admin, "Stamp.expire raised ValueError")
    assert await sweep(STAMPS + EXPIRE) == []


async def test_a_plugin_that_was_away_catches_up_on_erasures(bot):
    (bot.home / "plugins/loyalty.py").unlink()
    await bot.restart()
    await forget(bot, bot.user)
    install(bot.home, "loyalty.py")
    await bot.restart()
    assert await stored(bot) == [OTHER]


async def test_a_migration_runs_once_and_its_backup_is_erased_too(bot, tmp_path):
    await edit(bot, STAMPS + NOTE + MIGRATION)
    await bot.restart()
    assert await stored(bot, "note") == [None, None]
    await forget(bot, bot.user)
    [backup] = bot.home.glob("backups/format-*.zip")
    with ZipFile(backup) as zip:
        file = zip.extract("sportello.db", tmp_path)
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("SELECT user_id FROM plugin_stamps").fetchall() == [(OTHER,)]


async def test_a_new_database_needs_no_migration(bench, home):
    await edit(bench, STAMPS + NOTE + MIGRATION)
    await bench.restart()
    assert await stored(bench, "note") == []
    assert not list(home.glob("backups/format-*"))


async def test_a_table_that_does_not_fit_its_plugin_stops_the_start_and_stays_as_it_was(bot):
    with pytest.raises(OperatorError, match=r"has no column note.*@Stamp\.migration\(1\)"):
        await edit(bot, STAMPS + NOTE)
    with pytest.raises(OperatorError, match=r"_stamps.py, line \d+: the migration failed.*typo"):
        await edit(bot, STAMPS + NOTE + MIGRATION + "    op.execute('DELETE FROM typo')\n")
    await edit(bot, STAMPS + NOTE + MIGRATION)
    assert await stored(bot) == [USER, OTHER]
    with pytest.raises(OperatorError, match="lacks migration 1"):
        await edit(bot, STAMPS)


@pytest.mark.sqlite
async def test_a_restore_brings_the_rows_back_but_not_an_erased_users(bot):
    await save(bot)
    await forget(bot, bot.user)
    await stamp(bot, bot.other)
    await go_back(bot)
    assert await stored(bot) == [OTHER]


@pytest.mark.sqlite
async def test_a_table_moves_to_postgresql_with_its_version(bot, postgres):
    await edit(bot, STAMPS + NOTE + MIGRATION)
    before = await exported(bot.user)
    await bot.stop()
    url = postgres.database()
    async with connect(bot.home / "sportello.db") as old, connect(parse_location(url, "")) as new:
        await copy(old, new)
    await bot.start(database_url=url)
    assert await exported(bot.user) == before
    assert "2 of 10" in await stamp(bot, bot.user)


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ("", "LOYALTY_REWARD is not set. Add it to .env."),
        ("LOYALTY_REWARD=\n", "LOYALTY_REWARD is not set."),
        ("LOYALTY_REWARD=tea\nLOYALTY_STAMPS=s3cret", "LOYALTY_STAMPS is wrong: Input should be"),
    ],
)
def test_a_wrong_setting_is_named_without_its_value(home, env, problem):
    (home / ".env").write_text(env)
    with pytest.raises(OperatorError, match=r"_stamps\.py, line \d+") as error:
        load_registry(home)
    assert problem in str(error.value) and "s3cret" not in str(error.value)


async def test_settings_are_read_as_the_bots_own_are(bench, home, monkeypatch):
    (home / ".env").write_bytes(b'\xef\xbb\xbfloyalty_reward = "tea"\r\nLOYALTY_STAMPS=5\r\n')
    monkeypatch.setenv("LOYALTY_STAMPS", "3")
    await bench.start()
    assert await stamp(bench, bench.user) == "You have 1 of 3 stamps for tea."


async def test_plugins_share_one_copy_of_each_module_and_hide_no_library(bench):
    tool = "from bot.api import tool\n@tool(read_only=True)\ndef two() -> int:\n 'Two.'\n return 2"
    write_plugin(bench.home, "lib/sums.py", tool)
    write_plugin(bench.home, "json.py", "import json\nimport plugins.a\nLOADS = [json.dumps(1)]")
    write_plugin(
        bench.home,
        "a.py",
        "from bot.api import workflow\nfrom . import json\nfrom plugins.lib import sums\n"
        "json.LOADS.append('a')\n@workflow(command='Go')\ndef go(flow):\n"
        " from .json import LOADS\n return f'{LOADS} {flow.call(sums.two)}'",
    )
    await bench.start()
    assert await bench.user.say("/go") == "['1', 'a'] 2"


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import _stamps", r"a\.py, line 1: .*Import it as plugins\._stamps"),
        ("from . import _broken", r"_broken\.py, line 2: SyntaxError"),
        (STAMPS.replace("plugin_stamps", "orders"), "name yours plugin_orders"),
        (STAMPS + MIGRATION.replace("(1)", "(2)"), "must be number 1"),
        (STAMPS + MIGRATION.replace("def ", "async def "), "remove async"),
    ],
    ids=["bare import", "broken import", "taken name", "skipped number", "async migration"],
)
def test_a_mistake_is_named_at_start_up(home, source, problem):
    write_plugin(home, "_broken.py", "\ndef (")
    write_plugin(home, "a.py", source)
    with pytest.raises(OperatorError, match=problem):
        load_registry(home)
