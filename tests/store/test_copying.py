"""A copy from SQLite to PostgreSQL and back must change no value."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import JSON, delete, func, insert, null, select, text, update

from bot.clock import now
from bot.errors import OperatorError
from bot.store import copying
from bot.store.base import Base
from bot.store.connect import connect, open_database, parse_location
from bot.store.copying import copy
from bot.store.migrate import version_of
from bot.store.tables import Fact, Person, Step
from tests.formats.make import play
from tests.support.uploads import store_upload

pytestmark = pytest.mark.sqlite

PLUGIN_TABLE = """CREATE TABLE coupons (id INTEGER PRIMARY KEY, code TEXT NOT NULL UNIQUE,
    person_id INTEGER REFERENCES people (id), uses INTEGER DEFAULT 3, picture BLOB)"""


def contents(file):
    """Return every value of every table, exactly as SQLite stores it."""
    with closing(sqlite3.connect(file)) as db:
        names = [*Base.metadata.tables, "coupons", "alembic_version"]
        return {name: sorted(map(repr, db.execute(f"SELECT * FROM {name}"))) for name in names}


async def add_facts(db, *texts):
    async with db.write() as tx:
        facts = [Fact(person_id=10, text=each) for each in texts]
        tx.add_all(facts)
    return [fact.id for fact in facts]


async def test_there_and_back_changes_no_value_and_reuses_no_id(bench, url, tmp_path):
    await play(bench)
    await store_upload(bench, "v1", "photo", bytes(range(256)))
    *_, gone = await add_facts(bench.db, *map(str, range(copying.BATCH * 2)))
    await bench.execute(delete(Fact).filter_by(id=gone))
    odd = null(), JSON.NULL, 0.1 + 0.2, 2**53 + 1, "12", "\0 and half of \ud83d", {"b": 1, "a": []}
    for step, result in zip(await bench.rows(Step), odd, strict=False):
        await bench.execute(update(Step).filter_by(id=step.id).values(result=result))
    await bench.execute(text(PLUGIN_TABLE))
    await bench.execute(text("INSERT INTO coupons VALUES (5000000000, 'A', 10, 1, x'00ff')"))
    await bench.stop()
    first, last = bench.home / "sportello.db", tmp_path / "back.db"
    before = first.read_bytes()

    async with (
        connect(first) as one,
        connect(parse_location(url, "")) as two,
        connect(last) as three,
    ):
        assert await copy(one, two) == await copy(two, three)
        assert contents(last) == contents(first)
        for db in two, three:
            assert await add_facts(db, "new") == [gone + 1]
            async with db.write() as tx:
                coupon = text("INSERT INTO coupons (code) VALUES ('B') RETURNING id, uses")
                assert tuple((await tx.execute(coupon)).one()) == (5000000001, 3)
    assert first.read_bytes() == before


async def test_what_is_written_meanwhile_is_left_out(url, tmp_path, monkeypatch):
    copy_table = copying._copy_table
    people = iter(range(1, 1000))

    async def add_person():
        async with source.write() as tx:
            await tx.execute(
                insert(Person).values(
                    id=(number := next(people)), channel="x", external_id=str(number)
                )
            )
            await tx.execute(insert(Fact).values(person_id=number, text="", created_at=now()))

    async def while_busy(*arguments):
        await add_person()
        await copy_table(*arguments)

    monkeypatch.setattr(copying, "_copy_table", while_busy)
    async with (
        open_database(parse_location(url, "")) as source,
        connect(tmp_path / "t.db") as target,
    ):
        await add_person()
        rows = await copy(source, target)
    assert (rows["people"], rows["facts"]) == (1, 1) and next(people) > 10


async def test_a_target_that_holds_data_is_refused(bench, url):
    await bench.start()
    async with open_database(parse_location(url, "")) as target:
        await copy(bench.db, target)  # A target whose tables are all empty is accepted.
        await bench.user.say("/help")
        with pytest.raises(OperatorError, match="already holds data"):
            await copy(bench.db, target)
        async with target.read() as tx:
            assert await tx.scalar(select(func.count(Person.id))) == 2


async def test_a_copy_that_fails_leaves_the_target_empty(bench, postgres):
    await bench.start()
    await bench.execute(text(PLUGIN_TABLE))
    await bench.execute(text("INSERT INTO coupons (code, uses) VALUES ('A', 'no number')"))
    async with connect(parse_location(postgres.database(), "")) as target:
        with pytest.raises(OperatorError, match="The table coupons cannot be copied"):
            await copy(bench.db, target)
        assert await version_of(target) is None
