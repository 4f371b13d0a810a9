"""How start.py gets llama.cpp, with the real pip, loopback indexes and stand-in packages."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pip
import pytest

from tests.support import stand_in_backend as stand_in

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
BACKEND = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
PROJECT = '[project]\ndependencies = ["llama-cpp-python==1.0", "other"]\n'
PREFETCH = """import os, signal
print("Downloading a model.")
open(os.environ["DOWNLOADING"], "w").close()
signal.pause()
"""


def package(folder, pyproject):
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").write_text(pyproject)
    shutil.copy(stand_in.__file__, folder / "backend.py")
    return folder


@pytest.fixture
def index(tmp_path):
    """`simple/` has the binding's source, as PyPI does. `whl/` is for its prebuilt wheels."""
    root = tmp_path / "index"
    for name in "simple/llama-cpp-python", "whl/cpu/llama-cpp-python":
        (root / name).mkdir(parents=True)
    (root / "whl/metal").symlink_to("cpu")
    for name in "diskcache", "other":
        (root / "simple" / name).mkdir()
        stand_in.wheel(root / "simple" / name, name, {f"{name}.py": ""})
    source = package(tmp_path / "llama_cpp_python-1.0", BACKEND)
    packed = root / "simple/llama-cpp-python" / source.name
    shutil.make_archive(packed, "gztar", tmp_path, source.name)
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.prebuilt = root / "whl/cpu/llama-cpp-python"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(tmp_path, index):
    project = package(tmp_path / "my shop", BACKEND + PROJECT)
    for name in "start.py", "llama-only.cmake":
        shutil.copy(ROOT / name, project)
    (project / "constraints.txt").touch()
    (project / "bot/cli").mkdir(parents=True)
    (project / "bot/cli/prefetch.py").write_text(PREFETCH)
    venv.create(project / ".venv", symlinks=True)  # Borrowing pip is quicker than installing it.
    [packages] = project.glob(".venv/lib/*/site-packages")
    (packages / "pip").symlink_to(Path(pip.__file__).parent)
    (project / ".venv/bin/pip").touch()
    environment = {
        "PATH": os.defpath,
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_CACHE_DIR": str(tmp_path / "cache"),
        "PIP_INDEX_URL": f"{index.url}/simple",
        "LLAMA_WHEEL_INDEX": f"{index.url}/whl",
        "DOWNLOADING": str(tmp_path / "downloading"),
    }

    def start(*arguments, status=0, **more):
        command = [sys.executable, project / "start.py", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=environment | more)
        assert done.returncode == status, done.stderr
        return done.stdout.strip(), done.stderr

    return start


def test_the_prebuilt_wheel_is_taken_until_the_owner_asks_for_a_build(start, index):
    stand_in.binding(index.prebuilt, "prebuilt")
    assert start("doctor")[0] == "prebuilt"
    start("build", "cuda")
    assert start("doctor") == ("compiled -DGGML_CUDA=on", "")
    assert start("doctor", CMAKE_ARGS="-DA=1")[0] == "compiled -DGGML_CUDA=on -DA=1"
    for unchanged in {"CMAKE_ARGS": "-DA=1"}, {}:
        assert start("doctor", **unchanged) == ("compiled -DGGML_CUDA=on -DA=1", "")
    assert "No CUDA toolkit" in start("doctor", CMAKE_ARGS="-DBROKEN", status=1)[1]
    assert start("doctor")[0] == "compiled -DGGML_CUDA=on -DA=1"
    start("build", "default", CMAKE_ARGS="")
    assert start("doctor") == ("prebuilt", "")


def test_a_prebuilt_wheel_that_crashes_here_is_not_installed(start, index):
    stand_in.binding(index.prebuilt, "prebuilt", on_load="import os; os._exit(132)")
    made, said = start("doctor")
    assert made == "compiled" and "does not run on this machine" in said


def test_with_no_index_it_compiles_and_downloads_the_model_meanwhile(start, tmp_path):
    os.mkfifo(tmp_path / "downloading")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        made, said = start("run", LLAMA_WHEEL_INDEX=f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert made == "compiled" and "None could be had" in said and "Downloading a model." in said
