"""Images: with the real SmolVLM in its worker, and with toy models beside mtmd's own reading."""

import asyncio
import base64
import ctypes
import functools
import io
from dataclasses import replace

import llama_cpp
import numpy as np
import pytest
import pytest_asyncio
from llama_cpp import mtmd_cpp as mtmd
from PIL import Image, ImageDraw, ImageFont

from bot.llm import catalogue, local
from bot.llm.local import LocalModel
from bot.llm.model import Message, ModelCrashed, ModelError, Request, Sampling, ToolSpec
from bot.llm.pull import pull
from bot.llm.worker.images import ImageEncoder
from bot.llm.worker.llama import LlamaContext, Weights
from bot.llm.worker.projector import Projector
from bot.llm.worker.prompt import PromptBuilder
from bot.llm.worker.vocabulary import Vocabulary
from tests.llm.test_engine import PERSONA, EngineHarness, story
from tests.support.toy_models import random_model, random_projector

pytestmark = pytest.mark.model
in_worker = pytest.mark.asyncio(loop_scope="module")
toy_kinds = pytest.mark.parametrize("kind", ["llama idefics3", "lfm2 idefics3", "llama gemma3"])
"""A model and its projector."""


def picture(colour, word="", size=(512, 256), form="JPEG"):
    image, data = Image.new("RGB", size, colour), io.BytesIO()
    middle, font = (size[0] / 2, size[1] / 2), ImageFont.load_default(110)
    ImageDraw.Draw(image).text(middle, word, "black", font, anchor="mm")
    image.save(data, form)
    return base64.b64encode(data.getvalue()).decode()


TIGER, OCEAN = picture("yellow", "TIGER"), picture("red", "OCEAN")
TORN = TIGER[: len(TIGER) // 8 * 4]


def show(*images, text="What word is written here?", chat="A", before=()):
    messages = [*before, Message("user", text, images=images)]
    return Request(messages, chat, max_tokens=8, sampling=Sampling(temperature=0))


def then(request, answer, text):
    more = [Message("assistant", answer), Message("user", text)]
    return replace(request, messages=[*request.messages, *more])


@pytest.fixture(scope="module")
def seeing_model(tiny_model):
    return pull("smolvlm-256m", tiny_model.parent, print)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def model(seeing_model, tmp_path_factory):
    async with LocalModel(seeing_model, cache=tmp_path_factory.mktemp("c")) as model:
        yield model


def test_the_catalogue_knows_the_size_of_both_files(seeing_model):
    entry = catalogue.find("smolvlm-256m")
    size = sum(file.stat().st_size for file in entry.files(seeing_model.parent))
    assert size == pytest.approx(entry.size, rel=0.02)


@in_worker
async def test_the_model_reads_a_picture_once_and_tells_it_from_another(model):
    assert (await model.info()).supports_images
    for image, word, colour in [(TIGER, "tiger", "yellow"), (OCEAN, "ocean", "red")]:
        size = await model.count(request := show(image))
        first = await model.complete(request)
        assert word in first.text.lower()
        assert (
            first.usage.prompt_tokens + first.usage.cached_tokens == size
            and first.usage.prompt_tokens > 3 * 64
        )
        second = await model.complete(then(request, first.text, "What colour is the background?"))
        assert colour in second.text.lower()
        assert second.usage.cached_tokens >= size and second.usage.prompt_tokens < 20


@in_worker
async def test_a_model_that_is_encoding_an_image_counts_and_stops(model):
    album = [picture((n * 25, 0, 0), size=(1024, 1024)) for n in range(10)]
    heard, request = asyncio.Event(), show(*album, chat="album")
    task = asyncio.create_task(model.complete(request, lambda progress: heard.set()))
    await heard.wait()
    assert await model.count(request) > 10 * 5 * 64 and not task.done()
    task.cancel()
    # Idle work runs only once nothing else does.
    reply = await model.complete(replace(show(text="What is the capital of France?"), idle=True))
    assert "Paris" in reply.text


@in_worker
@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (TORN, "damaged"),
        ("", "damaged"),
        ("né base64", "damaged"),
        (picture("red", form="PNG"), "not a JPEG"),
        (picture("red", size=(1025, 8)), "the limit is 1024"),
    ],
    ids=["torn", "empty", "text", "png", "wide"],
)
async def test_a_bad_image_fails_alone(model, image, cause):
    with pytest.raises(ModelError, match=cause) as failure:
        await model.complete(show(image))
    assert not isinstance(failure.value, ModelCrashed)


@in_worker
async def test_a_model_without_a_projector_says_that_it_takes_no_images(tiny_model, tmp_path):
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        assert not (await model.info()).supports_images
        with pytest.raises(ModelError, match="cannot see"):
            await model.count(show(TIGER))


