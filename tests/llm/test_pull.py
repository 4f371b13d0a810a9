import hashlib
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps

import gguf
import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from bot.cli import prefetch
from bot.errors import OperatorError
from bot.llm import catalogue, convert, hardware, pull

QWEN, SMOL, LARGE, SMALL, VISION = catalogue.entries()
WEIGHTS = b"GGUF" + bytes(range(256)) * 4096
COMMIT = "c" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.split("?")[0]
        hub.asked.append(path)
        repository, _, name = path.removeprefix("/api/models")[1:].partition(f"/resolve/{COMMIT}/")
        files = hub.repositories.get(repository.partition("/revision/")[0])
        if files is None:
            self.send_error(403)
            return
        listing = {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
        whole = files[name] if name else dumps(listing).encode()
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        body = whole[start:].replace(*hub.damage)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Range", f"bytes {start}-{len(whole) - 1}/{len(whole)}")
        self.send_header("ETag", hashlib.sha256(whole).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if name:
                hub.downloads.append((name, start))
                hub.halfway.set()
                hub.go_on.wait()
            self.wfile.write(body[len(body) // 2 :])

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub on loopback that has the default model of a machine with cores and memory to spare."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        hub.repositories = {
            QWEN.gguf.repository: {"Qwen-Q8_0.gguf": b"GGUF other", QWEN.gguf.file: WEIGHTS}
        }
        hub.asked, hub.downloads, hub.damage = [], [], (b"", b"")
        hub.halfway, hub.go_on = threading.Event(), threading.Event()
        hub.go_on.set()
        files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(hardware, "memory", lambda: 10**10)
        monkeypatch.setattr(hardware, "threads", lambda: 8)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.go_on.set()
        hub.shutdown()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


def contents(folder):
    return [path.name for path in folder.iterdir() if path.name != ".pull.lock"]


def llama_repository(**changes):
    """One layer of two heads, in which every row of a matrix holds its own number."""
    config = {
        "model_type": "llama",
        "vocab_size": 4,
        "max_position_embeddings": 64,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
    }
    tokenizer = {
        "model": {"vocab": {"a": 1, "b": 2, "ab": 3}, "merges": ["a b"]},
        "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
    }
    rows = np.arange(32).repeat(32).reshape(32, 32).astype(ml_dtypes.bfloat16)
    tensors = {f"model.layers.0.self_attn.{part}_proj.weight": rows for part in "qkv"}
    return {
        "config.json": dumps(config | changes).encode(),
        "tokenizer.json": dumps(tokenizer).encode(),
        "tokenizer_config.json": dumps({"eos_token": "<end>", "chat_template": "T"}).encode(),
        "model.safetensors": save(tensors | {"model.norm.weight": rows[1]}),
    }


def test_a_gguf_is_downloaded_once_at_its_pinned_revision(hub, folder):
    for _ in range(2):
        assert pull.obtain("qwen3-4b", folder, print).read_bytes() == WEIGHTS
    assert hub.asked[0].endswith(f"/revision/{QWEN.gguf.revision}")
    assert hub.downloads == [(QWEN.gguf.file, 0)]
    assert contents(folder) == ["qwen3-4b.gguf"]


def test_a_killed_download_is_no_model_and_the_next_pull_continues_it(hub, folder, tmp_path):
    hub.go_on.clear()
    code = (
        "import sys, pathlib; from bot.llm import hardware, pull; hardware.memory = lambda: 10**10;"
        "import huggingface_hub.constants as constants; constants.DOWNLOAD_CHUNK_SIZE = 2**16;"
        "pull.pull('qwen3-4b', pathlib.Path(sys.argv[1]), print)"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen([sys.executable, "-c", code, folder], env=env) as process:
        while process.poll() is None and not any(f.stat().st_size for f in folder.glob(".q*/*")):
            time.sleep(0.05)
        process.kill()
    assert contents(folder) and not QWEN.path(folder).exists()
    hub.go_on.set()
    assert pull.pull("qwen3-4b", folder, print).read_bytes() == WEIGHTS
    assert [start > 0 for _, start in hub.downloads] == [False, True]
    assert contents(folder) == ["qwen3-4b.gguf"]


def test_a_damaged_download_is_deleted(hub, folder):
    hub.damage = b"abc", b"abd"
    with pytest.raises(OperatorError, match="arrived damaged"):
        pull.pull("qwen3-4b", folder, print)
    hub.damage = b"", b""
    assert pull.pull("qwen3-4b", folder, print).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("cores", "gpu", "default"),
    [(2, False, SMOL), (4, False, SMOL), (5, False, QWEN), (2, True, QWEN)],
)
def test_the_default_suits_the_machine(hub, folder, monkeypatch, cores, gpu, default):
    monkeypatch.setattr(hardware, "threads", lambda: cores)
    monkeypatch.setattr(hardware, "has_gpu", lambda: gpu)
    hub.repositories[SMOL.gguf.repository] = {SMOL.gguf.file: WEIGHTS}
    assert pull.obtain(None, folder, print) == default.path(folder)


def test_a_model_is_converted_if_the_hub_refuses_its_gguf(hub, folder):
    files = llama_repository(model_type="smollm3")
    del files["model.safetensors"]
    tensors = {f"model.layers.0.mlp.{x}_proj.weight": np.ones((32, 32)) for x in ("up", "down")}
    shards = {
        f"model-{n}.safetensors": save(dict([each])) for n, each in enumerate(tensors.items())
    }
    template = {"tokenizer_config.json": b'{"eos_token": "<end>"}', "chat_template.jinja": b"U"}
    hub.repositories[SMOL.convert.repository] = files | shards | template
    reader = gguf.GGUFReader(pull.pull("smollm3-3b", folder, print))
    assert reader.fields["general.architecture"].contents() == "smollm3"
    assert reader.fields["tokenizer.chat_template"].contents() == "U"
    assert len(reader.tensors) == len(tensors)
    assert contents(folder) == ["smollm3-3b.gguf"]


@pytest.mark.parametrize("entry", [QWEN, LARGE], ids=["published", "converted"])
def test_what_was_downloaded_during_the_install_is_not_downloaded_again(
    hub, folder, monkeypatch, entry
):
    hub.repositories[LARGE.convert.repository] = llama_repository()
    monkeypatch.setenv("SPORTELLO_MODEL", entry.name)
    monkeypatch.setenv("SPORTELLO_MODELS", str(folder))
    prefetch.main()
    downloads = list(hub.downloads)
    assert downloads and not entry.path(folder).exists()
    assert pull.pull(entry.name, folder, print).read_bytes().startswith(b"GGUF")
    assert hub.downloads == downloads


def test_two_pulls_at_once_download_once(hub, folder):
    hub.go_on.clear()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(pull.pull, "qwen3-4b", folder, print)
        assert hub.halfway.wait(120)
        said = []
        second = pull.pull("qwen3-4b", folder, lambda text: (said.append(text), hub.go_on.set()))
    assert said == ["Waiting for another download to finish."]
    assert first.result() == second
    assert len(hub.downloads) == 1


@pytest.mark.parametrize(
    ("files", "error"),
    [({QWEN.gguf.file: b"<html>"}, "not a GGUF"), ({"a-Q8_0.gguf": WEIGHTS}, "no file like")],
)
def test_a_repository_without_the_model_is_an_error(hub, folder, files, error):
    hub.repositories[QWEN.gguf.repository] = files
    with pytest.raises(OperatorError, match=error):
        pull.pull("qwen3-4b", folder, print)
    assert contents(folder) == []


def test_disk_is_checked_before_downloading(hub, folder, monkeypatch):
    full = shutil.disk_usage(folder)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    with pytest.raises(OperatorError, match=r"needs 1\.0 MB of disk.* 1\.0 kB free"):
        pull.pull("qwen3-4b", folder, print)
    assert hub.downloads == []


def test_a_container_s_memory_limit_is_checked_before_asking_the_hub(folder, monkeypatch):
    (limit := folder / "memory.max").write_text("100000000\n")
    monkeypatch.setattr(hardware, "CONTAINER_MEMORY", limit)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OperatorError, match=r"4\.5 GB of memory.* 100\.0 MB"):
        pull.pull("qwen3-4b", folder, print)


@pytest.mark.parametrize(("memory", "reason"), [(10**10, "HTTP 403"), (4 * 10**9, "of memory")])
def test_without_the_default_the_next_is_taken(hub, folder, monkeypatch, memory, reason):
    monkeypatch.setattr(hardware, "memory", lambda: memory)
    hub.repositories = {SMOL.gguf.repository: {SMOL.gguf.file: WEIGHTS}}
    said = []
    assert pull.obtain(None, folder, said.append) == SMOL.path(folder)
    assert "qwen3-4b" in said[0] and reason in said[0]
    assert said[1].startswith("Taking smollm3-3b")
    assert contents(folder) == ["smollm3-3b.gguf"]


def test_a_named_model_is_never_swapped_for_another(hub, folder):
    with pytest.raises(OperatorError, match=r"refused smollm2-1\.7b"):
        pull.obtain("smollm2-1.7b", folder, print)


def test_a_model_that_is_here_starts_without_the_hub(hub, folder):
    LARGE.path(folder).write_bytes(WEIGHTS)
    said = []
    assert pull.obtain(None, folder, said.append) == LARGE.path(folder)
    assert "models pull qwen3-4b" in said[0]
    assert hub.asked == []


def test_the_test_model_does_not_stand_in_the_way_of_the_default(hub, folder):
    SMALL.path(folder).write_bytes(WEIGHTS)
    assert pull.obtain(None, folder, print) == QWEN.path(folder)


def test_the_test_model_serves_only_if_named(hub, folder):
    hub.repositories = {SMALL.convert.repository: llama_repository()}
    for _ in "on the hub", "already here":
        with pytest.raises(OperatorError, match="No model could be had"):
            pull.obtain(None, folder, print)
        assert pull.obtain("smollm2-135m", folder, print) == SMALL.path(folder)


def test_the_vision_model_never_stands_in_for_the_default(hub, folder):
    hub.repositories = {}
    for file in VISION.files(folder):
        file.write_bytes(WEIGHTS)
    with pytest.raises(OperatorError, match="No model could be had"):
        pull.obtain(None, folder, print)
    assert pull.obtain("smolvlm-256m", folder, print) == VISION.path(folder)
    assert not any(VISION.convert.repository in path for path in hub.asked)


def test_a_vision_model_is_incomplete_without_its_projector(hub, folder):
    hub.repositories[VISION.convert.repository] = llama_repository() | {
        "preprocessor_config.json": b"{}"
    }
    with pytest.raises(OperatorError, match=r"cannot be converted.*vision_config"):
        pull.pull("smolvlm-256m", folder, print)
    assert contents(folder) == []
    VISION.path(folder).write_bytes(WEIGHTS)
    with pytest.raises(OperatorError, match="cannot be converted"):
        pull.pull("smolvlm-256m", folder, print)


def test_offline_the_hub_is_tried_once(hub, folder, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        said = []
        with pytest.raises(OperatorError, match="No model could be had"):
            pull.obtain(None, folder, said.append)
        assert len(said) == 1
        LARGE.path(folder).write_bytes(WEIGHTS)
        assert pull.obtain(None, folder, print) == LARGE.path(folder)


def test_a_path_must_be_a_gguf_file(folder):
    (own := folder / "own.gguf").write_bytes(WEIGHTS)
    assert pull.obtain(str(own), folder, print) == own
    own.write_text("version 1")
    with pytest.raises(OperatorError, match="not a GGUF"):
        pull.obtain(str(own), folder, print)
    with pytest.raises(OperatorError, match=r"neither a file nor in the catalogue \(qwen3-4b"):
        pull.obtain("qwen4", folder, print)
    with pytest.raises(OperatorError, match="The catalogue has qwen3-4b"):
        pull.pull("qwen4", folder, print)


def test_conversion_interleaves_the_halves_of_query_and_key_heads(folder):
    for name, content in llama_repository().items():
        (folder / name).write_bytes(content)
    convert.convert(folder, folder / "out.gguf", "out", "smollm")
    reader = gguf.GGUFReader(folder / "out.gguf")
    rows = {tensor.name: tensor.data[..., 0].tolist() for tensor in reader.tensors}
    assert rows["blk.0.attn_q.weight"] == rows["blk.0.attn_k.weight"]
    assert rows["blk.0.attn_q.weight"][:4] == [0, 8, 1, 9]
    assert rows["blk.0.attn_q.weight"][16:20] == [16, 24, 17, 25]
    assert rows["blk.0.attn_v.weight"] == list(range(32))
    assert reader.fields["tokenizer.ggml.token_type"].contents() == [3, 1, 1, 1]
    assert reader.fields["tokenizer.chat_template"].contents() == "T"


@pytest.mark.parametrize(
    ("files", "error"),
    [
        (llama_repository(model_type="gemma"), "not a plain Llama"),
        (llama_repository() | {"model.safetensors": b"<html>"}, "cannot be converted"),
        (llama_repository() | {"tokenizer.json": b"{}"}, "cannot be converted"),
    ],
)
def test_a_failed_conversion_leaves_nothing(hub, folder, files, error):
    hub.repositories[SMALL.convert.repository] = files
    with pytest.raises(OperatorError, match=error):
        pull.pull("smollm2-135m", folder, print)
    assert contents(folder) == []


def test_a_failed_quantization_is_an_error(folder):
    (folder / "in.gguf").write_bytes(WEIGHTS)
    with pytest.raises(OperatorError, match="Quantizing failed"):
        convert.quantize(folder / "in.gguf", folder / "out.gguf", "Q8_0")


@pytest.mark.model
def test_the_catalogue_knows_the_size_of_the_real_conversion(tiny_model):
    assert tiny_model.stat().st_size == pytest.approx(SMALL.size, rel=0.02)
