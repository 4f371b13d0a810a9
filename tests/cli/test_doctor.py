"""`sportello doctor` finds each error, and says how to fix it."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from gguf import GGUFWriter
from sqlalchemy import update

from bot.llm import hardware
from bot.store.tables import Chat, Person
from tests.support.bot_api import TOKEN, BotApi
from tests.support.bot_api_methods import Methods
from tests.support.loopback import free_port
from tests.support.openai_server import OpenAIServer
from tests.support.stripe_server import StripeServer
from tests.support.uploads import store_upload
from tests.support.woocommerce_server import WooServer

pytestmark = pytest.mark.sqlite

SECRET = "s3cret-words"
HOOK = "https://shop.example/hook"


@pytest.fixture
async def api():
    async with BotApi() as api:
        yield api


@pytest.fixture
async def doctor(command, api, tmp_path):
    """Run the doctor on a valid set-up with some settings changed.

    The result maps each failed check to its error and remedy.
    """
    (tmp_path / "home").mkdir()
    async with OpenAIServer() as server:
        valid = {"token": TOKEN, "api_url": api.url, "admins": 1, "model": server.url}
        valid |= {"voice": "off", "models": tmp_path / "models"}

        async def examine(**changes):
            status, examine.out = await command("doctor", **valid | changes)
            errors = dict(re.findall(r"^FAIL +(\w+) +(.+\n {16}\S.+)", examine.out, re.MULTILINE))
            assert status == bool(errors), examine.out
            assert SECRET not in examine.out and TOKEN.partition(":")[2] not in examine.out
            return errors

        yield examine


def write_gguf(path):
    path.parent.mkdir(exist_ok=True)
    writer = GGUFWriter(path, "llama")
    writer.add_token_list(["a", "teapot"])
    writer.add_token_scores([0.5, 1.5])
    writer.add_tensor("weights", np.ones((64, 64), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


async def test_each_payment_key_is_tried_with_reads_alone(doctor):
    async with StripeServer() as stripe, WooServer() as woo:
        keys = {x.removeprefix("SPORTELLO_").lower(): y for x, y in (stripe.env | woo.env).items()}
        assert await doctor(**keys) == {}
        assert doctor.out.count("accepts the key") == 2
        stripe.forbidden, woo.forbidden = ["payment_intents"], ["products"]
        assert [*await doctor(**keys)] == ["payments"]
        assert "read PaymentIntents" in doctor.out and "not read products" in doctor.out
        await doctor(**keys | {"stripe_key": SECRET, "woo_secret": SECRET})
        assert (
            "not accept SPORTELLO_STRIPE_KEY" in doctor.out
            and "Check SPORTELLO_WOO_KEY" in doctor.out
        )
        assert {method for method, _ in stripe.requests + woo.requests} == {"GET"}


async def test_a_valid_set_up_passes_and_nothing_is_made_or_fetched(doctor, api, tmp_path):
    assert await doctor() == {}
    for check in "token", "admins", "agents", "model", "memory", "database":
        assert re.search(rf"^ok +{check} ", doctor.out, re.MULTILINE)
    assert [call.method for call in api.calls] == ["getMe", "getWebhookInfo"]
    assert list((tmp_path / "home").iterdir()) == []


@pytest.mark.parametrize(
    ("changes", "check", "expected"),
    [
        ({"token": ""}, "token", "BotFather"),
        ({"token": f"77:{SECRET}"}, "token", "refused"),
        ({"token": f"my {SECRET}"}, "token", "not a Telegram bot token"),
        ({"api_url": "http://127.0.0.1:{port}"}, "token", "cannot be reached"),
        ({"admins": ""}, "admins", "SPORTELLO_ADMINS"),
        ({"admins": TOKEN.partition(":")[0]}, "admins", "the bot's own id"),
        ({"admins": "@anna"}, "settings", "SPORTELLO_ADMINS is wrong"),
        ({"admins": f"123456:{SECRET * 3}"}, "settings", "SPORTELLO_ADMINS is wrong"),
        ({"tokn": SECRET}, "settings", "Rename it SPORTELLO_TOKEN"),
        ({"model": ""}, "model", "sportello models pull"),
        ({"model": "smollm2-135m"}, "model", "sportello models pull smollm2-135m"),
        ({"model": "nothing.gguf"}, "model", "neither a file"),
        ({"model": f"http://me:{SECRET}@127.0.0.1:{{port}}/v1"}, "model", "Is it running?"),
        ({"voice": "whisper-tiny"}, "voice", "sportello models pull whisper-tiny"),
        ({"voice": "nonsense"}, "voice", "neither a folder"),
        ({"database_url": "nonsense"}, "database", "must look like"),
        ({"database_url": "sqlite:///missing/x.db"}, "database", "is missing"),
        ({"database_url": f"postgres://me:{SECRET}@127.0.0.1:{{port}}/x"}, "database", "Cannot"),
        ({"woo_key": SECRET}, "payments", "SPORTELLO_WOO_URL"),
        ({"smtp_url": f"smtp://me:{SECRET}@127.0.0.1"}, "email", "SPORTELLO_SMTP_FROM"),
        ({"webhook_url": HOOK, "webhook_listen": "127.0.0.1:99999"}, "server", "LISTEN"),
    ],
)
async def test_a_wrong_setting(doctor, tmp_path, changes, check, expected):
    errors = await doctor(**{name: x.format(port=free_port()) for name, x in changes.items()})
    assert list(errors) == [check] and expected in errors[check]
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize(
    ("name", "contents", "check", "expected"),
    [
        (".env", "sportello_stripe_kye=x", "settings", "SPORTELLO_STRIPE_KEY"),
        ("agents/agents.json", "{", "agents", "agents.json, line 1"),
        ("plugins/mine.py", "import os\n{}[os.getenv('SPORTELLO_TOKEN')]", "plugins", "line 2"),
        ("plugins/mine.py", "raise SystemExit(0)", "plugins", "SystemExit"),
        ("mcp.json", '{"mcpServers": {"x": {"command": "./absent"}}}', "agents", "MCP server x"),
        ("policy.toml", "tiers = 3", "policy", "tiers"),
        ("sportello.db", "Dear diary" * 100, "database", "sportello restore"),
    ],
)
async def test_a_wrong_file(doctor, tmp_path, name, contents, check, expected):
    (tmp_path / "home" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "home" / name).write_text(contents)
    errors = await doctor()
    assert list(errors) == [check] and expected in errors[check]


STAMPS = """
from sqlalchemy import Column, Text
from sqlalchemy.orm import Mapped, mapped_column
from bot.api import Table

