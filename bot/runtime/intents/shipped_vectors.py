"""The shipped examples' vectors are computed in advance, so that a first start need not wait.

After changing those examples, run `python -m bot.runtime.intents.shipped_vectors`.
"""

import asyncio
from functools import cache

import numpy as np

from bot.bundled import bundled
from bot.llm.encoder import Encoder, Vectors
from bot.llm.encoder.cache import digest
from bot.runtime.agents import shipped
from bot.runtime.agents.schema import Intent
from bot.runtime.intents import request_examples
from bot.runtime.intents.texts import training_texts

ENCODER = "mpnet-multilingual"
FILE = bundled("models") / "example-vectors.npz"


@cache
def load(encoder: str) -> dict[str, Vectors]:
    """Return an encoder's vectors, by the digest of each text. They are not scaled to length 1."""
    if encoder != ENCODER:
        return {}
    with np.load(FILE) as stored:
        rows = stored["vectors"].astype(np.float32)
        return dict(zip(stored["digests"].tolist(), rows, strict=True))


def texts() -> list[str]:
    intents = (each for agent in shipped.agents().values() for each in agent.own.get("intents", ()))
    every = [*map(Intent.model_validate, intents), *request_examples.agent().intents]
    return [text for _, text in training_texts(every)]


async def update(encoder: Encoder) -> None:
    """Encode the texts that are new, and store every vector as 8-bit integers."""
    rows, known = {}, load(ENCODER)
    for text in texts():
        key = digest(text)
        vector = known[key] if key in known else (await encoder.encode([text]))[0]
        rows[key] = np.round(vector * 127 / np.abs(vector).max()).astype(np.int8)
    np.savez_compressed(FILE, digests=[*rows], vectors=[*rows.values()])


if __name__ == "__main__":
    import platformdirs

    from bot.llm.encoder.local import LocalEncoder
    from bot.llm.pull import pull

    path = pull(ENCODER, platformdirs.user_cache_path("sportello") / "models", print)
    asyncio.run(update(LocalEncoder(path, ENCODER)))
