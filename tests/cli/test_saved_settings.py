"""A restored shop keeps its settings, and does not run without the services that it had."""

import shutil

import pytest

from bot.cli import raw_settings
from tests.cli.test_backup import edit_manifest
from tests.formats.make import FOLDER
from tests.support import shop

pytestmark = pytest.mark.sqlite

PORTABLE = {
    "SPORTELLO_ACCESS": "open",
    "SPORTELLO_KEEP_DAYS": "90",
    "SPORTELLO_SMTP_FROM": "Ann's #1 shop <shop@example.com>",
    "SPORTELLO_WOO_URL": "http://127.0.0.1:1",
}
SECRET = {
    "SPORTELLO_SMTP_URL": "smtp://ann:very-secret@127.0.0.1:1",
    "SPORTELLO_WOO_KEY": "very-secret",
    "SPORTELLO_WOO_SECRET": "very-secret",
    "SPORTELLO_MODEL": "http://127.0.0.1:1/very-secret/v1",
}


@pytest.fixture
async def new(bench, command, tmp_path):
    """Return the data folder of a restored shop that had WooCommerce and email."""
    await (await shop.open_shop(bench)).stop()
    lines = [f'{name}="{value}"' for name, value in (PORTABLE | SECRET).items()]
    (bench.home / ".env").write_text("\n".join(lines))
    await command("backup", tmp_path / "saved.zip")
    (new := tmp_path / "new").mkdir()
    (new / ".env").write_text("SPORTELLO_KEEP_DAYS=7")
    status, out = await command("restore", tmp_path / "saved.zip", home=new)
    assert status == 0 and "sportello give-up email" in out
    return new


async def test_what_is_no_secret_is_restored_unless_it_is_set(new):
    assert raw_settings.settings(new).items() >= (PORTABLE | {"SPORTELLO_KEEP_DAYS": "7"}).items()
    assert "very-secret" not in (new / ".env").read_text()


async def test_it_runs_only_when_each_service_is_set_or_given_up(new, command, tmp_path):
    await command("backup", tmp_path / "again.zip", home=new)
    await command("restore", tmp_path / "again.zip", home=(new := tmp_path / "third"))
    offline = {"home": new, "model": "http://127.0.0.1:1/v1", "api_url": "http://127.0.0.1:1"}
    for name in "run", "chat", "doctor":
        status, out = await command(name, token="1:x", **offline)
        assert status == 1 and "give-up woocommerce" in out and "give-up email" in out, name

    assert (await command("give-up", "stripe", home=new))[0] == 1
    assert (await command("give-up", "woocommerce", home=new))[0] == 0
    out = (await command("doctor", **offline))[1]
    assert "give-up email" in out and "WOO" not in out
    out = (await command("doctor", smtp_url="smtp://127.0.0.1:1", **offline))[1]
    assert "give-up" not in out


async def test_the_first_releases_backup_restores_its_settings(command, tmp_path):
    backup = shutil.copy(FOLDER / "460f9d0/backup.zip", tmp_path)
    edit_manifest(backup, settings={"SPORTELLO_ACCESS": "open", "SPORTELLO_STRIPE_KEY": None})
    assert (await command("restore", backup))[0] == 0
    assert raw_settings.settings(tmp_path / "home")["SPORTELLO_ACCESS"] == "open"
    assert "give-up stripe" in (await command("doctor"))[1]
