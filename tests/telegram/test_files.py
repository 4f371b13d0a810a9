"""A self-hosted Bot API server serves no files. With `--local`, it gives their paths."""

import pytest

from bot.channels.telegram import client, files
from tests.support.bot_api import TOKEN
from tests.support.bot_api_methods import Methods


@pytest.fixture
def local(api, tmp_path):
    api.serves_files, api.folder, api.files["notes"] = False, tmp_path / "server", b"My notes"


def answer_with(monkeypatch, **file):
    monkeypatch.setattr(Methods, "getFile", lambda _, file_id: file)


async def test_a_file_is_read_from_the_servers_folder(office, local):
    assert await office.channel.fetch("notes") == b"My notes"


async def test_the_size_limit_holds_before_the_file_is_read(office, local, monkeypatch, tmp_path):
    with (path := tmp_path / "sparse").open("wb") as file:
        file.truncate(2**40)
    answer_with(monkeypatch, file_path=str(path), file_size=1)
    with pytest.raises(OSError, match="over 20 MB"):
        await office.channel.fetch("notes")


async def test_a_path_from_the_cloud_is_never_read_from_the_disk(office, local, monkeypatch):
    monkeypatch.setattr(client, "CLOUD", "127.0.0.1")
    monkeypatch.setattr(files, "ATTEMPTS", 1)
    with pytest.raises(OSError, match="did not give the file"):
        await office.channel.fetch("notes")


async def test_without_local_mode_the_admins_are_told_what_to_do(office, api, local, admin):
    api.folder = None
    for _ in range(2):
        with pytest.raises(OSError, match="--local"):
            await office.channel.fetch("notes")
    await office.settled()
    assert len(admin.texts) == 1 and "Start it with --local" in admin.texts[0]


async def test_a_folder_on_another_machine_needs_a_web_server(
    office, api, local, admin, monkeypatch, tmp_path
):
    answer_with(monkeypatch, file_path=f"{tmp_path}/elsewhere/{TOKEN}/files/notes")
    with pytest.raises(OSError, match="No such file") as raised:
        await office.channel.fetch("notes")
    alert = await admin.expect("cannot read .*/elsewhere/")
    assert TOKEN not in f"{alert.text} {raised.value}"
    api.serves_files = True
    assert await office.channel.fetch("notes") == b"My notes"
