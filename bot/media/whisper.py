"""This module downloads OpenAI's Whisper weights and converts them for faster-whisper."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from bot.errors import MissingExtra, OperatorError
from bot.llm.hub import download, staging_folder

NAMES = ("whisper-tiny", "whisper-base", "whisper-small")
SOURCES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
# Without a tokenizer in the folder, faster-whisper would ask the hub for one.
PARTS = ("config.json", "model.bin", "tokenizer.json", "vocabulary.*")


def obtain(name: str, folder: Path, notify: Callable[[str], None]) -> Path:
    """Return the model's folder, and download the model first if necessary. This call blocks.

    `name` is one of `NAMES`, or the path of a CTranslate2 model.
    """
    if find_spec("faster_whisper") is None:
        raise MissingExtra("Transcribing voice notes", "voice")
    if model := downloaded(name, folder):
        _check_kind(model)
        return model
    model = _model_path(name, folder)
    if name not in NAMES:
        if not model.is_dir():
            raise OperatorError(
                f"The speech model {name!r} is neither a folder nor one of {', '.join(NAMES)}."
            )
        raise OperatorError(
            f"{model} is not a CTranslate2 Whisper model: it lacks {', '.join(_missing(model))}. "
            f"Complete it, or choose one of {', '.join(NAMES)}."
        )
    try:
        with staging_folder(folder, notify, "whisper") as work:
            # Another process may have downloaded the model while this one waited for the lock.
            if _missing(model):
                made = _make(name, work, notify)
                if model.exists():
                    model.rename(work / "incomplete")
                made.rename(model)
    except OSError as error:
        raise OperatorError(f"Could not get {name}: {error}") from error
    return model


def downloaded(name: str, folder: Path) -> Path | None:
    """Return the model's folder if it is complete, and otherwise None. No network is used."""
    model = _model_path(name, folder)
    return None if _missing(model) else model


def _model_path(name: str, folder: Path) -> Path:
    return folder / name if name in NAMES else Path(name).expanduser()


def _missing(model: Path) -> list[str]:
    return [part for part in PARTS if not any(model.glob(part))]


def _check_kind(model: Path) -> None:
    with (model / "model.bin").open("rb") as file:
        if b"WhisperSpec" not in file.read(32):
            raise OperatorError(
                f"{model} is not a CTranslate2 Whisper model: its model.bin is something else. "
                f"Delete or replace it, or choose one of {', '.join(NAMES)}."
            )


def _make(name: str, work: Path, notify: Callable[[str], None]) -> Path:
    from bot.media.whisper_convert import convert

    # The converted weights need a little over a quarter of the originals' size, on the same disk.
    download(name, f"openai/{name}", SOURCES, work, notify, disk_factor=4 / 3)
    notify(f"Converting {name}. This happens once.")
    made = work / name
    convert(work, made)
    for part in made.iterdir():
        with part.open("r+b") as file:
            os.fsync(file.fileno())
    return made
