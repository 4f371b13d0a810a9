"""This module puts images into prompts.

A projector cuts an image into tiles, and encodes each tile as rows of embeddings, which the model
evaluates in place of tokens. In a prompt, each row is represented by a negative number that is
built from the image's hash, the tile and the row. Prefix matching and snapshots can therefore treat
images like any other tokens.
"""

import base64
import functools
import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from PIL import Image

from bot.llm.model import ModelError, Request
from bot.llm.worker.llama import BATCH, Floats
from bot.llm.worker.projector import Projector, Size

SHORTEST_SIDE, LONGEST_SIDE = 32, 1024
TILE_CACHE_BYTES = 32 << 20
"""Encoded tiles are cached up to this size, for the next chunk and a request's second prompt."""
_BASE = 1 << 16


class ImageEncoder:
    def __init__(self, projector: Projector, heartbeat: Callable[[], None]) -> None:
        """`heartbeat` is called repeatedly while a tile is encoded, which may take minutes."""
        self._projector, self._heartbeat = projector, heartbeat
        self.causal = projector.causal
        self._layout = functools.lru_cache(256)(projector.layout)
        self._tile_cache: dict[tuple[str, int], Floats] = {}
        """The keys are pairs of chat and tile, oldest first."""

    def tokens(self, image: str) -> list[int]:
        """Return the placeholder tokens for an image. Only the image's header is decoded."""
        with _opened(image) as picture:
            size = _size(picture)
        tokens, identity = [], _identity(image)
        for number, piece in enumerate(self._layout(size)):
            if isinstance(piece, list):
                tokens += piece
            elif piece > BATCH and not self.causal:
                raise ModelError(f"An image takes {piece} tokens at once; the limit is {BATCH}.")
            else:
                first = (identity * _BASE + number) * _BASE
                tokens += [~(first + row) for row in range(piece)]
        return tokens

    def fit(self, chunk: list[int], tokens: list[int], start: int) -> list[int]:
        """Adjust a chunk so that it holds either only text or only rows of one tile.

        The chunk begins at index `start` of `tokens`. For a non-causal model, a chunk of rows is
        extended to the whole tile.
        """
        if chunk and chunk[0] < 0 and not self.causal:
            chunk = tokens[start:]
        return list(takewhile(lambda token: _tile(token) == _tile(chunk[0]), chunk))

    def rows(
        self, chat: str, request: Request, chunk: list[int], should_abort: Callable[[], bool]
    ) -> Floats | None:
        """Return the embeddings for a chunk of one tile, or None if encoding was aborted."""
        tile, first = divmod(~chunk[0], _BASE)
        if (chat, tile) not in self._tile_cache:
            if (rows := self._encode(request, tile, should_abort)) is None:
                return None
            while (
                self._tile_cache
                and sum(r.nbytes for r in self._tile_cache.values()) > TILE_CACHE_BYTES
            ):
                del self._tile_cache[next(iter(self._tile_cache))]
            self._tile_cache[chat, tile] = rows
        return self._tile_cache[chat, tile][first : first + len(chunk)]

    def forget(self, chat: str) -> None:
        self._tile_cache = {key: rows for key, rows in self._tile_cache.items() if key[0] != chat}

    def _encode(
        self, request: Request, tile: int, should_abort: Callable[[], bool]
    ) -> Floats | None:
        def pause() -> bool:
            self._heartbeat()
            return should_abort()

        identity, piece = divmod(tile, _BASE)
        images = (image for message in request.messages for image in message.images)
        with _opened(next(image for image in images if _identity(image) == identity)) as picture:
            size = _size(picture)
            rgb = picture.convert("RGB").resize(size).tobytes()
        return self._projector.encode(size, rgb, piece, pause)


def _tile(token: int) -> int | None:
    return ~token // _BASE if token < 0 else None


def _identity(image: str) -> int:
    return int.from_bytes(hashlib.sha256(image.encode()).digest()[:16])


def _size(picture: Image.Image) -> Size:
    """Return the size to encode. A very thin image is stretched, or mtmd could scale it to zero."""
    if (side := max(picture.size)) > LONGEST_SIDE:
        raise ModelError(f"An image has a side of {side} pixels; the limit is {LONGEST_SIDE}.")
    return max(picture.width, SHORTEST_SIDE), max(picture.height, SHORTEST_SIDE)


@contextmanager
def _opened(image: str) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(base64.b64decode(image)), formats=["JPEG"]) as picture:
            yield picture
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ModelError("An image is damaged, or is not a JPEG.") from error
