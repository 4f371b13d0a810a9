"""Tests what a backup contains, and the cases in which a restore refuses to run."""

import json
import re
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from bot.store.backups import archive
from bot.store.chat_key import ChatKey
from tests.support import shop
from tests.support.uploads import store_upload

pytestmark = pytest.mark.sqlite


@pytest.fixture
async def saved(bench, command, tmp_path):
    await shop.request((await shop.open_shop(bench, "transit_days = 4")).user, "1002")
    await bench.stop()
    bench.agent("mine")
    assert (await command("backup", tmp_path / "saved.zip"))[0] == 0
    return tmp_path / "saved.zip"


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def members(path):
    with ZipFile(path) as zip:
        return {name: zip.read(name) for name in zip.namelist()}


def rewrite(path, changes):
    contents = members(path) | changes
    with ZipFile(path, "w") as zip:
        for name, data in contents.items():
            if data is not None:
                zip.writestr(name, data)


def edit_manifest(path, **fields):
    manifest = json.loads(members(path)["manifest.json"])
    rewrite(path, {"manifest.json": json.dumps(manifest | fields)})


async def refunds(command, home):
    listed = json.loads((await command("refunds", "list", "--json", home=home))[1])
    return [refund["status"] for refund in listed]


async def test_it_holds_the_owners_files_and_no_secret(saved, command, tmp_path):
    home, new = tmp_path / "home", tmp_path / "new"
    for name in "plugins/__pycache__/x.pyc", "cache/states/1", "demo/sportello.db", "mcp.json":
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("{}")
    (tmp_path / "elsewhere.py").write_text("linked = True")
    (tmp_path / "elsewhere.py").chmod(0o755)
    (home / "plugins/linked.py").symlink_to(tmp_path / "elsewhere.py")
    (home / "plugins/loop").symlink_to(home / "plugins")
    (home / ".env").write_text("SPORTELLO_TOKEN=1:very-secret\nSPORTELLO_ACCESS=open\n")
    status, out = await command("backup", saved)
    assert status == 0 and "leaves out .env" in out
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert not any(b"very-secret" in data for data in members(saved).values())

    status, out = await command("restore", saved, home=new)
    assert status == 0 and "SPORTELLO_TOKEN=…" in out and "SPORTELLO_ACCESS=open" in out
    assert tree(new / "agents") == tree(home / "agents")
    others = {name for name in tree(new) if not name.startswith("agents/")}
    owners = {"mcp.json", "plugins/linked.py", "policy.toml"}
    assert others == {".env", ".started", "sportello.db", *owners}
    assert (new / "plugins/linked.py").lstat().st_mode == stat.S_IFREG | 0o700


async def test_a_customers_file_comes_back(bench, command, tmp_path):
    await bench.start()
    file = await store_upload(bench, "v1", "torn.jpg", bytes(range(256)))
    await bench.stop()
    assert (await command("backup", tmp_path / "saved.zip"))[0] == 0
    bench.home = tmp_path / "new"
    assert (await command("restore", tmp_path / "saved.zip", home=bench.home))[0] == 0
    await bench.start()
    assert await bench.app.mailbox.files.get(ChatKey("web", "v1"), file.ref) == file


async def test_the_plugins_files_come_back_and_nothing_else(saved, command, tmp_path):
    home, new = tmp_path / "home", tmp_path / "new"
    kept = ["coupon-A.txt", "notes/2026/may.csv"]
    unwanted = [".ssh/key", "old.env", "weights/x.bin", "my.gguf", "backups/x", "venv/pyvenv.cfg"]
    for name in *kept, *unwanted, ".env":
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"# {name}")
    (home / "linked").symlink_to(home / ".env")
    with closing(sqlite3.connect(home / "notes/points.db", isolation_level=None)) as points:
        points.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES(7)")
        for _ in range(2):
            assert (await command("backup", f"{home}/nightly/", models=home / "weights"))[0] == 0
    assert len(list((home / "nightly").glob("sportello-*.zip"))) == 2

    assert (await command("restore", home / "nightly", home=new))[0] == 0
    others = {name for name in tree(new) if not name.startswith("agents/")}
    assert others == {".started", "sportello.db", "policy.toml", "notes/points.db", *kept}
    with closing(sqlite3.connect(new / "notes/points.db")) as points:
        assert points.execute("SELECT x FROM t").fetchall() == [(7,)]


