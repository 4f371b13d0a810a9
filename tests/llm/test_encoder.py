"""`encoder_reference.jsonl` holds each text's tokens, and the first 48 numbers of its vectors.

The tokens are from the `tokenizers` library. MiniLM's vectors are from its publisher's ONNX file.
mpnet's are from its 32-bit weights, by a NumPy forward pass that also reproduces MiniLM's.
"""

import asyncio
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from bot.cli import models
from bot.cli.settings import Settings
from bot.llm import catalogue, pull
from bot.llm.encoder.cache import CachedEncoder
from bot.llm.encoder.local import LocalEncoder
from bot.llm.encoder.spelling import SpellingEncoder
from bot.llm.hub import HubUnreachable
from bot.llm.model import ModelError

LINES = Path(__file__).with_name("encoder_reference.jsonl").read_text().splitlines()
REFERENCE = [json.loads(line) for line in LINES]
NAMES = [entry.name for entry in catalogue.encoders()]


@pytest.mark.parametrize("encoder_file", NAMES, indirect=True)
def test_tokens_and_vectors_are_those_of_the_original_model(encoder_file):
    from bot.llm.worker.encoder import EncoderContext

    context = EncoderContext(encoder_file)
    for case in REFERENCE:
        assert context.tokens(case["text"]) == case["tokens"]
        vector, expected = context.encode(case["text"]), case[encoder_file.stem]
        assert (vector / np.linalg.norm(vector))[:48] == pytest.approx(expected, abs=0.008)
    assert context.tokens("</s> <s>").count(2) == 1


async def test_a_translation_is_closer_than_the_same_words_with_another_meaning(real_encoder):
    asked, german, other = await real_encoder.encode(
        ["Where is my parcel?", "Wo bleibt mein Paket?", "Where is my invoice?"]
    )
    assert asked @ asked == pytest.approx(1)
    assert asked @ german > asked @ other + 0.1


async def test_any_text_gets_a_vector(real_encoder):
    vectors = await real_encoder.encode(["", "\0", "\ud800", "\ufdfa" * 3000, "word " * 100_000])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert len(await real_encoder.encode([])) == 0


async def test_a_long_list_does_not_delay_a_message_and_can_be_cancelled(real_encoder):
    [expected] = await real_encoder.encode(["hello"])
    book = asyncio.create_task(real_encoder.encode(["A page of a book."] * 10_000))
    await real_encoder.encode(["hello"])
    assert book.cancel()
    assert (await real_encoder.encode(["hello"]))[0] == pytest.approx(expected)


async def test_a_worker_that_hangs_is_replaced(encoder_file, monkeypatch):
    encoder = LocalEncoder(encoder_file, "encoder")
    before = await encoder.encode(["hello"])
    os.kill(encoder._worker.process.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch, pytest.raises(ModelError, match="worker ended"):
        patch.setattr("bot.llm.encoder.local.HANG_SECONDS", 0.1)
        await encoder.encode(["hello"])
    assert await encoder.encode(["hello"]) == pytest.approx(before)


async def test_a_wrong_file_is_named(tmp_path, tiny_model):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF and no more")
    causes = {
        "bad.gguf": "not a usable",
        "no.gguf": "No such",
        tiny_model: "not a sentence encoder",
    }
    for file, cause in causes.items():
        with pytest.raises(ModelError, match=f"{file}.*{cause}"):
            await LocalEncoder(tmp_path / file, "encoder").encode(["hello"])


def test_the_bot_starts_without_the_hub_and_says_what_is_lost(monkeypatch, capsys):
    def unreachable(*_):
        raise HubUnreachable("No connection.")

    monkeypatch.setattr(pull, "pull", unreachable)
    for name in NAMES:
        assert models.encoder(Settings(encoder=name)).name == "spelling"
        assert "No connection. Until the next start" in capsys.readouterr().err


async def test_the_stand_in_forgives_a_typo():
    texts = ["Opening hours?", "openign hours", "Do you ship abroad?", ""]
    asked, typo, other, empty = await SpellingEncoder().encode(texts)
    assert asked @ typo > 0.5 > 0.1 > asked @ other
    assert empty @ empty == pytest.approx(1)


class Counting(SpellingEncoder):
    def __init__(self, name="one"):
        self.name, self.read = name, []

    async def encode(self, texts):
        self.read += texts
        return await super().encode(texts)


async def test_the_cache_reads_a_text_again_only_if_its_vector_is_of_no_use(tmp_path):
    async def read(name="one"):
        vectors = await CachedEncoder(encoder := Counting(name), tmp_path / "v").encode(texts)
        assert vectors == pytest.approx(await SpellingEncoder().encode(texts))
        return sorted(encoder.read)

    texts = ["tea", "coffee", "tea"]
    assert (await read(), await read()) == (["coffee", "tea"], [])
    CachedEncoder(Counting(), tmp_path / "v").forget("tea")
    [file] = (tmp_path / "v").iterdir()
    assert await read() == ["tea"]
    file.write_bytes(file.read_bytes()[:-1])
    assert await read() == ["coffee"]
    assert await read("another") == ["coffee", "tea"]


async def test_a_forgotten_vector_is_not_written_again_by_a_late_caller(tmp_path):
    cache = CachedEncoder(SpellingEncoder(), tmp_path)
    before = await cache.encode(["I am Marta"])
    cache.forget("I am Marta")
    assert np.allclose(await cache.encode(["I am Marta"]), before)
    assert not list(tmp_path.iterdir())
