"""These tests start real child processes, and check which variables they inherit."""

import json
from subprocess import DEVNULL

import pytest

from bot import processes

NEEDED = ["LC_TIME", "TZ", "CUDA_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES", "GOMP_SPINCOUNT"]
SECRET = ["SPORTELLO_TOKEN", "CRM_LOGIN", "HF_TOKEN", "HTTPS_PROXY", "PYTHONANYWHERE_API_KEY"]


@pytest.mark.parametrize("blocking", [True, False])
async def test_a_child_inherits_what_it_needs_and_no_secret(tmp_path, monkeypatch, blocking):
    (tmp_path / "show.py").write_text("import json, os; print(json.dumps([*os.environ]))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name in (*NEEDED, *SECRET):
        monkeypatch.setenv(name, "1")
    if blocking:
        output, _ = processes.start("show").communicate()
    else:
        output, _ = await (await processes.start_async("show", stderr=DEVNULL)).communicate()
    assert set(json.loads(output)) & {*NEEDED, *SECRET} == set(NEEDED)


def test_a_child_imports_nothing_from_the_working_directory(tmp_path):
    (tmp_path / "stray.py").write_text("")
    with processes.start("stray", stderr=DEVNULL) as child:
        assert child.wait() == 1