async def test_a_plugins_folder_is_merged_and_changed_files_are_set_aside(saved, command, tmp_path):
    (notes := tmp_path / "home/notes").mkdir()
    (notes / "a").write_text("old")
    await command("backup", saved)
    (notes / "a").write_text("changed")
    (notes / "b").write_text("new")
    await command("restore", saved, "--replace")
    [aside] = (tmp_path / "home/backups").iterdir()
    assert tree(notes) == {"a": b"old", "b": b"new"} and tree(aside / "notes") == {"a": b"changed"}


async def test_a_folder_gets_a_new_file_and_gives_its_newest(saved, command, tmp_path):
    (folder := tmp_path / "nightly").mkdir()
    for days in 5, 6:
        (tmp_path / "home/policy.toml").write_text(f"transit_days = {days}")
        await command("backup", folder)
    assert len(list(folder.iterdir())) == 2
    saved.rename(folder / "sportello-zzz-older.zip")
    await command("restore", folder, home=tmp_path / "new")
    assert (tmp_path / "new/policy.toml").read_text() == "transit_days = 6"


async def test_a_damaged_file_in_the_folder_matters_only_if_it_is_the_newest(
    saved, command, tmp_path
):
    (folder := tmp_path / "nightly").mkdir()
    good = saved.rename(folder / "sportello-good.zip")
    (damaged := folder / "sportello-daily-29990101-000000.zip").write_text("damaged")
    status, output = await command("restore", folder, home=tmp_path / "new")
    assert status == 1 and f"{damaged} is damaged" in output and f"name it: {good}" in output
    damaged.rename(folder / "sportello-daily-20200101-000000.zip")
    assert (await command("restore", folder, home=tmp_path / "new"))[0] == 0


async def test_a_restore_leaves_the_new_machines_unit_alone(saved, command, tmp_path):
    for home in "home", "new":
        await command("service", home=tmp_path / home, models=tmp_path / "models")
    await command("backup", saved)
    assert (await command("restore", saved, home=tmp_path / "new"))[0] == 0
    assert f"{tmp_path}/new" in (tmp_path / "new/sportello.service").read_text()


@pytest.mark.parametrize(
    ("path", "home", "message"),
    [
        ("home/sportello.db", "home", "is not an earlier backup"),
        ("home/agents/saved.zip", "home", "cannot be written there"),
        ("missing/saved.zip", "home", "There is no folder"),
        ("saved.zip", "home/cache", "There is no database"),
    ],
)
async def test_a_backup_that_makes_no_sense_is_refused(
    saved, command, tmp_path, path, home, message
):
    before = tree(tmp_path)
    status, out = await command("backup", path, home=tmp_path / home)
    assert status == 1 and message in out and tree(tmp_path) == before


async def test_a_backup_that_fails_leaves_the_last_one(saved, command, tmp_path, monkeypatch):
    def full(_path):
        raise OSError(28, "No space left on device")

    before = tree(tmp_path)
    monkeypatch.setattr(archive, "sync", full)
    status, out = await command("backup", saved)
    assert status == 1 and "No space left" in out and tree(tmp_path) == before


async def test_a_damaged_database_replaces_no_backup(saved, command, tmp_path):
    good, database = saved.read_bytes(), tmp_path / "home/sportello.db"
    with closing(sqlite3.connect(database)) as connection:
        find = "SELECT rootpage FROM sqlite_master WHERE name = 'refunds'"
        [page], [size] = (connection.execute(x).fetchone() for x in (find, "PRAGMA page_size"))
    data = bytearray(database.read_bytes())
    data[data.index(b"1002", (page - 1) * size, page * size)] ^= 1
    database.write_bytes(data)
    status, out = await command("backup", saved)
    assert status == 1 and "is damaged" in out and saved.read_bytes() == good


async def test_a_file_that_the_backup_lacks_is_named(saved, command, tmp_path):
    (new := tmp_path / "new").mkdir()
    (new / "mcp.json").write_text("{}")
    assert "still in force here: mcp.json" in (await command("restore", saved, home=new))[1]


async def test_a_database_that_was_moved_is_refused(saved, command, tmp_path):
    url = f"sqlite:///{tmp_path}/other.db"
    assert (await command("move", url))[0] == 0
    for arguments in ["refunds", "list"], ["backup", saved], ["move", f"{url}2"], ["doctor"]:
        status, out = await command(*arguments)
        assert status == 1 and "was moved to another database" in out, arguments
    assert "pending" in (await command("refunds", "list", database_url=url))[1]
    with closing(sqlite3.connect(tmp_path / "home/sportello.db")) as old, old:
        manual = (Path(__file__).parents[2] / "docs/running/scaling.md").read_text()
        old.execute(re.search("`(UPDATE .*)`", manual)[1])
    assert await refunds(command, tmp_path / "home") == ["pending"]


