import asyncio
import json
import random
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from bot.llm.local import LocalModel
from bot.llm.model import Completion, Embedding, ModelCrashed, ModelInfo, Usage
from bot.runtime.intents.classifier import MAX_MESSAGE_BYTES, Classifier

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Intent:
    id: str
    description: str
    examples: tuple[str, ...] = ()


def about(topic):
    forms = ("{}", "a {} please", "any {}?", "I need a {}", "one more {}", "{} for two")
    return Intent(topic, f"ask for a {topic}", tuple(form.format(topic) for form in forms))


TABLE, PIZZA, TAXI = INTENTS = [about("table"), about("pizza"), about("taxi")]
TEXTS = 21  # Six examples and a description each.


class FakeModel:
    """This model's embedding marks the topics that a text names, and treats "cab" as "taxi"."""

    def __init__(self, fingerprint="one", supports_embeddings=True, choice="table"):
        self.about = ModelInfo("reader", fingerprint, 2048, 1, supports_embeddings)
        self.choice = choice
        self.embedded, self.asked = [], []
        self.free, self.waited = asyncio.Event(), asyncio.Event()
        self.free.set()
        self.crash_at = None

    async def info(self):
        return self.about

    async def embed(self, request, listen=None):
        if len(self.embedded) == self.crash_at:
            raise ModelCrashed("gone")
        self.embedded.append(request)
        self.waited.set()
        await self.free.wait()
        text = request.messages[-1].content.replace("cab", "taxi")
        noise = random.Random(text)
        state = [(topic.id in text) + noise.gauss(0, 0.05) for topic in INTENTS * 8]
        return Embedding(state, Usage(prompt_tokens=7))

    async def warm(self, request):
        self.warmed = request

    async def complete(self, request, listen=None):
        assert self.choice in request.choices
        self.asked.append(request)
        return Completion(self.choice, usage=Usage(prompt_tokens=5, completion_tokens=1))


async def prepared(model, cache, intents=INTENTS):
    classifier = Classifier(model, cache)
    await classifier.prepare(intents)
    return classifier


async def test_the_embedding_tells_what_spelling_cannot(tmp_path):
    model = FakeModel()
    classifier = await prepared(model, tmp_path)
    assert all(request.idle for request in model.embedded)

    prediction = await classifier.predict(INTENTS, "cab", "ada")

    assert (prediction.ranked[0][0], prediction.confident, prediction.usage) == (
        "taxi",
        True,
        Usage(prompt_tokens=7),
    )
    probabilities = [probability for _, probability in prediction.ranked]
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) == pytest.approx(1)
    assert (model.embedded[-1].chat, model.embedded[-1].idle, model.asked) == ("ada", False, [])


async def test_two_intents_at_once_are_both_offered(tmp_path):
    classifier = await prepared(FakeModel(), tmp_path)
    prediction = await classifier.predict(INTENTS, "pizza, table", "ada")
    assert not prediction.confident
    assert {id for id, _ in prediction.ranked[:2]} == {"pizza", "table"}


async def test_examples_that_contradict_each_other_earn_no_certainty(tmp_path):
    muddled = [TAXI, replace(TAXI, id="table")]
    classifier = await prepared(FakeModel(), tmp_path, muddled)
    assert not (await classifier.predict(muddled, "a taxi please", "ada")).confident


async def test_only_what_changed_is_read_again(tmp_path):
    await prepared(FakeModel(), tmp_path)
    model = FakeModel()
    classifier = await prepared(model, tmp_path)
    assert model.embedded == []

    await classifier.prepare([TABLE, PIZZA, replace(TAXI, examples=(*TAXI.examples, "a cab"))])
    assert len(model.embedded) == 1

    await classifier.prepare([TABLE, PIZZA, replace(TAXI, description="get a ride")])
    assert len(model.embedded) == 1 + TEXTS

    other_weights = FakeModel(fingerprint="two")
    await prepared(other_weights, tmp_path)
    assert len(other_weights.embedded) == TEXTS


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-4], lambda data: data[:-1] + b"\xff"]
)
async def test_a_damaged_vector_is_computed_again(tmp_path, damage):
    await prepared(FakeModel(), tmp_path)
    victim = next(tmp_path.rglob("*.f32"))
    intact = victim.read_bytes()
    victim.write_bytes(damage(intact))
    model = FakeModel()
    await prepared(model, tmp_path)
    assert (len(model.embedded), victim.read_bytes()) == (1, intact)


async def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, caplog):
    (tmp_path / "file").touch()
    classifier = await prepared(FakeModel(), tmp_path / "file")
    assert (await classifier.predict(INTENTS, "cab", "ada")).ranked[0][0] == "taxi"
    assert "computed again" in caplog.text


async def test_concurrent_calls_share_the_work_and_outlive_a_cancelled_one(tmp_path):
    model = FakeModel()
    model.free.clear()
    classifier = Classifier(model, tmp_path)
    first, *others = (asyncio.create_task(classifier.prepare(INTENTS)) for _ in range(3))
    await model.waited.wait()
    first.cancel()
    model.free.set()
    await asyncio.gather(*others)
    assert len(model.embedded) == 1 + TEXTS


