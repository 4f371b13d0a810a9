"""Keeps what was parsed from files until one of those files changes."""

import os
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

SETTLE_SECONDS = 2.0
"""A file's times are coarse, so a second edit this soon after the first may leave them the same."""


class _Version(NamedTuple):
    changed_at: float = 0
    written_at: float = 0
    inode: int = 0
    size: int = 0


class FileCache:
    def __init__(self) -> None:
        self._values: dict[Hashable, tuple[Any, dict[str, _Version]]] = {}
        self._being_read: dict[str, _Version] | None = None

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the kept value, or build it. `build` calls `depend_on` before it reads a file."""
        value: T
        value, files = self._values.get(key, (None, {}))
        if files and all(_version_of(path) == version for path, version in files.items()):
            return value
        self._being_read = files = {}
        try:
            value = build()
        finally:
            self._being_read = None
        if all(time.time() - each.changed_at > SETTLE_SECONDS for each in files.values()):
            self._values[key] = value, files
        return value

    def depend_on(self, path: Path) -> None:
        if self._being_read is not None:
            self._being_read.setdefault(str(path), _version_of(str(path)))


def _version_of(path: str) -> _Version:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return _Version()
    return _Version(found.st_ctime, found.st_mtime, found.st_ino, found.st_size)
