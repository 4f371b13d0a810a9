"""This module downloads the model that the owner named, or else the best available chat model."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rich.filesize import decimal

from bot.errors import OperatorError
from bot.llm import catalogue, hardware
from bot.llm.catalogue import CatalogueEntry, Conversion, EncoderSource
from bot.llm.hub import HubRefused, HubUnreachable, Notify, download, staging_folder

_Get = Callable[..., list[Path]]
"""Downloads files of one model. It returns none if it only downloads ahead."""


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
    if entry.memory > (available := hardware.memory()):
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


def download_ahead(entry: CatalogueEntry, folder: Path, notify: Notify) -> None:
    """Download what a later `pull` needs. Nothing is converted, so this needs no llama.cpp."""
    if not all(map(Path.is_file, entry.files(folder))) and entry.memory <= hardware.memory():
        with staging_folder(folder, notify) as work:
            _make(entry, work, notify, ahead=True)


def preferred(folder: Path) -> CatalogueEntry:
    """Return the best model for this machine that fits in memory.

    A model that is already downloaded is preferred, so that a restart needs no network.
    """
    usable = ranked()
    fitting = [each for each in usable if each.memory <= hardware.memory()] or usable[-1:]
    return next((each for each in fitting if each.path(folder).is_file()), fitting[0])


def ranked() -> list[CatalogueEntry]:
    """Return the models that the bot may choose by itself. The first is this machine's default."""
    usable = [each for each in catalogue.entries() if not each.named_only]
    default = next(x for x in usable if x.min_cores <= hardware.threads() or hardware.has_gpu())
    return [default, *(each for each in usable if each != default)]


def _best(folder: Path, notify: Notify) -> Path:
    entries = ranked()
    if (here := preferred(folder)).path(folder).is_file() and here.memory <= hardware.memory():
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


def _make(entry: CatalogueEntry, work: Path, notify: Notify, *, ahead: bool = False) -> list[Path]:
    get = partial(download, entry.name, work=work, notify=notify, ahead=ahead)
    if gguf := entry.gguf:
        try:
            return get(gguf.repository, [gguf.file], revision=gguf.revision)
        except HubRefused as error:
            if entry.convert is None:
                raise
            notify(f"{error} Its original weights will be converted instead.")
    get = partial(get, disk_factor=2)  # While converting, the weights are on disk twice.
    if entry.encoder:
        _convert_encoder(entry.name, entry.encoder, entry.path(work), get, notify)
    else:
        assert entry.convert
        _convert(entry.name, entry.convert, entry.path(work), get, notify)
    return entry.files(work)


def _convert(name: str, conversion: Conversion, target: Path, get: _Get, notify: Notify) -> None:
    from bot.llm import convert

    work, side = target.parent, conversion.image_side
    wanted = convert.VISION_FILES if side else convert.FILES
    if not (sources := get(conversion.repository, wanted, optional=convert.OPTIONAL_FILES)):
        return
    notify(f"Converting {name}. This happens once, and can take a few minutes.")
    unquantized = work / "16-bit.gguf"
    convert.convert(work, unquantized, name, conversion.pretokenizer)
    if side:
        convert.convert_projector(work, catalogue.projector_path(target), name, side)
    for source in sources:
        source.unlink()
    convert.quantize(unquantized, target, conversion.quantization)


def _convert_encoder(
    name: str, source: EncoderSource, target: Path, get: _Get, notify: Notify
) -> None:
    from bot.llm.convert import quantize
    from bot.llm.encoder.convert import FILES, convert

    work, unquantized = target.parent, target.with_name("16-bit.gguf")
    if not get(source.repository, FILES, revision=source.revision, exact=True):
        return
    notify(f"Converting {name}. This happens once.")
    convert(work, unquantized, name)
    quantize(unquantized, target, "Q8_0")


def _check_gguf(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise OperatorError(f"{path.name} is not a GGUF file.")
