"""The doctor shows the stored outages, and a database outage, which cannot be stored."""

import sqlite3
from contextlib import closing

import pytest

OFFLINE = {"model": "http://127.0.0.1:1/v1", "voice": "off"}
pytestmark = pytest.mark.sqlite


async def test_a_stored_outage(bench, command):
    await bench.start()
    bench.db.outages.failed("Stripe", "Stripe answered HTTP 503.", lasting=True)
    await bench.sees(bench.admin, "HTTP 503")
    status, out = await command("doctor", **OFFLINE)
    assert status == 1 and "FAIL  outages   Stripe, since" in out and "HTTP 503" in out


async def test_a_locked_database(bench, command, monkeypatch):
    monkeypatch.setattr("bot.store.sqlite_driver.BUSY_MILLISECONDS", 50)
    await (await bench.start()).stop()
    with closing(sqlite3.connect(bench.db.file)) as other:
        other.execute("BEGIN IMMEDIATE")
        _, out = await command("doctor", **OFFLINE)
    assert "FAIL  database" in out and "database is locked" in out
