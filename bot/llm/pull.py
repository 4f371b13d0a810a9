"""This module downloads the chat model that the owner named, or else the best available one."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
from rich.filesize import decimal

from bot.errors import OperatorError
from bot.llm import catalogue
from bot.llm.catalogue import CatalogueEntry
from bot.llm.hub import HubUnreachable, Notify, download, staging_folder

CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def obtain(setting: str | None, folder: Path, notify: Notify) -> Path:
    """Return the model file for a catalogue name or a GGUF path, downloading it if necessary.

    If `setting` is empty, the best available model is used.
    """
    if not setting:
        return _best(folder, notify)
    names = [entry.name for entry in catalogue.entries()]
    if setting in names:
        return pull(setting, folder, notify)
    path = Path(setting).expanduser()
    if not path.is_file():
        raise OperatorError(
            f"The model {setting!r} is neither a file nor in the catalogue ({', '.join(names)})."
        )
    _check_gguf(path)
    return path


def pull(name: str, folder: Path, notify: Notify) -> Path:
    """Download a catalogue model into `folder`, unless it is already there."""
    entry = catalogue.find(name)
    targets = entry.files(folder)
    if all(map(Path.is_file, targets)):
        return entry.path(folder)
    if entry.memory > (available := memory()):
        raise OperatorError(
            f"{name} needs about {decimal(entry.memory)} of memory, "
            f"and this machine has {decimal(available)}."
        )
    try:
        with staging_folder(folder, notify) as work:
            # Another process may have downloaded the model while this one waited for the lock.
            if not all(map(Path.is_file, targets)):
                for made, target in zip(_make(entry, work, notify), targets, strict=True):
                    _check_gguf(made)
                    with made.open("r+b") as file:
                        os.fsync(file.fileno())
                    made.replace(target)
    except OSError as error:
        raise OperatorError(f"Could not get {name}: {error}") from error
    return entry.path(folder)


def preferred(folder: Path) -> CatalogueEntry:
    """Return the best model that fits in memory.

    A model that is already downloaded is preferred, so that a restart needs no network.
    """
    usable = [each for each in catalogue.entries() if not each.named_only]
    fitting = [each for each in usable if each.memory <= memory()] or usable[-1:]
    return next((each for each in fitting if each.path(folder).is_file()), fitting[0])


def _best(folder: Path, notify: Notify) -> Path:
    entries = [entry for entry in catalogue.entries() if not entry.named_only]
    if (here := preferred(folder)).path(folder).is_file() and here.memory <= memory():
        if here != (default := entries[0]):
            notify(
                f"Using {here.name}, which is already here. "
                f"To get the default: sportello models pull {default.name}"
            )
        return here.path(folder)
    online = True
    for entry in entries:
        if online or entry.path(folder).is_file():
            if entry != entries[0]:
                notify(f"Taking {entry.name} instead. {entry.description}.")
            try:
                return pull(entry.name, folder, notify)
            except OperatorError as error:
                notify(str(error))
                online = online and not isinstance(error, HubUnreachable)
    raise OperatorError(
        "No model could be had. Try again, or set SPORTELLO_MODEL to a GGUF file or a model server."
    )


def _make(entry: CatalogueEntry, work: Path, notify: Notify) -> list[Path]:
    if entry.convert is None:
        return download(entry.name, entry.repository, [entry.pattern], work, notify)

    from bot.llm import convert

    side = entry.convert.image_side
    files = convert.VISION_FILES if side else convert.FILES
    # While converting, the weights are on disk twice.
    sources = download(entry.name, entry.repository, files, work, notify, disk_factor=2)
    notify(f"Converting {entry.name}. This happens once, and can take a few minutes.")
    unquantized, made = work / "16-bit.gguf", entry.path(work)
    convert.convert(work, unquantized, entry.name, entry.convert.pretokenizer)
    if side:
        convert.convert_projector(work, catalogue.projector_path(made), entry.name, side)
    for source in sources:
        source.unlink()
    convert.quantize(unquantized, made, entry.convert.quantization)
    return entry.files(work)


def memory() -> int:
    """Return the total memory of the machine or container, in bytes.

    Free memory is not used, because the same model should be chosen at every start.
    """
    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):
        return min(total, int(CONTAINER_MEMORY.read_text()))
    return total


def _check_gguf(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise OperatorError(f"{path.name} is not a GGUF file.")
