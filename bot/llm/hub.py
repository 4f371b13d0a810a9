"""This module downloads model files from the Hugging Face hub.

A download happens in hidden folders, under a lock, and the caller then renames the result into
place. An interrupted download therefore never leaves a partial file under a model's name, and the
next attempt continues it.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import filter as matching
from pathlib import Path

from filelock import FileLock, Timeout
from rich.filesize import decimal

from bot.errors import OperatorError

Notify = Callable[[str], None]

HUB_SECONDS = 10


class HubRefused(OperatorError):
    """The hub answered with an error for one repository. Another may still be available."""


class HubUnreachable(OperatorError):
    """The hub did not answer at all, so there is no point in trying another model."""


@contextmanager
def staging_folder(folder: Path, notify: Notify, kind: str = "pull") -> Iterator[Path]:
    """Yield an empty temporary folder in `folder`, while holding this `kind`'s lock."""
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


def partial_folder(folder: Path, model: str) -> Path:
    """Return the folder in which a model's unfinished download waits."""
    return folder / f".{model}.partial"


@dataclass(frozen=True)
class _File:
    name: str
    url: str
    size: int
    etag: str
    """The tag changes with the content. For a large file, it is the content's SHA-256."""
    partial: Path

    @property
    def downloaded(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0


def download(
    model: str,
    repository: str,
    patterns: Sequence[str],
    work: Path,
    notify: Notify,
    *,
    optional: Sequence[str] = (),
    revision: str | None = None,
    disk_factor: float = 1,
    exact: bool = False,
    ahead: bool = False,
) -> list[Path]:
    """Download the files that match the patterns into `work`, all from the same commit.

    The free disk space must be at least `disk_factor` times the size of the files. If `exact`, the
    patterns are file names and `revision` is a commit, so the repository is not listed. If
    `ahead`, the files stay in the model's partial folder, where the next download finds them.
    """
    folder = partial_folder(work.parent, model)
    with _translate_errors(model, repository):
        names, commit = (
            (patterns, revision) if exact else _list(repository, revision, patterns, optional)
        )
        files = [_describe(repository, name, commit, folder) for name in names]
        size, downloaded = sum(f.size for f in files), sum(f.downloaded for f in files)
        needed, free = int(size * disk_factor) - downloaded, shutil.disk_usage(work).free
        if needed > free:
            raise OperatorError(
                f"{model} needs {decimal(needed)} of disk, "
                f"and {work.parent} has {decimal(free)} free."
            )
        resumed = f" An earlier attempt got {decimal(downloaded)} of it." if downloaded else ""
        notify(f"Downloading {model} ({decimal(size)}) from {repository}.{resumed}")
        folder.mkdir(exist_ok=True)
        for file in files:
            _complete(file)
    if ahead:
        return []
    paths = [file.partial.replace(work / file.name) for file in files]
    shutil.rmtree(folder)
    return paths


def _list(
    repository: str, revision: str | None, patterns: Sequence[str], optional: Sequence[str]
) -> tuple[Sequence[str], str | None]:
    """Return the names of the files that match the patterns, and their commit."""
    from huggingface_hub import HfApi

    info = HfApi().model_info(repository, revision=revision, timeout=HUB_SECONDS)
    offered = [file.rfilename for file in info.siblings or ()]
    if missing := [pattern for pattern in patterns if not matching(offered, pattern)]:
        raise OperatorError(f"{repository} has no file like {missing[0]}.")
    return [name for each in (*patterns, *optional) for name in matching(offered, each)], info.sha


def _describe(repository: str, name: str, commit: str | None, folder: Path) -> _File:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repository, name, revision=commit)
    found = get_hf_file_metadata(url, timeout=HUB_SECONDS)
    etag = found.etag or ""
    partial = folder / hashlib.sha256(f"{name} {etag}".encode()).hexdigest()
    return _File(name, url, found.size or 0, etag, partial)


def _complete(file: _File) -> None:
    """Download the rest of a file, and check it. `hf_hub_download` would not resume it."""
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    with file.partial.open("a+b") as stream:
        http_get(
            file.url,
            stream,
            resume_size=stream.tell(),
            headers=build_hf_headers(),
            expected_size=file.size or None,
            displayed_filename=file.name,
        )
        stream.seek(0)
        if len(file.etag) == 64 and hashlib.file_digest(stream, "sha256").hexdigest() != file.etag:
            file.partial.unlink()
            raise OperatorError(f"{file.name} arrived damaged, and was deleted. Try again.")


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
            raise HubRefused(f"The hub refused {model} ({answer}).") from error
        raise HubUnreachable(
            f"Could not get {model}: the connection to the hub failed ({cause})."
        ) from error