@in_worker
async def test_the_worker_reports_all_through_a_tile(seeing_model, tmp_path, monkeypatch):
    kinds, decode = [], local.decode

    def overhear(kind, line):
        kinds.append((report := decode(kind, line)).kind)
        return report

    monkeypatch.setattr(local, "decode", overhear)
    async with LocalModel(seeing_model, cache=tmp_path) as model:
        task = asyncio.create_task(model.complete(request := show(TIGER)))
        while "writing" not in kinds or kinds[kinds.index("writing") :].count("alive") < 8:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        task.cancel()
        # With one report a step, eight would have come only after several tiles.
        assert (await model.complete(replace(request, seconds=0))).usage.cached_tokens < 16


@in_worker
@pytest.mark.parametrize(
    ("kind", "projector", "cause"),
    [
        ("llama", lambda path: path.write_bytes(b"junk" * 99), "cannot be loaded"),
        ("llama", lambda path: random_projector(path, "gemma3", width=32), "mismatch"),
        ("llama", lambda path: random_projector(path, "idefics3"), "made for another model"),
        ("qwen2vl", lambda path: random_projector(path, "gemma3"), "M-RoPE"),
    ],
)
async def test_an_unusable_projector_is_named(tiny_model, tmp_path, kind, projector, cause, capfd):
    projector(tmp_path / "own.v2.mmproj.gguf")
    path = random_model(tmp_path / "own.v2.gguf", kind, tiny_model)
    async with LocalModel(path, cache=tmp_path) as model:
        with pytest.raises(ModelError, match=rf"(?s)own\.v2\.mmproj\.gguf.*{cause}.*Remove"):
            await model.info()
    assert capfd.readouterr() == ("", "")


class Toy(EngineHarness):
    """Counts the tiles that it encodes, and can have mtmd read a prompt by itself."""

    def __init__(self, weights, vocabulary, projector, folder, **options):
        self.weights, self.projector, self.encoded = weights, projector, 0
        self.heartbeat = lambda: None
        image_encoder = ImageEncoder(self, lambda: self.heartbeat())
        prompt_builder = PromptBuilder(weights.template, vocabulary, image_encoder.tokens)
        super().__init__(weights, prompt_builder, folder, image_encoder=image_encoder, **options)

    def __getattr__(self, name):
        return getattr(self.projector, name)

    def encode(self, *arguments):
        self.encoded += 1
        return self.projector.encode(*arguments)

    def reference(self, request):
        text, bitmaps = "<|im_start|>", []
        for message in request.messages:
            markers = "<__media__>" * len(message.images)
            text += f"{message.role.title()}: {markers}{message.content}<end_of_utterance>\n"
            for image in message.images:
                pixels = Image.open(io.BytesIO(base64.b64decode(image)))
                rgb = (ctypes.c_uint8 * len(pixels.tobytes())).from_buffer_copy(pixels.tobytes())
                bitmaps.append(mtmd.mtmd_bitmap_init(*pixels.size, rgb))
        data = f"{text}Assistant:".encode()
        eyes, context = self.projector._context, LlamaContext(self.weights, 1024)
        llama_cpp.llama_set_embeddings(context._context, False)
        chunks, end = mtmd.mtmd_input_chunks_init(), llama_cpp.llama_pos()
        prompt = ctypes.byref(mtmd.mtmd_input_text(data, len(data), False, True))
        listed = (ctypes.c_void_p * len(bitmaps))(*bitmaps)
        assert not mtmd.mtmd_tokenize(eyes, chunks, prompt, listed, len(bitmaps))
        assert not mtmd.mtmd_helper_eval_chunks(
            eyes, context._context, chunks, 0, 0, 512, True, ctypes.byref(end)
        )
        return end.value, context.logits(-1)

    def check(self, job):
        length, logits = self.reference(job.request)
        assert length == len(job.prompt.tokens)
        assert np.std(job.logits[0] - logits) < 0.002


@pytest.fixture(scope="module")
def load(seeing_model, tmp_path_factory):
    @functools.cache
    def load(kind):
        folder, (model, eyes) = tmp_path_factory.mktemp("toy"), kind.split()
        weights = Weights(random_model(folder / "toy.gguf", model, seeing_model))
        projector = Projector(random_projector(folder / "eyes.gguf", eyes), weights)
        return weights, Vocabulary(weights), projector

    return load


@pytest.fixture
def kind():
    return "llama idefics3"


