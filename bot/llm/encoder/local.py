"""`LocalEncoder` runs a sentence encoder's GGUF file in a child process."""

import asyncio
import json
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bot import processes
from bot.llm.encoder import Vectors, stack
from bot.llm.model import ModelError

HANG_SECONDS = 60.0
"""A worker that takes longer than this for one text, including loading, is killed."""
MAX_CHARACTERS = 2000
"""The encoder reads less than this of any text, so the rest is not sent to the worker."""


class LocalEncoder:
    """The worker starts at first use, starts again after it has died, and ends with this object."""

    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path.absolute()
        self._worker: processes.Worker | None = None
        # One thread talks to the worker, so callers take turns, one text each.
        self._thread = ThreadPoolExecutor(1, "encoder")

    async def encode(self, texts: Sequence[str]) -> Vectors:
        loop = asyncio.get_running_loop()
        return stack([await loop.run_in_executor(self._thread, self._ask, text) for text in texts])

    def _ask(self, text: str) -> Vectors:
        try:
            if self._worker is None or self._worker.process.poll() is not None:
                self._worker = processes.Worker("bot.llm.worker.encoder", self._path)
        except OSError as error:
            raise ModelError(f"Could not start the sentence encoder: {error}") from error
        watchdog = threading.Timer(HANG_SECONDS, self._worker.process.kill)
        watchdog.start()
        try:
            answer = self._worker.ask(json.dumps(text[:MAX_CHARACTERS]).encode() + b"\n")
        finally:
            watchdog.cancel()
        if "error" in answer:
            raise ModelError(f"The sentence encoder {self._path} failed: {answer['error']}")
        return np.array(answer["vector"], np.float32)