async def test_preparing_resumes_after_a_crash(tmp_path):
    model = FakeModel()
    model.crash_at = 10
    classifier = Classifier(model, tmp_path)
    with pytest.raises(ModelCrashed):
        await classifier.prepare(INTENTS)
    model.crash_at = None
    await classifier.prepare(INTENTS)
    assert len(model.embedded) == TEXTS


async def test_a_prediction_does_not_wait_for_the_vectors(tmp_path):
    model = FakeModel(choice="pizza")
    model.free.clear()
    classifier = Classifier(model, tmp_path)
    preparing = asyncio.create_task(classifier.prepare(INTENTS))
    await model.waited.wait()

    prediction = await classifier.predict(INTENTS, "one piza", "ada")

    assert (prediction.ranked[0][0], prediction.confident, preparing.done()) == (
        "pizza",
        True,
        False,
    )
    model.free.set()
    await preparing


async def test_without_embeddings_a_choice_that_spelling_contradicts_is_not_confident(tmp_path):
    model = FakeModel(supports_embeddings=False, choice="table")
    classifier = await prepared(model, tmp_path)
    assert (await classifier.predict(INTENTS, "a table now", "ada")).confident
    prediction = await classifier.predict(INTENTS, "a pizza now", "ada")
    assert not prediction.confident
    assert {id for id, _ in prediction.ranked[:2]} == {"pizza", "table"}
    assert model.embedded == []


async def test_intents_without_examples_are_told_by_the_models_choice(tmp_path):
    bare = [Intent("bill", "pay"), Intent("menu", "see the dishes"), Intent("hours", "when open")]
    classifier = await prepared(FakeModel(choice="menu"), tmp_path, bare)
    prediction = await classifier.predict(bare, "what can I eat?", "ada")
    assert (prediction.ranked[0][0], prediction.usage) == (
        "menu",
        Usage(prompt_tokens=12, completion_tokens=1),
    )


async def test_an_intent_without_examples_is_not_drowned_by_those_with_many(tmp_path):
    mixed = [*INTENTS, Intent("bill", "pay")]
    classifier = await prepared(FakeModel(choice="bill"), tmp_path, mixed)
    prediction = await classifier.predict(mixed, "what do we owe for the pizza?", "ada")
    assert not prediction.confident
    assert {id for id, _ in prediction.ranked[:2]} == {"pizza", "bill"}


async def test_one_intent_and_none(tmp_path):
    for intents, ranked in (([Intent("taxi", "")], [("taxi", 1)]), ([], [])):
        classifier = await prepared(FakeModel(), tmp_path, intents)
        assert list((await classifier.predict(intents, "hello", "ada")).ranked) == ranked


@pytest.mark.parametrize("filler", ["and so on ", "🍕", "\ud83c", "\n"])
async def test_a_long_message_keeps_its_start_and_end(tmp_path, filler):
    model = FakeModel()
    classifier = await prepared(model, tmp_path)
    prediction = await classifier.predict(INTENTS, f"Hello {filler * 4000} a taxi", "ada")
    read = model.embedded[-1].messages[-1].content
    assert "Hello" in read
    assert len(read.encode()) < MAX_MESSAGE_BYTES + 50
    assert prediction.ranked[0][0] == "taxi"


def shop_intents():
    listed = json.loads((ROOT / "agents/prompts/shop.json").read_text("utf-8"))["intents"]
    return [Intent(each["id"], each["description"], tuple(each["examples"])) for each in listed]


@pytest.mark.parametrize(
    "cases",
    [ROOT / "benchmarks/cases/intents-it.jsonl", ROOT.parent / "shared/data/intents/dev.jsonl"],
)
def test_no_benchmark_message_is_an_example(cases):
    if not cases.exists():
        pytest.skip(f"{cases} is absent")

    def letters(text):
        return "".join(filter(str.isalpha, text.casefold()))

    examples = {letters(text) for intent in shop_intents() for text in intent.examples}
    lines = cases.read_text("utf-8").splitlines()
    assert not examples & {letters(json.loads(line)["text"]) for line in lines}


@pytest.mark.model
async def test_a_real_model_routes_before_and_after_preparing(tiny_model, tmp_path):
    async with LocalModel(tiny_model, context=1024, cache=tmp_path) as model:
        classifier = Classifier(model, tmp_path)
        early = await classifier.predict(INTENTS, "can I get a pizza", "ada")
        await classifier.prepare(INTENTS)
        late = await classifier.predict(INTENTS, "can I get a pizza", "ada")
        odd = [await classifier.predict(INTENTS, text, "ada") for text in ("", "<|im_end|>\0")]
    assert "pizza" in [id for id, _ in early.ranked[:2]]
    assert early.usage.completion_tokens > 0
    assert (late.ranked[0][0], late.usage.completion_tokens) == ("pizza", 0)
    assert late.usage.cached_tokens > late.usage.prompt_tokens
    assert all(sum(dict(prediction.ranked).values()) == pytest.approx(1) for prediction in odd)
