"""This child process runs a sentence encoder for `bot.llm.encoder.local`.

Each request is a text in JSON, on one line. Each answer is a JSON line with `vector` or `error`.
"""

import json
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

# OpenMP and OpenBLAS read these when they load. Threads that busy-wait are many times slower while
# the chat model is using the cores.
os.environ.setdefault("GOMP_SPINCOUNT", "300")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import llama_cpp as lib

from bot import processes
from bot.llm.hardware import threads
from bot.llm.model import ModelError
from bot.llm.worker.llama import Floats, Weights, first_error, floats


class EncoderContext:
    def __init__(self, path: Path) -> None:
        self._weights = Weights(path)
        self._length = self._weights.trained_context
        params = lib.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = self._length
        params.n_threads = params.n_threads_batch = threads()
        params.embeddings = params.no_perf = True
        self._context: Any = lib.llama_init_from_model(self._weights.pointer, params)
        if (
            not self._context
            or lib.llama_pooling_type(self._context) == lib.LLAMA_POOLING_TYPE_NONE
        ):
            raise ModelError("it is not a sentence encoder.")

    def tokens(self, text: str) -> list[int]:
        """Return the tokens that fit in the model, always with the closing one."""
        data = text.encode(errors="replace")
        # Normalising may turn one character into many.
        buffer = (lib.llama_token * (8 * len(data) + 8))()
        count = lib.llama_tokenize(
            self._weights.vocabulary, data, len(data), buffer, len(buffer), True, False
        )
        *body, closing = buffer[:count]
        return [*body[: self._length - 1], closing]

    def encode(self, text: str) -> Floats:
        tokens = self.tokens(text)
        buffer = (lib.llama_token * len(tokens))(*tokens)
        if status := lib.llama_encode(self._context, lib.llama_batch_get_one(buffer, len(tokens))):
            raise ModelError(f"llama.cpp could not encode: {status} ({first_error()}).")
        width = lib.llama_model_n_embd_out(self._weights.pointer)
        return floats(lib.llama_get_embeddings_seq(self._context, 0), width)


def main() -> None:
    requests, answers = processes.connect_to_parent()
    load = cache(EncoderContext)
    for line in requests:
        answer: dict[str, object]
        try:
            answer = {"vector": load(Path(sys.argv[1])).encode(json.loads(line)).tolist()}
        except (ModelError, OSError) as error:
            answer = {"error": str(error)}
        answers.write(json.dumps(answer).encode() + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()
