import asyncio
import gc
import io
import shutil
import socket
import subprocess
import sys
import threading
import wave
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import psutil
import pytest
from huggingface_hub import constants

from bot.errors import OperatorError
from bot.llm.model import ModelError
from bot.media import Unreadable, speech
from bot.media.audio import MAX_SECONDS
from bot.media.speech import Transcriber
from bot.media.speech_worker import choose_language
from bot.media.whisper import downloaded, obtain
from tests.support.speech import RATE, encoded, spoken, tiny_whisper, voice, word_errors, words

ENGLISH = "Hello, I would like a refund for my order, please."
ITALIAN = "Il prodotto che ho ricevuto non è quello della foto."


@pytest.fixture(scope="module")
def model():
    return tiny_whisper()


@pytest.fixture(scope="module")
def transcriber(model):
    return Transcriber(model)


@pytest.fixture(scope="module")
def long_note():
    return encoded(np.tile(voice(ENGLISH), 50))


@pytest.fixture
def server():
    """Refuses everything, and notes what it was asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_error(403)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(server, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return server


def silent_wave(seconds, rate):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(bytes(2 * rate * seconds))
    return file.getvalue()


def worker(transcriber):
    return psutil.Process(transcriber._worker.process.pid)


async def refusal(transcriber, audio):
    with pytest.raises(Unreadable) as caught:
        await transcriber.transcribe(audio, "en")
    return caught.value.reason


async def busy(process):
    """Return once `process` has computed for a while."""
    until = process.cpu_times().user + 0.3
    while process.cpu_times().user < until:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


async def ended(process):
    try:
        while process.status() != psutil.STATUS_ZOMBIE:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    except psutil.NoSuchProcess:
        pass


@pytest.mark.parametrize(
    ("text", "language", "phone"),
    [(ENGLISH, "en", "en"), (ENGLISH, "en", "it"), (ITALIAN, "it", "it"), (ITALIAN, "it", "en")],
)
async def test_a_note_is_written_in_the_language_spoken(transcriber, text, language, phone):
    assert word_errors(text, await transcriber.transcribe(spoken(text, language), phone)) <= 3


@pytest.mark.parametrize(
    ("odds", "hint", "chosen"),
    [
        ({"en": 0.41, "ja": 0.13, "it": 0.12}, "it", "it"),
        ({"en": 0.3, "pt": 0.1}, "pt-BR", "pt"),
        ({"es": 0.6, "it": 0.25}, "it", "it"),
        ({"es": 0.95, "it": 0.02}, "it", "es"),
        ({"it": 0.45, "en": 0.15}, "en", "it"),
        ({"cy": 0.3, "en": 0.2}, "en", "en"),
        ({"fr": 0.4, "it": 0.01}, "it", "fr"),
        ({"fr": 0.2, "en": 0.1}, "tlh", "fr"),
        ({"fr": 0.2, "en": 0.1}, "", "fr"),
    ],
)
def test_the_phones_language_only_settles_doubt(odds, hint, chosen):
    assert choose_language(odds, hint) == chosen


@pytest.mark.parametrize(
    ("format", "codec", "video"),
    [("mp3", "libmp3lame", False), ("ipod", "aac", False), ("mp4", "aac", True)],
    ids=["mp3", "m4a", "video note"],
)
async def test_other_formats(transcriber, format, codec, video):
    audio = encoded(voice(ENGLISH), format, codec, video=video)
    assert word_errors(ENGLISH, await transcriber.transcribe(audio, "en")) <= 3


async def test_a_note_longer_than_whispers_window_is_transcribed_to_its_end(transcriber):
    filler = [
        "What time does the shop open on Saturday?",
        "I want to speak to a person about my payment.",
        "Please send the invoice to my new address.",
        "The parcel arrived yesterday and the glass was broken.",
        "Can you tell me when my shoes will be delivered?",
        "How much does it cost to ship to Germany?",
        "I was at home all day on Monday, but nobody came to the door.",
        "My sister ordered the same thing last month, and she had no problem at all.",
    ]
    samples = voice(" ".join([ENGLISH, *filler, "Thank you for your help, and have a good day."]))
    assert len(samples) > 33 * RATE
    heard = words(await transcriber.transcribe(encoded(samples), "en"))
    assert "refund" in heard[:10] and "help" in heard[-10:]


@pytest.mark.parametrize("kind", ["silence", "hiss", "roar", "hum", "click"])
async def test_no_words_are_invented(transcriber, kind):
    noise = np.random.default_rng(0).uniform(-1, 1, 5 * RATE)
    samples = {
        "silence": noise * 0,
        "hiss": noise * 0.02,
        "roar": noise * 0.7,
        "hum": 0.3 * np.sin(2 * np.pi * 220 * np.arange(5 * RATE) / RATE),
        "click": noise[: RATE // 50],
    }[kind]
    assert await transcriber.transcribe(encoded(samples), "en") == ""


async def test_what_is_not_audio_is_damaged(transcriber):
    mute_video = encoded(None, "mp4", video=True)
    random = np.random.default_rng(0).bytes(50_000)
    for audio in b"", b"%PDF-1.7 hello", random, spoken(ENGLISH)[:60], mute_video:
        assert await refusal(transcriber, audio) == "damaged"
    assert "refund" in await transcriber.transcribe(spoken(ENGLISH), "en")


async def test_a_playlist_is_not_followed(transcriber, server, tmp_path):
    (tmp_path / "private.ogg").write_bytes(spoken(ENGLISH))
    remote = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{server.url}/a.mp3\n#EXT-X-ENDLIST\n"
    here = Transcriber(transcriber._model)  # Its working directory has the file.
    for playlist in remote, "ffconcat version 1.0\nfile private.ogg\n":
        assert await refusal(here, playlist.encode()) == "damaged"
    assert server.asked == []


async def test_the_limit_on_length(transcriber, tmp_path):
    assert await transcriber.transcribe(silent_wave(MAX_SECONDS, 8000), "en") == ""
    modelless = Transcriber(tmp_path / "absent")  # A refusal needs no model.
    assert await refusal(modelless, silent_wave(MAX_SECONDS + 2, 8000)) == "long"
    # A small file that would decode to 32 GB.
    assert await refusal(modelless, silent_wave(10**6, 1)) == "long"


async def test_notes_sent_together_each_get_their_own_transcript(model):
    transcriber = Transcriber(model)
    notes = spoken(ENGLISH), b"junk", spoken(ITALIAN, "it")
    english, junk, italian = await asyncio.gather(
        *(transcriber.transcribe(note, "en") for note in notes), return_exceptions=True
    )
    assert "refund" in english and junk.reason == "damaged" and "foto" in italian


async def test_the_loop_runs_on_and_cancelling_ends_the_work(transcriber, long_note):
    await transcriber.transcribe(spoken(ENGLISH), "en")
    process = worker(transcriber)
    task = asyncio.create_task(transcriber.transcribe(long_note, "en"))
    await busy(process)
    assert task.cancel()
    await asyncio.wait([task])
    await ended(process)
    assert "foto" in await transcriber.transcribe(spoken(ITALIAN, "it"), "it")


async def test_a_worker_that_dies_or_hangs_costs_one_note(transcriber, long_note, monkeypatch):
    await transcriber.transcribe(silent_wave(1, 8000), "en")
    task = asyncio.create_task(transcriber.transcribe(long_note, "en"))
    await busy(worker(transcriber))
    worker(transcriber).kill()
    with pytest.raises(ModelError, match="the worker ended"):
        await task

    await transcriber.transcribe(silent_wave(1, 8000), "en")
    worker(transcriber).suspend()
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="hung"):
        patch.setattr(speech, "HANG_SECONDS", 0.1)
        await transcriber.transcribe(long_note, "en")
    assert "refund" in await transcriber.transcribe(spoken(ENGLISH), "en")


async def test_the_worker_keeps_no_secrets_and_leaves_no_trace(model, monkeypatch, tmp_path, capfd):
    note = spoken(ENGLISH)  # espeak-ng writes to its own home folder.
    for name in "HOME", "TMPDIR", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("SPORTELLO_TOKEN", "secret")
    monkeypatch.setenv("CRM_LOGIN", "secret")
    transcriber = Transcriber(model)
    assert "refund" in await transcriber.transcribe(note, "en")
    process = worker(transcriber)
    assert not {"SPORTELLO_TOKEN", "CRM_LOGIN"} & set(process.environ())
    assert process.environ()["ORT_DISABLE_TELEMETRY"] == "1"
    assert process.net_connections() == [] and list(tmp_path.iterdir()) == []
    assert "refund" not in "".join(capfd.readouterr())
    del transcriber
    gc.collect()
    await ended(process)


BOT = """
import asyncio, sys
from pathlib import Path
from bot.media.speech import Transcriber

