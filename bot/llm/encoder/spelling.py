"""`SpellingEncoder` stands in for a sentence encoder where no model is to be run."""

import re
import zlib
from collections.abc import Sequence

import numpy as np

from bot.llm.encoder import Vectors, stack

WIDTH = 2048


class SpellingEncoder:
    """This `Encoder` hashes a text's character n-grams. It knows no synonyms or translations."""

    name = "spelling"

    async def encode(self, texts: Sequence[str]) -> Vectors:
        return stack([_hashed(text) for text in texts])


def ngrams(text: str) -> set[str]:
    """Return a text's runs of three to five characters. A typo changes only a few of them."""
    words = re.findall(r"\w+|\?", re.sub(r"\d+", "0", text.casefold()))
    line = f" {' '.join(words)} "
    return {line[at : at + size] for size in (3, 4, 5) for at in range(len(line) - size + 1)}


def _hashed(text: str) -> Vectors:
    vector = np.zeros(WIDTH, np.float32)
    for ngram in ngrams(text) or {""}:
        # The hash also gives a sign, so that collisions cancel out.
        sign, column = divmod(zlib.crc32(ngram.encode()) % (2 * WIDTH), WIDTH)
        vector[column] += 1 if sign else -1
    return vector
