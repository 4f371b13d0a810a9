"""This module wraps the llama.cpp calls that load weights and evaluate tokens."""

import ctypes
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llama_cpp as lib
import numpy as np
from numpy.typing import NDArray

from bot.llm.hardware import threads
from bot.llm.model import ModelError

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
BATCH = 512
_ERROR_LEVEL = 4
_ABORTED = 2
_SAMPLES = 64


class Weights:
    def __init__(self, path: Path, *, vocabulary_only: bool = False) -> None:
        self.fingerprint = fingerprint(path)
        lib.llama_log_set(on_log, ctypes.c_void_p())
        lib.llama_backend_init()
        params = lib.llama_model_default_params()
        params.vocab_only = vocabulary_only
        params.n_gpu_layers = -1 if lib.llama_supports_gpu_offload() else 0
        # The CPU backend repacks most weights, so a mapped file would be in memory twice.
        params.load_mode = lib.LLAMA_LOAD_MODE_NONE
        _errors.clear()
        model = lib.llama_model_load_from_file(os.fsencode(path), params)
        if not model:
            raise ModelError(f"it is not a usable GGUF model ({first_error()}).")
        self.pointer = model
        self.vocabulary: Any = lib.llama_model_get_vocab(model)
        self.template = (lib.llama_model_chat_template(model, None) or b"").decode()
        self.trained_context: int = lib.llama_model_n_ctx_train(model)
        # A model can rewind if tokens can be removed from the end of its KV cache. llama.cpp allows
        # that with a sliding window, but such a model's snapshots lack the older tokens.
        self.can_rewind = not (
            lib.llama_model_is_recurrent(model)
            or lib.llama_model_is_hybrid(model)
            or lib.llama_model_n_swa(model)
        )


class LlamaContext:
    """A llama.cpp context: a KV cache of `size` tokens, which numbered sequences share."""

    def __init__(self, weights: Weights, size: int) -> None:
        self.size = min(size, weights.trained_context or size)
        self.can_rewind = weights.can_rewind
        # A recurrent layer takes tens of megabytes for each sequence, used or not.
        self.sequences = 16 if self.can_rewind else 8
        self.signature = f"{weights.fingerprint} {lib.__version__} flash f16 unified"
        """A saved KV cache is valid only in a context that has the same signature."""
        params = lib.llama_context_default_params()
        params.n_ctx = self.size
        params.n_batch = params.n_ubatch = BATCH
        params.n_seq_max = self.sequences
        params.n_threads = params.n_threads_batch = threads()
        params.flash_attn_type = lib.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.pooling_type = lib.LLAMA_POOLING_TYPE_NONE
        params.kv_unified = params.swa_full = params.no_perf = True
        self._context: Any = lib.llama_init_from_model(weights.pointer, params)
        if not self._context:
            raise ModelError(f"no room for a context of {self.size} tokens ({first_error()}).")
        self._memory: Any = lib.llama_get_memory(self._context)
        self._batch: Any = lib.llama_batch_ext_init(self._context)
        self._vocabulary_size = lib.llama_vocab_n_tokens(weights.vocabulary)

    def add(self, sequence: int, start: int, tokens: Sequence[int], *, output: bool) -> int:
        """Put tokens in the next batch, and return the last one's row."""
        row = -1
        for position, token in enumerate(tokens, start):
            row = _added(lib.llama_batch_ext_add_token(self._batch, sequence, token))
            lib.llama_batch_ext_set_pos(self._batch, row, (lib.llama_pos * 1)(position))
        lib.llama_batch_ext_set_output_logits(self._batch, row, output)
        return row

    def add_rows(self, sequence: int, start: int, rows: Floats) -> None:
        """Add an image's embeddings to the next batch, in which some models allow no tokens."""
        for position, values in enumerate(rows, start):
            address = values.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
            embedding = lib.llama_embd(address, 1, len(values))
            row = _added(lib.llama_batch_ext_add_embd(self._batch, sequence, embedding))
            lib.llama_batch_ext_set_pos(self._batch, row, (lib.llama_pos * 1)(position))

    def attend(self, *, causal: bool) -> None:
        lib.llama_set_causal_attn(self._context, causal)

    def decode(self, *, should_abort: Callable[[], bool] | None = None) -> bool:
        """Evaluate the batch. Return False if `should_abort`, which is polled, stopped it early."""
        # llama.cpp calls this after each node of the graph; a null pointer costs nothing.
        ask: Any = (
            lib.ggml_abort_callback(lambda _: should_abort())
            if should_abort
            else lib.ggml_abort_callback()
        )
        lib.llama_set_abort_callback(self._context, ask, ctypes.c_void_p())
        status = lib.llama_process(self._context, lib.LLAMA_PROCESS_TYPE_DECODE, self._batch)
        lib.llama_synchronize(self._context)
        lib.llama_batch_ext_clear(self._batch)
        if status not in (0, _ABORTED):
            raise RuntimeError(f"llama.cpp could not decode: {status} ({first_error()})")
        return bool(status == 0)

    def logits(self, row: int) -> Floats:
        return floats(lib.llama_get_logits_ith(self._context, row), self._vocabulary_size)

    def copy(self, source: int, target: int) -> None:
        """Copy a sequence. No data is copied, because both sequences share the same cache cells."""
        lib.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def cut(self, sequence: int, length: int) -> None:
        if not lib.llama_memory_seq_rm(self._memory, sequence, length or -1, -1):
            raise RuntimeError("llama.cpp could not rewind a sequence")

    def state_size(self, sequence: int) -> int:
        return int(lib.llama_state_seq_get_size(self._context, sequence))

    def export(self, sequence: int) -> Bytes:
        data = np.empty(self.state_size(sequence), np.uint8)
        lib.llama_state_seq_get_data(self._context, _address(data), data.size, sequence)
        return data

    def restore(self, sequence: int, data: Bytes) -> bool:
        return bool(
            lib.llama_state_seq_set_data(self._context, _address(data), data.size, sequence)
        )

    def export_file(self, sequence: int, path: Path) -> bool:
        none = (lib.llama_token * 1)()
        return bool(
            lib.llama_state_seq_save_file(self._context, os.fsencode(path), sequence, none, 0)
        )

    def restore_file(self, sequence: int, path: Path) -> bool:
        none, count = (lib.llama_token * 1)(), ctypes.pointer(ctypes.c_size_t())
        name = os.fsencode(path)
        return bool(lib.llama_state_seq_load_file(self._context, name, sequence, none, 0, count))


def fingerprint(path: Path) -> str:
    """Return a digest that changes when the file does. Hashing all of it would delay each start."""
    status = path.stat()
    digest = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode())
    with path.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek(status.st_size * sample // _SAMPLES)
            digest.update(file.read(4096))
    return digest.hexdigest()[:32]


def floats(pointer: Any, size: int) -> Floats:
    return np.array(np.ctypeslib.as_array(pointer, (size,)), np.float32)


def _added(row: int) -> int:
    if row < 0:
        raise RuntimeError(f"llama.cpp would not add to the batch: {row}")
    return row


def _address(data: Bytes) -> Any:
    return data.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))


_errors: list[bytes] = []


@lib.llama_log_callback  # type: ignore[untyped-decorator]
def on_log(level: int, text: bytes, _: object) -> None:
    if level == _ERROR_LEVEL and not _errors:
        _errors.append(text)


def first_error() -> str:
    return _errors.pop().decode(errors="replace").strip() if _errors else "no reason given"
