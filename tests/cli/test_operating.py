"""The commands for running the bot unattended."""

import errno
import json
import os
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

from bot import __version__
from bot.cli import health


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


async def test_the_version_is_printed_even_when_the_settings_are_wrong(command):
    assert await command("--version", context="many") == (0, f"sportello {__version__}\n")


async def test_health_fails_for_a_bot_that_is_missing_frozen_or_stopped(command, home):
    async def verdict():
        status, output = await command("health")
        return status, "frozen" in output

    assert await verdict() == (1, False)
    with health.serving(home):
        assert await verdict() == (0, False)
        os.utime(home / health.FILE, (time.time() - 45,) * 2)
        assert await verdict() == (1, True)
        assert "FAIL  bot " in (await command("doctor", model="no.gguf"))[1]
    (home / health.FILE).touch()
    assert await verdict() == (1, False)
    assert "Is SPORTELLO_HOME right?" in (await command("health", home=home / "typo"))[1]


async def test_the_doctors_json_is_the_whole_output_whatever_a_plugin_prints(command, home):
    (home / "plugins").mkdir()
    (home / "plugins/noisy.py").write_text("print('Loading')\nraise ValueError('s3cret-words')")
    status, output = await command("doctor", "--json", model_key="s3cret-words", model="no.gguf")
    result, end = json.JSONDecoder().raw_decode(output)  # Standard error follows standard output.
    checks = {each["name"]: each for each in result["checks"]}
    assert (status, result["ok"], result["version"]) == (1, False, __version__)
    assert (checks["folder"]["status"], checks["folder"]["remedy"]) == ("ok", None)
    assert checks["plugins"]["status"] == "fail" and "noisy.py" in checks["plugins"]["text"]
    assert "Loading" in output[end:] and "s3cret" not in output


async def test_the_doctors_json_reports_a_wrong_setting(command):
    status, output = await command("doctor", "--json", backup_days=-1)
    [check] = json.loads(output)["checks"]
    assert status == 1 and "SPORTELLO_BACKUP_DAYS" in check["text"]


@pytest.mark.parametrize("failing", ["shutil.copyfile", "pathlib.Path.rename"])
async def test_a_full_disk_is_named_without_a_traceback(command, home, monkeypatch, failing):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(failing, fail)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    status, output = await command("agents", "check")
    [cause, hint] = output.splitlines()
    assert status == 1 and "No space left" in cause and f"holds {home} is full" in hint


async def test_rm_deletes_one_models_files_and_spares_a_running_bots(command, home, tmp_path):
    models = tmp_path / "models"
    for name in ".smolvlm-256m.partial", "whisper-tiny":
        (models / name).mkdir(parents=True)
        (models / name / "part").touch()
    for name in "smolvlm-256m", "smolvlm-256m.mmproj", "smollm2-135m":
        (models / f"{name}.gguf").touch()

    async def rm(name):
        return await command("models", "rm", name, models=models, model="smollm2-135m")

    with health.serving(home):
        assert "Stop the bot first" in (await rm("smollm2-135m"))[1]
        assert (await rm("smolvlm-256m"))[0] == (await rm("whisper-tiny"))[0] == 0
    assert [x.name for x in models.iterdir() if x.suffix != ".lock"] == ["smollm2-135m.gguf"]
    assert await rm("smolvlm-256m") == (1, f"smolvlm-256m is not in {models}.\n")
    assert "No model is called '../home'" in (await rm("../home"))[1]
    assert (await rm("smollm2-135m"))[0] == 0


async def test_the_list_has_a_speech_model_once_it_is_downloaded(command, tmp_path):
    (tmp_path / "whisper-tiny").mkdir()
    (tmp_path / "whisper-tiny/model.bin").touch()
    _, output = await command("models", "list", models=tmp_path)
    assert [x.split()[0] for x in output.splitlines() if "downloaded" in x] == ["whisper-tiny"]


async def test_the_unit_names_this_installation_and_holds_no_secret(command, tmp_path):
    home, models = tmp_path / "100% linen", tmp_path / "models"
    status, output = await command("service", home=home, models=models, token="1:secret")
    unit = (home / "sportello.service").read_text()
    assert status == 0 and "will not see this shell's" in output and "SPORTELLO_TOKEN" in output
    assert f'ReadWritePaths="{tmp_path}/100%% linen" "{models}"\n' in unit
    assert "secret" not in unit + output
    if shutil.which("systemd-analyze"):
        verify = ["systemd-analyze", "verify", home / "sportello.service"]
        done = subprocess.run(verify, capture_output=True, text=True)  # noqa: ASYNC221
        assert "sportello.service" not in done.stderr


async def test_the_unit_replaces_only_an_earlier_one(command, tmp_path):
    path, models = tmp_path / "bot.service", tmp_path / "models"
    for _ in range(2):
        status, output = await command("service", path, models=models)
        assert status == 0 and "system/bot.service\n" in output and "--now bot\n" in output
    path.write_text("mine")
    assert (await command("service", path, models=models))[0] == 1 and path.read_text() == "mine"
