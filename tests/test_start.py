"""start.py in a copy of the project, with programs in .venv that only note how they were called."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bot.cli import models
from bot.cli.settings import Settings
from tests.conftest import SLOW_PATHS

ROOT = Path(__file__).parent.parent
PROGRAM = """#!/bin/sh
echo "${0##*/} $*"
[ "$2" = pip ] || exit 0
case "$*" in *" -e "*) echo "$*" >> installs ;; esac
[ ! -e broken ] || [ -z "$CMAKE_ARGS" ]
"""


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "my shop"
    (project / ".venv/bin").mkdir(parents=True)
    for name in ("start.py", "pyproject.toml", "constraints.txt", "llama-only.cmake"):
        shutil.copy(ROOT / name, project)
    for name in ("python", "pip", "sportello"):
        (project / ".venv/bin" / name).write_text(PROGRAM)
        (project / ".venv/bin" / name).chmod(0o755)
    return project


def start(project, *arguments):
    command = [sys.executable, project / "start.py", *arguments]
    environment = {"PATH": str(project), "LLAMA_WHEEL_INDEX": ""}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def installs(project):
    return (project / "installs").read_text().splitlines()


def test_it_installs_only_when_something_changed(project):
    first = start(project)
    assert installs(project)[0].endswith("-c constraints.txt -e .")
    assert "compiled" in first.stderr
    assert first.stdout == "sportello run\n"
    second = start(project, "orders", "list")
    assert (second.stdout, second.stderr) == ("sportello orders list\n", "")
    (project / "constraints.txt").write_text("rich==15.0.0\n")
    start(project)
    assert len(installs(project)) == 2


def test_an_upgrade_keeps_a_llama_cpp_of_the_right_version(project):
    [version] = re.findall(r"llama-cpp-python==([\d.]+)", (ROOT / "pyproject.toml").read_text())
    packages = project / ".venv/lib/python3/site-packages"
    (packages / f"llama_cpp_python-{version}.dist-info").mkdir(parents=True)
    assert start(project).stderr == "Installing into .venv.\n"


def test_a_venv_whose_python_the_system_has_replaced_is_made_again(project, monkeypatch):
    start(project, "add", "voice")
    (project / ".venv/lib/python3.11").mkdir(parents=True)
    (python := project / ".venv/bin/python").rename(project / "python3.11")
    python.symlink_to(project / "python3")
    (project / "python3").symlink_to("python3.11")
    assert start(project).stderr == ""
    (project / "python3.11").rename(project / "python3.13")
    (project / "python3").unlink()
    (project / "python3").symlink_to("python3.13")
    provide = runpy.run_path(project / "start.py")["provide"]
    # The new .venv is empty, so the install stops at its first use of pip.
    made = subprocess.CompletedProcess([], 0)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: (project / ".venv").mkdir() or made)
    with pytest.raises(FileNotFoundError):
        provide(set(), "", prefetch=False)
    assert (project / ".venv/installed").read_text() == "unfinished voice"


def test_a_build_that_is_asked_for_again_is_made_again(project):
    for _ in range(2):
        assert "being compiled with -DGGML_NATIVE=on" in start(project, "build", "native").stderr


def test_windows_is_sent_to_wsl(monkeypatch):
    main = runpy.run_path(ROOT / "start.py")["main"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="wsl --install"):
        patch.setattr(sys, "platform", "win32")
        main(["add"])


def test_an_extra_stays_through_upgrades(project):
    assert "voice, stripe" in start(project, "add", "vioce").stderr
    assert start(project, "add", "voice").returncode == 0
    (project / "constraints.txt").write_text("rich==15.0.0\n")
    start(project)
    assert [".[voice]" in line for line in installs(project)] == [True, True]


def test_an_extra_that_no_longer_exists_is_forgotten(project):
    (project / ".venv/installed").write_text("0123 postgres webhook")
    assert start(project).stdout == "sportello run\n"
    assert installs(project)[0].endswith("-e .[postgres]")
    assert start(project).stderr == ""


def test_the_tests_add_the_dev_extra_once(project):
    start(project)
    testing = start(project, "test", "-x")
    assert "-e .[dev]" in installs(project)[-1]
    assert testing.stdout == "python -m pytest -n auto --dist worksteal -x\n"
    assert start(project).stderr == start(project, "test").stderr == ""


def voice_enabled(project, monkeypatch, **settings):
    """Return whether a bot in the project's .venv takes voice notes, given the voice packages."""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "prefix", str(project / ".venv"))
        return models.speech_to_text(Settings(**settings)) is not None


def test_running_the_tests_does_not_turn_voice_on(project, monkeypatch):
    assert voice_enabled(project, monkeypatch)  # As after `pip install '.[voice]'`.
    start(project, "test")
    (project / ".venv/lib/python3/site-packages/faster_whisper").mkdir(parents=True)
    (project / "constraints.txt").write_text("rich==15.0.0\n")
    start(project)
    assert not voice_enabled(project, monkeypatch) and voice_enabled(
        project, monkeypatch, voice="whisper-tiny"
    )
    start(project, "add", "voice")
    assert voice_enabled(project, monkeypatch)


@pytest.mark.parametrize("by", ["start.py", "pip"])
def test_running_the_tests_does_not_turn_voice_off(project, monkeypatch, by):
    start(project, *(["add", "voice"] if by == "start.py" else []))
    (project / ".venv/lib/python3/site-packages/faster_whisper").mkdir(parents=True)
    start(project, "test")
    assert voice_enabled(project, monkeypatch)


def test_a_failed_install_names_the_missing_compiler_and_is_tried_again(project):
    (project / "broken").touch()
    failed = start(project)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "needs a C++ compiler" in failed.stderr
    (project / "broken").unlink()
    assert start(project).returncode == 0 and len(installs(project)) == 1


@pytest.mark.parametrize("entry", SLOW_PATHS)
def test_the_list_of_slow_tests_names_only_tests_that_exist(entry):
    name, _, function = entry.partition("::")
    path = ROOT / "tests" / name
    assert path.exists()
    assert not function or f"def {function}(" in path.read_text()


@pytest.mark.slow
def test_a_slow_test_that_is_named_without_the_flag_says_how_to_run_it():
    slow_test = "test_a_slow_test_that_is_named_without_the_flag_says_how_to_run_it"
    assert "NESTED_PYTEST" not in os.environ, "The test ran, although it is marked as slow."
    command = [sys.executable, "-m", "pytest", "-n", "auto", f"{__file__}::{slow_test}"]
    environment = os.environ | {"NESTED_PYTEST": "1"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert "1 skipped" in done.stdout and "Add --slow" in done.stdout
    assert "workers" not in done.stdout
