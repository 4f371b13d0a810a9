"""This module transcribes voice notes in a child process.

A thread is not enough: it cannot be stopped in the middle of a note, and its imports would hold the
GIL. The worker gets only decoded samples, so a stranger's file never reaches it.
"""

import asyncio
import json
from pathlib import Path

from bot import processes
from bot.llm.model import ModelError
from bot.media import audio

HANG_SECONDS = 900.0
"""A worker that takes longer than this for one note, including loading, is treated as hung."""

ENVIRONMENT = {
    # ONNX Runtime, which detects voice activity, sends telemetry by default.
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Busy-waiting threads are many times slower when the chat model is using one of the cores.
    "GOMP_SPINCOUNT": "300",
}


class Transcriber:
    """A client of the speech worker, which starts at first use and ends with this object."""

    def __init__(self, model: Path) -> None:
        self._model = model.absolute()
        self._lock = asyncio.Lock()
        self._worker: processes.Worker | None = None

    async def transcribe(self, note: bytes, language: str, sender: int | None = None) -> str:
        """Return the transcript in the spoken language. `language` is only a hint.

        This method raises `Unreadable` if the audio is at fault, and `ModelError` if the model is.
        """
        samples = await audio.samples_of(note, sender)
        request = json.dumps([len(samples), language]).encode() + b"\n" + samples
        async with self._lock:
            if self._worker is None or self._worker.process.poll() is not None:
                self._worker = processes.Worker(
                    "bot.media.speech_worker", self._model, variables=ENVIRONMENT
                )
            try:
                async with asyncio.timeout(HANG_SECONDS):
                    answer = await asyncio.to_thread(self._worker.ask, request)
            except BaseException as error:
                self._worker.process.kill()
                self._worker = None
                if isinstance(error, TimeoutError):
                    raise ModelError("The speech model's worker hung.") from None
                raise
        if "error" in answer:
            raise ModelError(f"Could not transcribe with {self._model}: {answer['error']}")
        return str(answer["text"])
