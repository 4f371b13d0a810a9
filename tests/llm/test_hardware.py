import os

import pytest

from bot.llm import hardware


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/", {"cpu.max": "150000 100000"}, [1.5]),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "200000 100000"}, [2]),
        ("3:cpu:/box", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, [3]),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_quotas_come_from_the_control_group_and_its_ancestors(
    tmp_path, membership, files, expected
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(hardware.quotas(tmp_path)) == expected


@pytest.mark.parametrize(
    ("allowed", "quotas", "expected"), [(3, [], 3), (64, [], 32), (64, [2.5, 8], 2), (2, [0.5], 1)]
)
def test_threads_follow_the_tightest_limit(monkeypatch, allowed, quotas, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(allowed), raising=False)
    monkeypatch.setattr(hardware.psutil, "cpu_count", lambda logical: 32)
    monkeypatch.setattr(hardware, "quotas", lambda: quotas)
    assert hardware.threads() == expected
