"""The `sportello backup` command."""

import asyncio
import os
from functools import partial
from itertools import count
from pathlib import Path
from zipfile import is_zipfile

from rich.filesize import decimal

from bot.cli import home, saved_settings, systemd
from bot.cli.settings import Settings
from bot.clock import now
from bot.errors import OperatorError
from bot.store.backups import archive, folder
from bot.store.connect import DatabaseLocation, connect, explained

TIME_IN_NAME = "%Y%m%d-%H%M%S"


def back_up(settings: Settings, target: str | Path) -> None:
    """Write a backup. A `target` that ends in a slash is a folder, and is created if missing."""
    existing_database(settings)
    path = Path(target)
    try:
        if os.fspath(target).endswith(os.sep):
            _refuse_owners_folders(path, settings)
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = _checked(unused(path, "sportello", ".zip") if path.is_dir() else path, settings)
        files = files_to_save(settings, path)
        snapshot = asyncio.run(write(settings, path, files))
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise OperatorError(f"No backup was written: {error.strerror}{where}.") from None
    names = [name for name in folder.OWNERS if (settings.home / name).exists()]
    if others := sum(name.parts[0] not in folder.OWNERS and x.is_file() for x, name in files):
        names.append(f"other files of the data folder ({others:,})")
    parts = ", ".join([f"the database ({sum(snapshot.rows.values()):,} rows)", *names])
    print(f"Wrote {path} ({decimal(path.stat().st_size)}): {parts}.")
    print("It is not encrypted. It leaves out .env, so keep your token and keys somewhere too.")


def files_to_save(settings: Settings, backup: Path) -> list[tuple[Path, Path]]:
    """Return each file's path, and its path relative to the data folder."""
    left_out = partial(_is_left_out, unwanted={*own_paths(settings), backup.resolve()})
    found = folder.contents(settings.home, left_out)
    return [(each, each.relative_to(settings.home)) for each in found]


async def write(settings: Settings, path: Path, files: list[tuple[Path, Path]]) -> archive.Snapshot:
    try:
        with explained("No backup was written"):
            async with (
                connect(existing_database(settings)) as db,
                archive.snapshot(db, path.parent) as snapshot,
            ):
                snapshot.pack(path, files, saved_settings.record(settings.home))
                return snapshot
    except UnicodeEncodeError as error:
        raise OperatorError(f"No backup was written: rename {error.object!r} in UTF-8.") from None


def existing_database(settings: Settings) -> DatabaseLocation:
    address = home.database_address(settings)
    if not home.has_database(settings):
        raise OperatorError(f"There is no database at {address}. Is SPORTELLO_HOME right?")
    return address


def own_paths(settings: Settings) -> set[Path]:
    """Return the paths of this machine's database, models, `.env` and systemd unit."""
    paths = [settings.models, settings.env_file, settings.home / systemd.NAME]
    if isinstance(address := home.database_address(settings), Path):
        paths += [*folder.with_companions(address.resolve()), address.with_suffix(".lock")]
    return {path.resolve() for path in paths}


def unused(parent: Path, stem: str, suffix: str = "") -> Path:
    """Return a new path in `parent`, named with the UTC time so that the names sort by age."""
    stem = f"{stem}-{now():{TIME_IN_NAME}}"
    paths = (parent / f"{stem}{f'_{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(path for path in paths if not path.exists())


def _checked(path: Path, settings: Settings) -> Path:
    if not path.parent.is_dir():
        raise OperatorError(f"There is no folder {path.parent}.")
    _refuse_owners_folders(path, settings)
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_backup(path))):
        raise OperatorError(f"{path} exists, and is not an earlier backup. Choose another name.")
    return path


def _refuse_owners_folders(path: Path, settings: Settings) -> None:
    for name in folder.OWNERS:
        if path.resolve().is_relative_to((settings.home / name).resolve()):
            raise OperatorError(f"A backup holds {name}, so it cannot be written there.")


def _is_left_out(path: Path, unwanted: set[Path]) -> bool:
    """Return whether a backup skips a path, such as a model or an earlier backup.

    A backup treats every other file in the data folder as a plugin's data.
    """
    if path.resolve() in unwanted or path.name.startswith((".env", ".sportello-")):
        return True
    if path.is_dir():
        return (path / "pyvenv.cfg").exists()
    if path.name.endswith(folder.SQLITE_COMPANIONS):
        return folder.is_sqlite(Path(str(path).rpartition("-")[0]))
    return path.suffix == ".gguf" or (path.is_file() and is_zipfile(path) and _is_backup(path))


def _is_backup(path: Path) -> bool:
    try:
        archive.read_manifest(path)
    except OperatorError:
        return False
    return True
