import os
from datetime import timedelta
from pathlib import Path

import platformdirs
import pytest

from bot.llm.pull import pull
from tests.support.bench import BotHarness
from tests.support.bot_api import BotApi
from tests.support.postgres import PostgresServer, programs


@pytest.fixture(scope="session")
def tiny_model():
    """The real smollm2-135m, pulled once and kept between runs."""
    cache = platformdirs.user_cache_path("sportello") / "models"
    return pull("smollm2-135m", Path(os.environ.get("SPORTELLO_MODELS") or cache), print)


@pytest.fixture(autouse=True)
def no_owner(monkeypatch, tmp_path):
    """No test sees the settings, the `.env` or the data of whoever runs it."""
    for name in os.environ:
        if name.startswith("SPORTELLO_") and name != "SPORTELLO_MODELS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("SPORTELLO_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Keep the bot's data in PostgreSQL.")


@pytest.fixture(scope="session")
def postgres(request):
    if programs() is None:
        (pytest.fail if request.config.getoption("postgres") else pytest.skip)("No PostgreSQL.")
    with PostgresServer() as server:
        yield server


@pytest.fixture
def database_url(request):
    """None for SQLite in the data folder."""
    if request.config.getoption("postgres") and not request.node.get_closest_marker("sqlite"):
        return request.getfixturevalue("postgres").database()
    return None


@pytest.fixture
async def bench(tmp_path, monkeypatch, database_url):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(0))
    bench = BotHarness(tmp_path / "home", database_url)
    yield bench
    await bench.stop()


@pytest.fixture
async def api():
    async with BotApi(flood_control=True) as api:
        yield api


@pytest.fixture
def ann(api):
    return api.user(11, "Ann")
