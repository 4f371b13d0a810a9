"""This child process transcribes voice notes for `bot.media.speech`.

Each request is a JSON line, `[size, language]`, followed by the note's samples. Each answer is one
JSON line.
"""

import json
import os
import re
import sys
import threading
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO

import numpy as np
from faster_whisper import WhisperModel  # type: ignore[import-untyped]
from faster_whisper.vad import get_speech_timestamps  # type: ignore[import-untyped]
from numpy.typing import NDArray

from bot import processes
from bot.llm.hardware import threads
from bot.media.audio import RATE

Samples = NDArray[np.float32]

WINDOW_SECONDS = 30


class Whisper(WhisperModel):  # type: ignore[misc]
    """A Whisper model that caches its last encoder output.

    Encoding is most of the work, and language detection has already encoded the first window.
    """

    _last: tuple[Samples, object] | None = None

    def encode(self, features: Samples) -> object:
        if self._last is None or not np.array_equal(self._last[0], features):
            self._last = features, super().encode(features)
        return self._last[1]


def transcribe(folder: str, samples: Samples, hint: str) -> str:
    # Whisper invents words for silence or noise, so it is given only the spans that have speech.
    if not (spans := get_speech_timestamps(samples)):
        return ""
    speech = np.concatenate([samples[span["start"] : span["end"]] for span in spans])
    model, language = _load(folder), "en"
    if model.model.is_multilingual:
        # The last frame is dropped as `model.transcribe` drops it, so that the cached encoding
        # matches.
        features = model.feature_extractor(speech)[:, :-1]
        language = choose_language(dict(model.detect_language(features=features)[2]), hint)
    segments, _ = model.transcribe(
        speech,
        language,
        # The higher temperatures are tried if the transcript is improbable or repeats itself.
        temperature=(0.0, 0.4, 0.8),
        condition_on_previous_text=False,
        # Timestamps only serve to start the next window between two words.
        without_timestamps=len(speech) <= WINDOW_SECONDS * RATE,
    )
    return "".join(segment.text for segment in segments).strip()


def choose_language(probabilities: dict[str, float], hint: str) -> str:
    """Return the detected language, or the hinted one if it is nearly as probable.

    The hint cannot simply be trusted: if Whisper is given the wrong language, it translates.
    """
    hint = re.split("[-_]", hint)[0].lower()
    best = max(probabilities, key=probabilities.__getitem__)
    # An English hint counts for less, because Whisper and phones both default to English.
    weight = 2 if hint == "en" else 10
    return hint if probabilities[best] < weight * probabilities.get(hint, 0) else best


@cache
def _load(folder: str) -> Whisper:
    # faster-whisper would treat a missing folder as the name of a model on the hub.
    if not Path(folder).is_dir():
        raise FileNotFoundError("there is no such folder.")
    return Whisper(folder, "cpu", compute_type="int8", cpu_threads=threads())


def _receive(pipe: BinaryIO, notes: SimpleQueue[tuple[bytes, str]]) -> None:
    """Queue each note, and exit the process when the pipe closes because the bot ended."""
    try:
        while line := pipe.readline():
            size, hint = json.loads(line)
            notes.put((pipe.read(size), hint))
    finally:
        os._exit(0)


def _answer(note: bytes, hint: str, folder: str) -> dict[str, str]:
    try:
        samples = np.frombuffer(note, np.int16).astype(np.float32) / np.float32(32768)
        return {"text": transcribe(folder, samples, hint)}
    except Exception as error:
        # The error's message is left out, because it could quote the voice note.
        return {"error": type(error).__name__}


def main() -> None:
    requests, answers = processes.connect_to_parent()
    notes: SimpleQueue[tuple[bytes, str]] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, notes), daemon=True).start()
    while True:
        answer = _answer(*notes.get(), sys.argv[1])
        answers.write(json.dumps(answer).encode() + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()
