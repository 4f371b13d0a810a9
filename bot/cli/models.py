"""This module implements `sportello models`, and opens the models that the settings name."""

import shutil
import sys
from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bot.cli import health
from bot.cli.home import STATES
from bot.cli.output import tell
from bot.cli.settings import Settings, load
from bot.errors import MissingExtra, OperatorError

if TYPE_CHECKING:
    from bot.llm.encoder import Encoder
    from bot.llm.model import Model
    from bot.llm.server import ServerModel
    from bot.media.speech_to_text import SpeechToText

app = typer.Typer(help="List, download and delete models.", no_args_is_help=True)


@app.command("list")
def list_models() -> None:
    """Show the catalogue, best first, and the speech models that are downloaded."""
    from bot.llm import catalogue

    folder = load().models
    for entry in catalogue.everything():
        state = "downloaded" if entry.path(folder).exists() else ""
        print(f"{entry.name:19} {entry.size / 1e9:4.1f} GB  {state:10}  {entry.description}")
    for speech in sorted(folder.glob("whisper-*/model.bin")):
        name, size = speech.parent.name, speech.stat().st_size
        print(f"{name:19} {size / 1e9:4.1f} GB  downloaded  Transcribes voice notes")
    print(f"\nThey are kept in {folder}")


@app.command("pull")
def pull_model(name: str) -> None:
    """Download a model of the catalogue, or whisper-tiny, whisper-base or whisper-small."""
    from bot.llm import pull
    from bot.media import whisper

    get = whisper.obtain if name in whisper.NAMES else pull.pull
    print(get(name, load().models, tell))


@app.command("rm")
def remove_model(name: str) -> None:
    """Delete a downloaded model, and any unfinished download of it."""
    from bot.llm import catalogue, hub, pull
    from bot.media import whisper

    settings = load()
    folder, is_speech = settings.models, name in whisper.NAMES
    paths = [folder / name] if is_speech else catalogue.find(name).files(folder)[::-1]
    if not (found := [x for x in (*paths, hub.partial_folder(folder, name)) if x.exists()]):
        raise OperatorError(f"{name} is not in {folder}.")
    chat_model = Path(settings.model or pull.preferred(folder).name).name.removesuffix(".gguf")
    if name in (chat_model, settings.encoder, settings.voice) and health.is_running(settings.home):
        raise OperatorError(f"The running bot may be using {name}. Stop the bot first.")
    try:
        with hub.staging_folder(folder, tell, "whisper" if is_speech else "pull") as trash:
            for path in filter(Path.exists, found):
                path.rename(trash / path.name)
                print(f"Deleted {path}")
    except OSError as error:
        raise OperatorError(f"Could not delete {name}: {error}") from error


def encoder(settings: Settings) -> "Encoder":
    """Return the sentence encoder, and download it first if necessary.

    This call blocks, so make it before the event loop starts.
    """
    from bot.llm import pull
    from bot.llm.encoder.local import LocalEncoder
    from bot.llm.encoder.spelling import SpellingEncoder

    if settings.encoder == "off":
        return SpellingEncoder()
    try:
        return LocalEncoder(pull.pull(settings.encoder, settings.models, tell), settings.encoder)
    except OperatorError as error:
        # A bot that has its chat model must still start on a machine with no network.
        tell(f"{error} Until the next start, messages are compared by their spelling alone.")
        return SpellingEncoder()


def speech_to_text(settings: Settings) -> "SpeechToText | None":
    """Return the speech model, or None if voice notes are off.

    Installing the `voice` extra turns voice notes on, unless it was installed only for the tests.
    """
    from bot.media.speech_to_text import SpeechToText

    named = "voice" in settings.model_fields_set
    if settings.voice.lower() == "off" or (voice_is_for_tests() and not named):
        return None
    if find_spec("faster_whisper"):
        return SpeechToText(settings.voice, settings.models)
    if named:
        raise MissingExtra("SPORTELLO_VOICE", "voice")
    return None


def voice_is_for_tests() -> bool:
    """Return whether `start.py` installed the `dev` extra here, and was never asked for `voice`."""
    stamp = Path(sys.prefix, "installed")
    extras = stamp.read_text().split() if stamp.is_file() else []
    return "dev" in extras and "voice" not in extras


def server(settings: Settings) -> "ServerModel | None":
    if not (settings.model and settings.model.lower().startswith(("http://", "https://"))):
        return None
    from bot.llm.server import ServerModel

    key = settings.model_key and settings.model_key.get_secret_value()
    return ServerModel(settings.model, context=settings.context, key=key or None)


def choose(settings: Settings, cache: Path) -> "AbstractAsyncContextManager[Model]":
    """Return the owner's model, and download it first if necessary.

    This call blocks, so make it before the event loop starts.
    """
    if served := server(settings):
        # KV caches left by an earlier local model hold users' messages, and /forget does not delete
        # them while a server is in use.
        shutil.rmtree(cache / STATES, ignore_errors=True)
        return served

    from bot.llm import pull
    from bot.llm.local import LocalModel

    path = pull.obtain(settings.model, settings.models, tell)
    tell(f"Model: {path}")
    return LocalModel(path.absolute(), context=settings.context, cache=cache / STATES)
