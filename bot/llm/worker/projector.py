"""This module wraps llama.cpp's mtmd library, which turns images into embeddings for a model."""

import ctypes
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import llama_cpp as lib
from llama_cpp import mtmd_cpp as mtmd

from bot.llm.hardware import threads
from bot.llm.model import ModelError
from bot.llm.worker import llama
from bot.llm.worker.llama import Floats, Weights

Size = tuple[int, int]
Piece = list[int] | int
"""A piece is either the tokens around an image's tiles, or the number of rows in one tile."""
NODES = 16
"""The encoder checks whether to abort after this many nodes of its graph."""


class Projector:
    def __init__(self, path: Path, weights: Weights) -> None:
        self.fingerprint = llama.fingerprint(path)
        self._width = lib.llama_model_n_embd_inp(weights.pointer)
        self._should_abort: Callable[[], bool] = _never
        self._nodes = itertools.count()
        self._callback = lib.ggml_backend_sched_eval_callback(self._at_node)
        mtmd.mtmd_log_set(llama.on_log, ctypes.c_void_p())
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = lib.llama_supports_gpu_offload()
        params.n_threads = threads()
        params.flash_attn_type = lib.LLAMA_FLASH_ATTN_TYPE_ENABLED
        # Without a warm-up, the encoder allocates its working memory only for the first image.
        params.warmup = False
        params.cb_eval = self._callback
        llama.first_error()
        self._context: Any = mtmd.mtmd_init_from_file(os.fsencode(path), weights.pointer, params)
        if problem := self._find_problem():
            raise ModelError(
                f"its projector {path.name} {problem}. Remove that file to use the model for text."
            )
        self.causal = not mtmd.mtmd_decode_use_non_causal(self._context, None)
        """If false, each row of a tile attends to all the others, so a tile needs one batch."""

    def layout(self, size: Size) -> list[Piece]:
        """Return the pieces that represent any image of this size. This method is thread-safe."""
        with self._chunks(size, None) as chunks:
            return [_piece(chunk) for chunk in chunks]

    def encode(
        self, size: Size, rgb: bytes, piece: int, should_abort: Callable[[], bool]
    ) -> Floats | None:
        """Return one tile's embeddings, or None if `should_abort`, which is polled, stopped it."""
        with self._chunks(size, rgb) as chunks:
            self._should_abort = should_abort
            failed = mtmd.mtmd_encode_chunk(self._context, chunks[piece])
            # The callback is dropped, because it would keep the request in memory.
            self._should_abort = _never
            if failed:
                raise ModelError(f"An image could not be encoded ({llama.first_error()}).")
            count = mtmd.mtmd_input_chunk_get_n_tokens(chunks[piece])
        if should_abort():
            return None
        rows = llama.floats(mtmd.mtmd_get_output_embd(self._context), count * self._width)
        return rows.reshape(count, self._width)

    def _find_problem(self) -> str:
        if not self._context:
            return f"cannot be loaded ({llama.first_error()})"
        if not mtmd.mtmd_support_vision(self._context):
            return "does not take images"
        if mtmd.mtmd_decode_use_mrope(self._context):
            return "needs M-RoPE positions, which only a model server supports"
        # mtmd gives -1 for a framing token that is not in the vocabulary.
        if any(isinstance(piece, list) and min(piece) < 0 for piece in self.layout((64, 64))):
            return "was made for another model"
        return ""

    def _at_node(self, _node: object, asking: bool, _: object) -> bool:
        """Tell ggml whether to pause at a node or, after a pause, whether to go on."""
        return next(self._nodes) % NODES == 0 if asking else not self._should_abort()

    @contextmanager
    def _chunks(self, size: Size, rgb: bytes | None) -> Iterator[list[Any]]:
        pixels: Any = ctypes.cast(ctypes.c_char_p(rgb), ctypes.POINTER(ctypes.c_uint8))
        bitmap: Any = mtmd.mtmd_bitmap_init(*size, pixels)
        chunks: Any = mtmd.mtmd_input_chunks_init()
        try:
            parts: Any = ctypes.pointer(ctypes.pointer(mtmd.mtmd_input_part(None, bitmap)))
            if mtmd.mtmd_tokenize_from_parts(self._context, chunks, parts, 1, False):
                raise ModelError(f"An image could not be prepared ({llama.first_error()}).")
            count = mtmd.mtmd_input_chunks_size(chunks)
            yield [mtmd.mtmd_input_chunks_get(chunks, n) for n in range(count)]
        finally:
            mtmd.mtmd_input_chunks_free(chunks)
            mtmd.mtmd_bitmap_free(bitmap)


def _never() -> bool:
    return False


def _piece(chunk: Any) -> Piece:
    count: int = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
    if mtmd.mtmd_input_chunk_get_type(chunk) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
        return count
    tokens: Any = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.pointer(ctypes.c_size_t()))
    return list(tokens[:count])
