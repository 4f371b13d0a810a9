"""This module downloads model files from the Hugging Face hub.

A download happens in a hidden folder, under a lock, and the caller then renames the result into
place. An interrupted download therefore never leaves a partial file under a model's name.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock, Timeout
from rich.filesize import decimal

from bot.errors import OperatorError

Notify = Callable[[str], None]

HUB_SECONDS = 10


class HubUnreachable(OperatorError):
    """The hub did not answer at all, so there is no point in trying another model."""


@contextmanager
def staging_folder(folder: Path, notify: Notify, kind: str = "pull") -> Iterator[Path]:
    """Yield an empty temporary folder inside `folder`, and hold the lock for this `kind` of
    download meanwhile.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / f".{kind}.lock")
    try:
        acquired = lock.acquire(blocking=False)
    except Timeout:
        notify("Waiting for another download to finish.")
        acquired = lock.acquire()
    with acquired:
        for abandoned in folder.glob(f".{kind}-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=f".{kind}-", dir=folder) as work:
            yield Path(work)


def download(
    model: str,
    repository: str,
    patterns: Sequence[str],
    work: Path,
    notify: Notify,
    disk_factor: float = 1,
) -> list[Path]:
    """Download one file for each pattern, all from the same commit, and show a progress bar.

    The free disk space must be at least `disk_factor` times the size of the files.
    """
    from huggingface_hub import HfApi

    hub = HfApi()
    with _translate_errors(model, repository):
        info = hub.model_info(repository, timeout=HUB_SECONDS)
        offered = [file.rfilename for file in info.siblings or ()]
        names = [_match(pattern, offered, repository) for pattern in patterns]
        plans = [
            hub.hf_hub_download(repository, name, revision=info.sha, local_dir=work, dry_run=True)
            for name in names
        ]
        size = sum(plan.file_size or 0 for plan in plans)
        needed, free = int(size * disk_factor), shutil.disk_usage(work).free
        if needed > free:
            raise OperatorError(
                f"{model} needs {decimal(needed)} of disk, "
                f"and {work.parent} has {decimal(free)} free."
            )
        notify(f"Downloading {model} ({decimal(size)}) from {repository}.")
        return [
            Path(hub.hf_hub_download(repository, name, revision=info.sha, local_dir=work))
            for name in names
        ]


@contextmanager
def _translate_errors(model: str, repository: str) -> Iterator[None]:
    import httpx2
    from huggingface_hub import errors

    try:
        yield
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled) as error:
        wrapped = isinstance(error, errors.LocalEntryNotFoundError)
        cause = error.__cause__ if wrapped else error
        if isinstance(cause, errors.HfHubHTTPError):
            answer = f"HTTP {cause.response.status_code} for {repository}"
            raise OperatorError(f"The hub refused {model} ({answer}).") from error
        raise HubUnreachable(
            f"Could not get {model}: the connection to the hub failed ({cause})."
        ) from error


def _match(pattern: str, names: list[str], repository: str) -> str:
    """Return the shortest name that matches, because variants of a model have longer names."""
    matches = [name for name in names if fnmatch(name.lower(), pattern.lower())]
    if not matches:
        raise OperatorError(f"{repository} has no file like {pattern}.")
    return min(matches, key=len)