async def test_a_folder_that_was_only_looked_at_is_accepted(saved, command, tmp_path):
    for looking in ["agents", "check"], ["orders", "list"]:
        await command(*looking, home=tmp_path / "new")
    assert (await command("restore", saved, home=tmp_path / "new"))[0] == 0
    assert await refunds(command, tmp_path / "new") == ["pending"]
    assert not (tmp_path / "new/backups").exists()


@pytest.mark.parametrize("own", ["sportello.db", "agents/agents.json", "policy.toml"])
async def test_what_is_there_is_refused_or_set_aside(saved, command, tmp_path, own):
    new = tmp_path / "new"
    await command("agents", "check", home=new)
    (new / own).write_text("The owner's, even if it is damaged.")
    before = tree(new)
    status, out = await command("restore", saved, home=new)
    assert status == 1 and "--replace" in out and tree(new) == before

    assert (await command("restore", saved, "--replace", home=new))[0] == 0
    [aside] = (new / "backups").iterdir()
    assert (aside / own).read_bytes() == before[own]
    assert await refunds(command, new) == ["pending"]


async def test_a_replaced_database_keeps_the_rows_in_its_log(saved, bench, command, tmp_path):
    await bench.restart()
    await bench.admin.tap("Reject")
    shutil.copytree(bench.home, crashed := tmp_path / "crashed")
    assert (await command("restore", saved, home=crashed))[0] == 1
    shutil.copytree(bench.home, crashed, dirs_exist_ok=True)
    await command("restore", saved, "--replace", home=crashed)
    [aside] = (crashed / "backups").iterdir()
    assert await refunds(command, crashed) == ["rejected"]
    assert await refunds(command, aside) == ["rejected"]


async def test_postgres_is_never_replaced(saved, command, tmp_path, postgres):
    url = postgres.database()
    assert (await command("restore", saved, home=tmp_path / "a", database_url=url))[0] == 0
    status, out = await command(
        "restore", saved, "--replace", home=tmp_path / "b", database_url=url
    )
    assert status == 1 and "already holds data" in out and tree(tmp_path / "b") == {}


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[2000] ^= 0xFF
    path.write_bytes(data)


def zero_pages(path):
    database = members(path)["sportello.db"]
    rewrite(path, {"sportello.db": database[:-8192] + bytes(8192)})


CORRUPTIONS = {
    "missing": (lambda path: path.unlink(), "No such file"),
    "text": (lambda path: path.write_text("Dear diary"), "not a backup"),
    "cut-short": (lambda path: path.write_bytes(path.read_bytes()[:-500]), "damaged"),
    "flipped": (flip_a_byte, "damaged"),
    "another-zip": (lambda path: rewrite(path, {"manifest.json": "[]"}), "not a backup"),
    "no-database": (lambda path: rewrite(path, {"sportello.db": None}), "damaged"),
    "bad-pages": (zero_pages, "incomplete or corrupt"),
    "fewer-rows": (lambda path: edit_manifest(path, rows={"people": 99}), "incomplete or corrupt"),
    "newer-tables": (lambda path: edit_manifest(path, format="9000"), "newer Sportello"),
    "newer-layout": (
        lambda path: edit_manifest(path, sportello_backup=2, rows=0),
        "newer Sportello",
    ),
    "climbs": (lambda path: rewrite(path, {"files/agents/../../../../x": "x"}), "no backup does"),
    "absolute": (lambda path: rewrite(path, {f"{path.parent}/x": "x"}), "no backup does"),
    "database": (lambda path: rewrite(path, {"files/Sportello.db-wal": "x"}), "no backup does"),
    "roundabout": (lambda path: rewrite(path, {"files/./.env": "x"}), "no backup does"),
    "settings": (lambda path: rewrite(path, {"files/.env": "x"}), "no backup does"),
}


async def test_a_bad_archive_is_refused_with_everything_untouched(saved, command, tmp_path):
    intact = saved.read_bytes()
    for name, (corrupt, message) in CORRUPTIONS.items():
        saved.write_bytes(intact)
        corrupt(saved)
        before = tree(tmp_path)
        status, out = await command("restore", saved, "--replace")
        assert status == 1 and message in out, name
        assert tree(tmp_path) == before, name