async def main():
    transcriber = Transcriber(Path(sys.argv[1]))
    await transcriber.transcribe(Path("short.ogg").read_bytes(), "en")
    task = asyncio.create_task(transcriber.transcribe(Path("long.ogg").read_bytes(), "en"))
    print(sorted({"av", "ctranslate2", "faster_whisper", "numpy"} & set(sys.modules)), flush=True)
    await asyncio.to_thread(input)
    assert not task.done()

asyncio.run(main())
"""


@pytest.mark.parametrize("killed", [False, True])
async def test_the_worker_ends_with_the_bot(model, long_note, killed):
    Path("short.ogg").write_bytes(spoken(ENGLISH))
    Path("long.ogg").write_bytes(long_note)
    bot = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BOT, model, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert (await bot.stdout.readline()).strip() == b"[]"
    process = min(psutil.Process(bot.pid).children(), key=psutil.Process.create_time)
    await busy(process)
    if killed:
        bot.kill()
    await bot.communicate(b"\n")
    assert killed or bot.returncode == 0
    await ended(process)


async def test_a_broken_model_is_not_blamed_on_the_note(model, tmp_path):
    broken = shutil.copytree(model, tmp_path / "broken")
    (broken / "model.bin").write_bytes((model / "model.bin").read_bytes()[:1000])
    for folder in broken, tmp_path / "absent":
        with pytest.raises(ModelError, match=folder.name):
            await Transcriber(folder).transcribe(spoken(ENGLISH), "en")


def test_a_model_that_is_here_needs_no_hub(model, hub, tmp_path):
    assert obtain("whisper-tiny", model.parent, pytest.fail) == model
    assert obtain(str(model), tmp_path, pytest.fail) == model
    assert downloaded("whisper-tiny", model.parent) == downloaded(str(model), tmp_path) == model
    assert downloaded("whisper-tiny", tmp_path) is downloaded("nonsense", tmp_path) is None
    assert hub.asked == []


async def test_two_pulls_convert_once_and_clear_what_was_left(tmp_path):
    folder, said = tmp_path / "models", []
    (folder / ".whisper-killed").mkdir(parents=True)
    (folder / "whisper-tiny").mkdir()
    (folder / "whisper-tiny/config.json").write_text("{}")
    with ThreadPoolExecutor(2) as pool:
        [model] = set(pool.map(lambda _: obtain("whisper-tiny", folder, said.append), range(2)))
    assert sum(line.startswith("Converting") for line in said) == 1
    assert [path for path in folder.iterdir() if path.is_dir()] == [model]
    assert word_errors(ENGLISH, await Transcriber(model).transcribe(spoken(ENGLISH), "en")) <= 3


def test_a_hub_that_refuses_or_is_away_leaves_nothing(hub, monkeypatch, tmp_path):
    with pytest.raises(OperatorError, match=r"refused whisper-base \(HTTP 403"):
        obtain("whisper-base", tmp_path, print)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(OperatorError, match="connection to the hub failed"):
            obtain("whisper-base", tmp_path, print)
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == []


def test_a_wrong_name_or_folder_is_explained(tmp_path):
    with pytest.raises(
        OperatorError, match="neither a folder nor one of whisper-tiny, whisper-base"
    ):
        obtain("whisper-huge", tmp_path, print)
    for part in "config.json", "model.bin", "vocabulary.txt":
        (tmp_path / part).write_text("other")
    with pytest.raises(OperatorError, match=r"lacks tokenizer\.json\."):
        obtain(str(tmp_path), tmp_path, print)
    (tmp_path / "tokenizer.json").touch()
    with pytest.raises(OperatorError, match="something else"):
        obtain(str(tmp_path), tmp_path, print)


def test_a_missing_extra_is_explained(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(OperatorError, match="add voice"):
        obtain("whisper-tiny", tmp_path, print)
