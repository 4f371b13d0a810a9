"""A database that is locked, away or silent."""

import asyncio
import gc
import sqlite3
from contextlib import asynccontextmanager, closing, suppress
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from bot.errors import OperatorError
from bot.outages import Dependency
from bot.store.connect import connect, open_database, parse_location
from bot.store.database import StoreUnavailable, retrying
from bot.store.postgres import cluster
from bot.store.postgres import connections as postgres_connections
from tests.support.postgres import PostgresServer, query
from tests.support.tcp_proxy import TcpProxy


@pytest.fixture
async def proxy(postgres, monkeypatch):
    monkeypatch.setattr(postgres_connections, "CHECK_SECONDS", 0.2)
    async with TcpProxy(postgres.port) as proxy:
        proxy.direct = postgres.database()
        proxy.url = proxy.direct.replace(f":{postgres.port}/", f":{proxy.port}/")
        yield proxy


async def ask(opened, statement="SELECT 1"):
    async with asyncio.timeout(60), opened() as tx:
        return await tx.scalar(text(statement))


@asynccontextmanager
async def serving(db):
    """Yield a queue of the starts and stops of the database's work."""
    events = asyncio.Queue()

    async def work():
        events.put_nowait("start")
        try:
            await asyncio.Future()
        finally:
            events.put_nowait("stop")

    task = asyncio.create_task(db.run_for_shards(work))
    try:
        assert await events.get() == "start"
        yield events
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@pytest.mark.parametrize("statement", ["SELECT * FROM nothing", "SELECT nothing", "SELEC 1"])
async def test_a_wrong_statement_is_no_outage(url, statement):
    async with connect(parse_location(url, "")) as db:
        with pytest.raises(DBAPIError) as raised:
            await ask(db.write, statement)
        assert not isinstance(raised.value, StoreUnavailable)


@pytest.mark.slow
@pytest.mark.sqlite
async def test_the_admins_hear_of_a_long_lock_once_it_has_gone(bench, monkeypatch):
    monkeypatch.setattr("bot.store.sqlite_driver.BUSY_MILLISECONDS", 50)
    monkeypatch.setattr("bot.outages.LASTING", timedelta(0))
    await bench.start()
    with closing(sqlite3.connect(bench.db.file)) as other:
        other.execute("BEGIN IMMEDIATE")
        sending = asyncio.create_task(bench.user.send("/start"))
        await bench.until(lambda: Dependency.DATABASE in bench.db.outages.failing)
    await sending
    await bench.sees(bench.admin, "The database works again")
    assert "database is locked" in bench.admin.messages[-1].text and bench.user.messages


async def test_a_long_statement_and_a_wait_for_the_lock_are_left_alone(proxy):
    address = parse_location(proxy.url, "")
    async with connect(address) as one, connect(address) as other:
        slow = "SELECT 1 FROM pg_sleep(1.5)"
        assert await asyncio.gather(ask(one.write, slow), ask(other.write, slow)) == [1, 1]
        async with one.write() as tx:
            await tx.execute(text("SELECT 1"))
            await ask(other.read, slow)


async def test_silent_connections_in_the_pool_are_replaced(proxy):
    async with connect(parse_location(proxy.url, "")) as db:
        await asyncio.gather(ask(db.write), *(ask(db.read) for _ in range(5)))
        proxy.silence()
        work = [db.write, *[db.read] * 8]
        assert all(await asyncio.gather(*(retrying(partial(ask, each)) for each in work)))


async def test_a_statement_fails_when_new_connections_are_silent_too(proxy, monkeypatch):
    async with connect(parse_location(proxy.url, "")) as db:
        await ask(db.read)
        monkeypatch.setattr(postgres_connections, "CONNECT_SECONDS", 0.5)
        proxy.silence()
        proxy.accepts_silently = True
        for _ in range(2):
            with pytest.raises(StoreUnavailable):
                await ask(db.read)


async def test_a_bot_whose_sessions_go_silent_frees_their_locks_and_carries_on(proxy, monkeypatch):
    monkeypatch.setattr(cluster, "QUERY_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(cluster, "IDLE_TIMEOUT_SECONDS", 600)
    monkeypatch.setattr(postgres_connections, "PAUSE_IN_TRANSACTION_SECONDS", 600)
    async with connect(parse_location(proxy.url, ""), "none") as db, serving(db) as events:
        with pytest.raises(StoreUnavailable):
            async with asyncio.timeout(60), db.write() as tx:
                await tx.execute(text("SELECT 1"))
                proxy.silence()
        assert [await events.get(), await events.get()] == ["stop", "start"]
        assert await ask(db.write)
        with db.hub.subscribe("runs") as heard:
            query(proxy.direct, """NOTIFY sportello_notifications, '["x", ["runs", "a"]]'""")
            assert await heard.wait(60) == [("runs", "a")]


async def test_after_a_failover_the_old_work_never_reaches_the_new_server(proxy, monkeypatch):
    monkeypatch.setattr(cluster, "QUERY_TIMEOUT_SECONDS", 600)
    with PostgresServer() as promoted:
        query(promoted._url("postgres"), f"CREATE DATABASE {proxy.url.rpartition('/')[2]}")
        async with connect(parse_location(proxy.url, ""), "webhooks") as db, serving(db) as events:
            proxy.silence()
            proxy.target = promoted.port
            await retrying(partial(ask, db.write))
            assert events.get_nowait() == "stop"
            assert await events.get() == "start"


async def test_the_whole_bot_answers_after_a_silence_and_stops_during_one(
    proxy, bench, monkeypatch
):
    monkeypatch.setattr(cluster, "QUERY_TIMEOUT_SECONDS", 2)
    bench.database_url = proxy.url
    await bench.start()
    await bench.user.say("/start")
    proxy.silence()
    await bench.other.send("/start")
    await retrying(partial(bench.until, lambda: bench.other.messages))
    proxy.silence()
    proxy.accepts_silently = True
    bench.db.hub.publish_everything()
    await asyncio.sleep(0)
    async with asyncio.timeout(60):
        await bench.stop()


async def test_a_connection_that_breaks_at_any_point_of_start_up_gives_a_message(proxy):
    async with open_database(parse_location(proxy.direct, "")):
        pass
    for proxy.cut_after in range(0, 100_000, 40):
        with suppress(OperatorError):
            async with open_database(parse_location(proxy.url, ""), "webhooks"):
                break
    assert 0 < proxy.cut_after < 10_000


async def test_a_connection_that_is_cancelled_while_it_opens_logs_no_error(postgres, caplog):
    connections = postgres_connections.Connections(postgres.database())
    for turns in range(20):
        opening = asyncio.create_task(connections.open())
        for _ in range(turns):
            await asyncio.sleep(0)
        opening.cancel()
        with suppress(asyncio.CancelledError):
            (await opening).terminate()
    ours = await connections.open()
    async with asyncio.timeout(60):
        while len(await postgres_connections._sessions(ours)) > 1:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    ours.terminate()
    gc.collect()
    assert "never retrieved" not in caplog.text
