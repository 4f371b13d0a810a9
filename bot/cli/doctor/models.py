"""These checks test the models and the memory for them, without downloading or loading any."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from rich.filesize import decimal

from bot.cli import models
from bot.cli.doctor import gguf_file
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.llm import catalogue, hardware, pull
from bot.llm.catalogue import CatalogueEntry
from bot.llm.server import ServerModel
from bot.media import whisper

SERVER_SECONDS = 60
MEMORY_OVERHEAD = 500_000_000
"""For a model outside the catalogue, the bot needs at least this much beyond the file's size."""


async def model(settings: Settings) -> AsyncIterator[Finding]:
    if server := models.server(settings):
        yield await _ask(server)
        return
    for finding in _check_files(settings, *_local(settings)):
        yield finding


async def encoder(settings: Settings) -> AsyncIterator[Finding]:
    if settings.encoder == "off":
        yield Finding("Off, so messages are compared by their spelling alone.")
        return
    entry = catalogue.find(settings.encoder)
    path = entry.path(settings.models)
    # The bot starts without the encoder, so its absence is a problem only if the owner named it.
    if not path.exists() and "encoder" not in settings.model_fields_set:
        yield Finding(f"{entry.name} is not downloaded yet, so the next start will download it.")
        return
    for finding in _check_files(settings, path, entry):
        yield finding


def _check_files(settings: Settings, path: Path, entry: CatalogueEntry | None) -> Iterator[Finding]:
    if entry and not all(map(Path.is_file, entry.files(settings.models))):
        remedy = f"Run: sportello models pull {entry.name}"
        yield Finding(f"{entry.name} is not downloaded to {settings.models} yet.", remedy)
        return
    again = f"run: sportello models pull {entry.name}" if entry else "download it again."
    files = filter(Path.is_file, (path, catalogue.projector_path(path)))
    broken = [file for file in files if not gguf_file.is_complete(file)]
    for file in broken:
        yield Finding(f"{file} is not a whole GGUF file.", f"Delete it, and {again}")
    if not broken:
        yield Finding(f"{path}, {decimal(path.stat().st_size)}.")


async def memory(settings: Settings) -> AsyncIterator[Finding]:
    available = hardware.memory()
    if models.server(settings):
        yield Finding(f"{decimal(available)}. The model is the server's to hold.")
        return
    try:
        path, entry = _local(settings)
    except OperatorError:
        raise Skipped("model") from None
    needed = entry.memory if entry else path.stat().st_size + MEMORY_OVERHEAD
    message = f"{decimal(available)}, and {path.stem} needs {'about' if entry else 'at least'} "
    remedy = "Set SPORTELLO_MODEL to a server, or to a smaller model: sportello models list"
    yield Finding(f"{message}{decimal(needed)}.", remedy if needed > available else None)


async def voice(settings: Settings) -> AsyncIterator[Finding]:
    name = settings.voice
    if models.speech_to_text(settings) is None:
        unasked = models.voice_is_for_tests() and "voice" not in settings.model_fields_set
        yield Finding("Off. To turn it on: python3 start.py add voice" if unasked else "Off.")
    elif name in whisper.NAMES and not whisper.downloaded(name, settings.models):
        # The bot starts without the speech model, so this is a problem only if the owner named one.
        remedy = f"Run: sportello models pull {name}"
        asked = "voice" in settings.model_fields_set
        message = f"{name} is not downloaded yet, so the first voice note would wait for it."
        yield Finding(message, remedy if asked else None)
    else:
        yield Finding(f"{whisper.obtain(name, settings.models, print)}.")


async def _ask(server: ServerModel) -> Finding:
    try:
        async with server, asyncio.timeout(SERVER_SECONDS):
            info = await server.info()
    except TimeoutError:
        remedy = "It may be loading its model. Try again in a while."
        return Finding(f"The model server did not answer in {SERVER_SECONDS} s.", remedy)
    return Finding(f"The server has {info.name}, with a context of {info.context:,} tokens.")


def _local(settings: Settings) -> tuple[Path, CatalogueEntry | None]:
    """Return the model file that the bot would use or download, and its catalogue entry."""
    folder = settings.models
    if settings.model:
        entry = next((each for each in catalogue.entries() if each.name == settings.model), None)
        # For a path, `obtain` only checks the file and downloads nothing.
        if entry is None:
            return pull.obtain(settings.model, folder, print), None
    else:
        entry = pull.preferred(folder)
    return entry.path(folder), entry