class Stamp(Table):
    __tablename__ = "plugin_stamps"
    id: Mapped[int] = mapped_column(primary_key=True)
"""
NOTE = "    note: Mapped[str | None]\n"
MIGRATION = "@Stamp.migration(1)\ndef add_note(op):\n    op.add_column({!r}, Column('note', Text))"


async def test_a_plugins_migrations_are_tried_and_not_kept(doctor, bench):
    (plugin := bench.home / "plugins/stamps.py").parent.mkdir()
    plugin.write_text(STAMPS)
    await bench.start()
    await bench.stop()
    assert await doctor() == {} and "plugin_stamps needs no migration" in doctor.out

    plugin.write_text(STAMPS + NOTE + MIGRATION.format("plugin_stamps"))
    assert await doctor() == {} and "plugin_stamps has pending migrations (1)" in doctor.out
    plugin.write_text(STAMPS + NOTE)
    assert "has no column note" in (await doctor())["tables"]
    plugin.write_text(STAMPS + NOTE + MIGRATION.format("stamps"))
    assert "no such table: stamps" in (await doctor())["tables"]


async def test_a_faq_file_that_gives_no_text_is_named(doctor, bench):
    bench.agent(documents="faq")
    (folder := bench.home / "agents/faq").mkdir(exist_ok=True)
    for name in "good.txt", "returns.pages", ".DS_Store", "~$returns.docx":
        (folder / name).write_text("Who pays?\nWe do.")
    problem = (await doctor())["agents"]
    assert "faq/returns.pages gave no text" in problem and problem.count("no text") == 1


async def test_a_data_folder_that_is_a_file(doctor, tmp_path):
    (tmp_path / "file").touch()
    assert "SPORTELLO_HOME" in (await doctor(home=tmp_path / "file"))["folder"]


async def test_a_local_model_must_be_whole_and_fit(doctor, tmp_path, monkeypatch):
    model = write_gguf(tmp_path / "models/smollm2-1.7b.gguf")
    (limit := tmp_path / "memory.max").write_text("3300000000")
    monkeypatch.setattr(hardware, "CONTAINER_MEMORY", limit)
    assert await doctor(model="") == {} and str(model) in doctor.out
    limit.write_text("1000000000")
    assert "1.0 GB" in (await doctor(model="smollm2-1.7b"))["memory"]
    assert await doctor(model=model) == {}
    for length in 16_000, 125, 30, 4:
        model.write_bytes(model.read_bytes()[:length])
        assert "not a whole GGUF" in (await doctor(model=model))["model"]


async def test_it_reads_the_admins_of_a_running_bot(doctor, bench):
    await bench.start()
    await bench.user.say("/help")
    await bench.execute(update(Person).filter_by(id=10).values(role="admin", channel="telegram"))
    assert await doctor(admins="") == {}
    await bench.execute(update(Chat).values(unreachable="blocked"))
    assert "press Start" in (await doctor(admins=""))["admins"]
    assert await doctor() == {} and "id 1, id 10 (cannot be reached: blocked)" in doctor.out


async def test_it_migrates_nothing(doctor, command, tmp_path, postgres):
    assert await doctor(database_url=postgres.database()) == {} and "is new" in doctor.out
    await command("orders", "list")
    file = tmp_path / "home/sportello.db"
    for version, expected, errors in ("0001", "upgrades it", []), ("9000", "newer", ["database"]):
        with closing(sqlite3.connect(file, isolation_level=None)) as db:
            db.execute("UPDATE alembic_version SET version_num = ?", [version])
        before = file.read_bytes()
        assert list(await doctor()) == errors and expected in doctor.out
        assert file.read_bytes() == before


async def test_a_webhook_that_telegram_cannot_reach(doctor, monkeypatch):
    info = {"url": HOOK, "has_custom_certificate": False, "pending_update_count": 0}
    monkeypatch.setattr(Methods, "getWebhookInfo", lambda _: info, raising=False)
    assert await doctor(webhook_url=HOOK) == {} and "posts to shop.example" in doctor.out
    info |= {"pending_update_count": 3, "last_error_message": "Connection refused"}
    assert "Connection refused" in (await doctor(webhook_url=HOOK))["webhook"]


@pytest.mark.parametrize(
    ("arguments", "more"),
    [
        ("--help", ["sqlalchemy"]),
        ("models list", ["sqlalchemy"]),
        ("orders list", []),
        ("refunds list", []),
    ],
)
async def test_quick_commands_import_nothing_heavy(command, arguments, more):
    await command("orders", "list")
    code = "from bot.cli.main import main; main()"
    line = [sys.executable, "-X", "importtime", "-c", code, *arguments.split()]
    done = subprocess.run(line, capture_output=True, text=True, check=True)  # noqa: ASYNC221
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    heavy = {"alembic", "huggingface_hub", "llama_cpp", "numpy", "openai", "telegram", *more}
    assert "typer" in imported and not imported & heavy


async def test_a_file_store_that_is_nearly_full(doctor, bench):
    await bench.start()
    await store_upload(bench, "v1", "film", bytes(2**20))
    await bench.stop()
    assert "files" not in await doctor() and "take 1 of 500 MB" in doctor.out
    assert "SPORTELLO_FILES_MB" in (await doctor(files_mb=1))["files"]
