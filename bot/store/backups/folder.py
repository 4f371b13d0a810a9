"""Decides which files of the data folder go into a backup."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

OWNERS = ("agents", "locales", "plugins", "policy.toml", "mcp.json")
"""The owner writes these files and folders. A restore replaces each one, and never merges it."""
_RESERVED = (
    *("sportello.db*", "*.lock", "cache", "demo", "backups", "models", "lost+found"),
    # The data folder may be an account's home, whose hidden files hold keys.
    *(".*", "*.env", "*.env.*"),
)
SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")


def is_reserved(name: str) -> bool:
    """Return whether backups and restores must leave this name in the data folder alone."""
    return not name or any(fnmatch(name.lower(), pattern) for pattern in _RESERVED)


def contents(home: Path, left_out: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield the owner's files, and the plugins' files that are not `left_out`."""
    for top in sorted(home.iterdir()):
        if top.name in OWNERS:
            yield from walk(top)
        elif not is_reserved(top.name):
            yield from walk(top, left_out, [home.resolve()])


def walk(
    path: Path, left_out: Callable[[Path], bool] | None = None, ancestors: Sequence[Path] = ()
) -> Iterator[Path]:
    """Yield a path and everything below it.

    Symbolic links are followed, because the machine that restores a backup lacks their targets.
    """
    if left_out and left_out(path):
        return
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__" and path.resolve() not in ancestors:
        yield path
        for child in sorted(path.iterdir()):
            yield from walk(child, left_out, (*ancestors, path.resolve()))


def with_companions(file: Path) -> list[Path]:
    """Return a file's path, and the paths at which SQLite would keep that file's logs."""
    return [Path(f"{file}{suffix}") for suffix in ("", *SQLITE_COMPANIONS)]


def is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
