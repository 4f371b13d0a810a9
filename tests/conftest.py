import asyncio
import gc
import os
import shutil
from datetime import timedelta
from pathlib import Path

import platformdirs
import pytest

from bot.llm.encoder.local import LocalEncoder
from bot.llm.hardware import threads
from bot.llm.pull import pull
from bot.store.connect import open_database
from tests.support.bench import BotHarness
from tests.support.bot_api import BotApi
from tests.support.loopback import WORKER, WORKERS
from tests.support.postgres import PostgresServer, programs

TESTS = Path(__file__).parent
NEEDS_FLAG = "This test is slow. Add --slow to run it."

# A test is slow if it has the `slow` or `model` marker, uses one of these fixtures, or has an id
# that starts with one of these paths.
SLOW_FIXTURES = {"tiny_model", "encoder_file", "hearing", "postgres", "shopify_schema"}
SLOW_PATHS = (
    # These tests use a real speech model.
    "media/test_speech.py",
    # These tests start the bot, or one of its commands, as a real process.
    "process/",
    "cli/test_commands.py",
    "shop/test_on_telegram.py",
    "shop/test_payout.py::test_a_kill_between_paying_and_recording",
    # These tests take several seconds each, mostly to go through whole refunds or backups.
    "channels/test_every_channel.py",
    "chat/test_erasing_backups.py",
    "chat/test_forgetting.py",
    "cli/test_backup.py",
    "shop/test_amounts.py",
    "shop/test_invariants.py",
    "shop/test_ownership.py",
    "store/test_replaced.py",
    "store/test_restored.py",
)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Run the slow tests too.")
    parser.addoption("--postgres", action="store_true", help="Keep the bot's data in PostgreSQL.")


def is_slow(item) -> bool:
    test_id = f"{item.path.relative_to(TESTS).as_posix()}::{item.name}"
    return (
        any(marker.name in ("slow", "model") for marker in item.iter_markers())
        or not SLOW_FIXTURES.isdisjoint(item.fixturenames)
        or test_id.startswith(SLOW_PATHS)
    )


def pytest_itemcollected(item):
    if is_slow(item):
        item.add_marker(pytest.mark.slow)
        if not item.config.getoption("slow"):
            item.add_marker(pytest.mark.skip(reason=NEEDS_FLAG))


def pytest_collection_finish():
    """Hide the collected tests from the garbage collector.

    Each full collection would otherwise go through them all. On a busy machine that stops the
    event loop for over a second, which is longer than many of the tests' shortened time limits.
    """
    gc.collect()
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    if count := sum(NEEDS_FLAG in str(report.longrepr) for report in skipped):
        terminalreporter.write_line(f"Slow tests skipped: {count}. Add --slow to run them.")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Start one worker for each usable core, or none for a single test or for `-s`."""
    single_test = len(config.args) == 1 and "::" in config.args[0]
    return 0 if single_test or config.getoption("capture") == "no" else threads()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Keep a parallel test of a real model, and the processes that it starts, on its own core.

    llama.cpp starts a thread for each core that it may use, and those threads spin while they
    wait for each other. It becomes many times slower if another worker takes one of the cores.
    """
    if WORKERS == 1 or not item.get_closest_marker("model") or not hasattr(os, "sched_setaffinity"):
        return (yield)
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[WORKER % len(cores)]])
    try:
        return (yield)
    finally:
        os.sched_setaffinity(0, cores)


def pulled(request, name):
    """Return a real model, pulled once and kept between runs. Workers wait on a file lock."""
    if not request.config.getoption("slow"):  # `is_slow` cannot see a `getfixturevalue` call.
        pytest.skip(NEEDS_FLAG)
    cache = platformdirs.user_cache_path("sportello") / "models"
    return pull(name, Path(os.environ.get("SPORTELLO_MODELS") or cache), print)


@pytest.fixture(scope="session")
def tiny_model(request):
    return pulled(request, "smollm2-135m")


@pytest.fixture(scope="session")
def encoder_file(request):
    """The default sentence encoder's file, or that of the encoder which a test parameter names."""
    return pulled(request, getattr(request, "param", "mpnet-multilingual"))


@pytest.fixture(scope="session")
def shopify_schema(request):
    """Shopify's own schema, fetched once with npm and kept between runs."""
    from tests.support import shopify_schema

    if not request.config.getoption("slow"):
        pytest.skip(NEEDS_FLAG)
    if not (shopify_schema.FILE.exists() or shutil.which("npm")):
        pytest.skip("Shopify's schema is fetched with npm, which is not installed.")
    return shopify_schema.load()


@pytest.fixture(scope="session")
def real_encoder(encoder_file):
    return LocalEncoder(encoder_file, encoder_file.stem)


@pytest.fixture(autouse=True)
def no_owner(monkeypatch, tmp_path):
    """No test sees the settings, the `.env` or the data of whoever runs it."""
    for name in os.environ:
        if name.startswith("SPORTELLO_") and name != "SPORTELLO_MODELS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("SPORTELLO_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SPORTELLO_ENCODER", "off")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def shipped_texts(monkeypatch):
    """No test sees the texts that an earlier test's owner wrote."""
    monkeypatch.setattr("bot.locales._in_use", None)


@pytest.fixture
def caplog(caplog):
    """No test sees what asyncio logs when an earlier test's task is freed."""
    gc.collect()
    return caplog


@pytest.fixture(scope="session")
def postgres(request):
    """Each pytest-xdist worker has its own server, so a test may stop it."""
    if not (request.config.getoption("slow") or request.config.getoption("postgres")):
        pytest.skip(NEEDS_FLAG)
    if programs() is None:
        (pytest.fail if request.config.getoption("postgres") else pytest.skip)("No PostgreSQL.")
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    async def migrate():
        async with open_database(file):
            pass

    file = tmp_path_factory.mktemp("migrated") / "empty.db"
    asyncio.run(migrate())
    return file


@pytest.fixture
def sqlite_file(migrated_file, tmp_path):
    """An empty database. It is a copy, since the migrations take longer than most tests."""
    return shutil.copy(migrated_file, tmp_path / "bot.db")


@pytest.fixture
def database_url(request):
    """None for SQLite in the data folder."""
    if request.config.getoption("postgres") and not request.node.get_closest_marker("sqlite"):
        return request.getfixturevalue("postgres").database()
    return None


@pytest.fixture
async def bench(tmp_path, monkeypatch, database_url):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(0))
    monkeypatch.setattr("bot.clock.offset", timedelta(0))
    monkeypatch.setattr(
        "bot.chat.supervisor.RECOVERY_SECONDS", 1e6
    )  # It would hide a lost wake-up.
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
