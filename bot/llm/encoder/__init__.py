"""A sentence encoder turns a text into a vector. Texts that mean the same get similar vectors."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


class Encoder(Protocol):
    """An encoder works apart from the chat model, and never waits in that model's queue."""

    @property
    def name(self) -> str:
        """Two vectors can be compared only if they come from encoders of the same name."""

    async def encode(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector for each text, so that a dot product is a cosine.

        Only about the first 80 words of a text count. A long list does not delay other callers.
        This method raises `ModelError` if the encoder fails.
        """


def stack(rows: Sequence[Vectors]) -> Vectors:
    """Return the rows as a matrix of unit vectors. There may be no rows."""
    matrix = np.array(rows, np.float32) if rows else np.zeros((0, 0), np.float32)
    return np.asarray(matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9))