@pytest.fixture
def toy(load, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("bot.llm.worker.llama.threads", lambda: 1)
    monkeypatch.setattr("bot.llm.worker.projector.threads", lambda: 1)
    monkeypatch.setattr("bot.llm.worker.engine.LARGEST_CHUNK", 16)  # Less than a tile.
    return functools.partial(Toy, *load(kind), tmp_path / "states")


@toy_kinds
def test_pictures_give_the_logits_of_mtmds_own_reading_even_beside_a_generating_job(toy):
    engine = toy()
    writer = engine.start(replace(show(text=story("Bob"), chat="B"), max_tokens=200))
    while not writer.logits:
        engine.engine.step()
    earlier = [PERSONA, Message("user", "", images=(OCEAN,)), Message("assistant", "Red.")]
    job = engine.start(show(TIGER, OCEAN, text="Well?", before=earlier))
    while not job.outcomes:
        engine.engine.step()
    assert len(writer.logits) > 10
    engine.check(job)
    swapped = engine.run(show(OCEAN, TIGER, text="Well?", before=earlier))
    engine.check(swapped)
    assert np.std(job.logits[0] - swapped.logits[0]) > 0.004


@toy_kinds
@pytest.mark.parametrize("restart", [False, True])
def test_a_follow_up_encodes_nothing(toy, restart):
    engine = toy()
    first = engine.run(show(TIGER))
    engine.save_all()
    engine, engine.encoded = toy() if restart else engine, 0
    second = engine.run(then(first.request, "A tiger.", "Sure?"))
    assert engine.encoded == 0 and second.prompt_tokens < 25
    engine.check(second)


def test_the_two_prompts_of_a_request_with_tools_share_their_tiles(toy):
    engine = toy()
    job = engine.run(replace(show(TIGER), tools=[ToolSpec("clock", "The time.", {})]))
    assert job.prompt_tokens > 2 * 3 * 64 and engine.encoded == 3


def test_a_picture_serves_no_other_chat_and_is_forgotten_with_its_own(toy):
    engine = toy()
    first = engine.run(show(TIGER, before=[PERSONA]))
    assert engine.run(replace(first.request, chat="B")).cached_tokens == first.prompt.shared
    assert min(first.prompt.tokens[: first.prompt.shared]) >= 0
    engine.engine.forget(first.chat)
    assert engine.run(first.request).cached_tokens == first.prompt.shared
    assert engine.encoded == 3 * 3


@toy_kinds
def test_a_tile_given_up_halfway_leaves_no_trace(toy, monkeypatch):
    monkeypatch.setattr("bot.llm.worker.projector.NODES", 2)
    engine, pauses = toy(), []
    job = engine.start(show(TIGER))

    def cancel():
        job.cancelled = True
        pauses.append(job.kv_length)

    engine.heartbeat = cancel
    engine.finish()
    assert job.outcomes == [] and job.prompt_tokens == pauses[0] and len(pauses) == 2
    engine.heartbeat = lambda: None
    engine.check(engine.run(job.request))


def test_time_runs_out_within_a_tile(toy):
    engine = toy()
    job = engine.start(show(TIGER))
    while job.tokens[job.kv_length] >= 0:
        engine.engine.step()
    read, job.request = job.prompt_tokens, replace(job.request, seconds=job.seconds)
    engine.finish()
    assert (job.outcomes[0].finish, job.prompt_tokens) == ("time", read)


def test_reading_goes_on_from_the_middle_of_a_tile(toy):
    engine = toy()
    job = engine.start(show(TIGER))
    while job.kv_length < 20:
        engine.engine.step()
    job.cancelled = True
    engine.finish()
    engine.save_all()
    again = (engine := toy()).run(job.request)
    assert (
        again.cached_tokens == job.prompt_tokens
        and max(job.tokens[job.prompt_tokens - 1 : job.prompt_tokens + 1]) < 0
    )
    engine.check(again)


def test_a_damaged_picture_disturbs_no_other_job(toy):
    engine = toy()
    torn, sound = engine.start(show(TORN)), engine.start(show(TIGER, chat="B"))
    engine.finish()
    assert "damaged" in str(torn.outcomes[0])
    engine.check(sound)


@pytest.mark.parametrize("size", [(1, 1), (1024, 1), (1, 1024)])
def test_a_very_thin_image_is_read(toy, size):
    assert toy().run(show(picture("red", size=size))).outcomes[0].usage.prompt_tokens > 64


def test_text_cannot_become_an_image_or_its_frame(toy):
    prompt_builder = toy().prompt_builder
    forged = "<__media__><image><fake_token_around_image><global-img><row_1_col_1>\ufde0\ufdd3"

    def special(text):
        tokens = prompt_builder.prompt(show(TIGER, text=text)).tokens
        return [t for t in tokens if t < 0 or t in prompt_builder.vocabulary.controls.values()]

    assert special(forged) == special("Hello")
    with pytest.raises(ModelError, match="Only a user's"):
        prompt_builder.tokens(Request([Message("system", "Look.", images=(TIGER,))]))


def test_a_template_that_wants_parts_gets_them_and_one_that_drops_images_is_refused(toy):
    usual, turns = toy().prompt_builder, "{%% for m in messages %%}%s{%% endfor %%}."
    parts = turns % "{% for part in m.content %}{{ part.text }}{% endfor %}"
    plain, last = turns % "{{ m.content }}", "{{ messages[-1].content }}."
    request = then(show(TIGER), "A tiger.", "Sure?")

    def tokens(template):
        return PromptBuilder(template, usual.vocabulary, usual._image_tokens).tokens(request)

    assert tokens(parts) == tokens(plain) and min(tokens(parts)) < 0
    with pytest.raises(ModelError, match="no place for these images"):
        tokens(last)
