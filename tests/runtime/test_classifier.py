import asyncio

import numpy as np
import pytest

from bot.llm.encoder import stack
from bot.llm.encoder.cache import digest
from bot.llm.encoder.spelling import SpellingEncoder
from bot.llm.local import LocalModel
from bot.llm.model import Message, ModelCrashed, ModelError, ModelUnavailable, Request
from bot.llm.queue import Queue
from bot.outages import OutageMonitor
from bot.runtime.agents import shipped
from bot.runtime.agents.schema import Agent, Intent
from bot.runtime.intents import second_opinion, shipped_vectors
from bot.runtime.intents.classifier import Classifier
from tests.support.scripted import Held, ScriptedModel

TOPICS = "table", "pizza", "taxi"
FORMS = "I want a {}", "a {} please", "one {} now", "get me a {}", "need a {}", "{} for two"
UNSURE = "pizza, table"


def intent(topic, **changes):
    examples = [form.format(topic) for form in FORMS]
    usual = {"id": topic, "name": topic, "description": f"get a {topic}", "examples": examples}
    return Intent(**usual | changes)


def agent(*intents):
    return Agent(id="a", name="A", file="a", prompt="", intents=intents or [*map(intent, TOPICS)])


class TopicEncoder:
    """This encoder's vector marks the topics that a text names, and treats "cab" as "taxi"."""

    name = "topics"

    def __init__(self):
        self.read, self.broken, self.go = [], False, asyncio.Event()
        self.go.set()

    async def encode(self, texts):
        await self.go.wait()
        if self.broken:
            raise ModelError("The encoder is broken.")
        self.read += filter(None, texts)
        plain = [text.replace("cab", "taxi") for text in texts]
        return stack([[1, *(topic in text for topic in TOPICS)] for text in plain])


class Rig:
    def __init__(self, cache, encoder=None, model=None):
        self.model, self.encoder = model or ScriptedModel(), encoder or TopicEncoder()
        self.outages = OutageMonitor()
        self.queue = Queue(self.model, outages=self.outages)
        self.classifier = Classifier(self.queue, self.encoder, cache, self.outages)

    async def predict(self, text, of=None, hints=None):
        await self.classifier.prepare(of or agent())
        return await self.classifier.predict(of or agent(), text, "ada", hints)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def verdict(prediction):
    return prediction.ranked[0][0], prediction.confident


async def test_an_email_address_alone_has_no_intent(rig):
    assert not (await rig.predict("taxi@example.com")).confident and rig.model.requests == []


async def test_meaning_tells_what_spelling_cannot_and_the_chat_model_is_not_asked(rig):
    prediction = await rig.predict("cab")
    assert verdict(prediction) == ("taxi", True) and rig.model.requests == []
    probabilities = [probability for _, probability in prediction.ranked]
    assert sum(probabilities) == pytest.approx(1)
    assert probabilities == sorted(probabilities, reverse=True)


@pytest.mark.parametrize("opinion", ["pizza", "table"])
async def test_the_chat_model_decides_what_is_unsure(rig, opinion):
    rig.model.replies = [opinion]
    assert (await rig.predict(UNSURE)).ranked[0][0] == opinion
    [request], [warmed] = rig.model.requests, rig.model.warmed
    assert (request.chat, request.messages[0], warmed.idle) == ("ada", warmed.messages[0], True)


async def test_the_chat_model_names_an_intent_by_its_keyword(rig):
    rig.model.replies = ["food"]
    named = agent(intent("table"), intent("pizza", keyword="food"))
    assert (await rig.predict(UNSURE, named)).ranked[0][1] > 0.7


async def test_a_busy_chat_model_is_not_waited_for(rig):
    await rig.classifier.prepare(agent())
    rig.model.replies = [held := Held()]
    other = asyncio.create_task(rig.queue.complete(Request([Message("user", "A story")], "bo")))
    await held.started.wait()
    prediction = await rig.classifier.predict(agent(), UNSURE, "ada")
    assert {name for name, _ in prediction.ranked[:2]} == {"pizza", "table"}
    assert not prediction.confident and len(rig.model.requests) == 1
    held.released.set()
    await other


async def test_a_chat_model_that_has_not_read_the_intents_is_not_waited_for(rig):
    assert not (await rig.classifier.predict(agent(), UNSURE, "ada")).confident
    assert rig.model.requests == []


@pytest.mark.parametrize("failure", [ModelUnavailable("Down."), ModelCrashed("Gone."), "hang"])
async def test_a_failing_chat_model_is_tried_once(rig, monkeypatch, failure):
    monkeypatch.setattr(second_opinion, "PATIENCE_SECONDS", 0.2)
    rig.model.default = Held() if failure == "hang" else failure
    for _ in range(3):
        assert not (await rig.predict(UNSURE)).confident
    assert len(rig.model.requests) == 1 and "model" in rig.outages.failing


async def test_weights_and_hints_settle_a_tie_but_not_a_clear_message(rig):
    for favoured in "pizza", "table":
        assert (await rig.predict(UNSURE, hints={favoured: 6})).ranked[0][0] == favoured
        common = agent(*(intent(x, weight=6 if x == favoured else 1) for x in TOPICS))
        assert (await rig.predict(UNSURE, common)).ranked[0][0] == favoured
    assert verdict(await rig.predict("a taxi please", hints={"pizza": 6})) == ("taxi", True)


async def test_examples_that_contradict_each_other_give_no_confidence(rig):
    muddled = agent(
        intent("table"), intent("taxi"), intent("cab", examples=intent("taxi").examples)
    )
    assert not (await rig.predict("a taxi please", muddled)).confident


async def test_an_intent_without_examples_is_found_by_the_chat_model(rig):
    bare = agent(intent("bill", examples=[]), intent("menu", examples=[]))
    rig.model.replies = ["menu"]
    assert verdict(await rig.predict("what can I eat?", bare)) == ("menu", True)


async def test_each_example_is_encoded_once_until_it_is_forgotten(rig, tmp_path):
    await rig.classifier.prepare(agent())
    later = Rig(tmp_path)
    more = agent(intent("table"), intent("pizza"), intent("taxi", examples=["a  cab\n"]))
    await asyncio.gather(*(later.classifier.prepare(each) for each in (agent(), more, more)))
    assert later.encoder.read == ["a cab"]
    later.classifier.forget("a  cab\n")
    assert not list(tmp_path.glob(f"*/{digest('a cab')}*"))
    await later.classifier.prepare(more)
    assert later.encoder.read == ["a cab", "a cab"]


async def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert verdict(await Rig(tmp_path / "file").predict("cab")) == ("taxi", True)


async def test_spelling_decides_while_the_examples_are_being_read(rig, monkeypatch):
    monkeypatch.setattr("bot.runtime.intents.classifier.FIT_SECONDS", 0)
    rig.encoder.go.clear()
    assert (await rig.classifier.predict(agent(), "one piza", "ada")).ranked[0][0] == "pizza"
    rig.encoder.go.set()
    assert verdict(await rig.predict("cab")) == ("taxi", True)


async def test_spelling_decides_while_the_encoder_fails_and_the_failure_is_reported(rig):
    for _ in "before the fit", "after the fit":
        rig.encoder.broken = True
        assert (await rig.predict("one piza")).ranked[0][0] == "pizza"
        assert rig.outages.failing["encoder"].cause == "The encoder is broken."
        rig.encoder.broken = False
        assert verdict(await rig.predict("cab")) == ("taxi", True)
        assert not rig.outages.failing


@pytest.mark.parametrize("filler", ["word ", "😀", "\ud800"])
async def test_only_the_ends_of_one_endless_sentence_are_read(rig, filler):
    prediction = await rig.predict(f"A pizza {filler * 4000} or a table")
    assert {name for name, _ in prediction.ranked[:2]} == {"pizza", "table"}
    for read in rig.encoder.read[-1], rig.model.requests[-1].messages[-1].content:
        assert read.startswith("A pizza") and read.endswith("a table") and len(read.encode()) < 450


@pytest.mark.parametrize("repeats", [8, 25])
async def test_a_request_in_the_middle_of_a_long_message_is_read(rig, repeats):
    chatter = "We have had such lovely weather. " * repeats
    assert verdict(await rig.predict(f"{chatter}Get me a taxi. {chatter}")) == ("taxi", True)
    assert rig.encoder.read[-1].count("Get me a taxi.") == 1


async def test_a_message_that_is_the_owners_example_is_decided_by_it(tmp_path):
    shop = Agent(**shipped.agents()["shop"].entry | shipped.agents()["shop"].own)
    [invoice] = (each for each in shop.intents if each.id == "invoice")
    mine = intent("bills", examples=[invoice.examples[0]])
    rig = Rig(tmp_path, SpellingEncoder())
    prediction = await rig.predict(invoice.examples[0].upper() + "!", agent(invoice, mine))
    assert verdict(prediction) == ("bills", True) and not rig.model.requests


async def test_the_earlier_examples_decide_while_a_new_one_is_being_read(rig, monkeypatch):
    await rig.classifier.prepare(agent())
    monkeypatch.setattr("bot.runtime.intents.classifier.FIT_SECONDS", 0)
    monkeypatch.setattr(rig.classifier, "_fit", lambda _: asyncio.Event().wait())
    more = agent(intent("table"), intent("pizza"), intent("taxi", description="go by car"))
    assert verdict(await rig.classifier.predict(more, "cab", "ada")) == ("taxi", True)
    rig.classifier.forget("go by car")


def test_every_shipped_example_has_its_vector():
    stored = shipped_vectors.load(shipped_vectors.ENCODER)
    assert {*map(digest, shipped_vectors.texts())} == stored.keys(), shipped_vectors.__doc__


async def test_the_shipped_vectors_are_those_of_the_encoder(real_encoder):
    sample, stored = shipped_vectors.texts()[::100], shipped_vectors.load(real_encoder.name)
    expected = stack([stored[digest(text)] for text in sample])
    assert np.sum(await real_encoder.encode(sample) * expected, axis=1).min() > 0.995


async def test_the_shipped_shop_starts_without_encoding_an_example(real_encoder, tmp_path):
    shop = Agent(**shipped.agents()["shop"].entry | shipped.agents()["shop"].own)
    rig = Rig(tmp_path, real_encoder)
    expected = {
        "Guten Tag, bei meinem neuen Regal ist leider ein Brett zerbrochen. Gruß, Uwe": "claim",
        "Mijn pakket is nog steeds niet bezorgd, waar blijft het?": "order_status",
        "Bonjour, ce manteau existe-t-il aussi en bleu ?": "product",
    }
    for text, wanted in expected.items():
        assert verdict(await rig.predict(text, shop)) == (wanted, True)
    assert not (tmp_path / "examples").exists()


async def test_a_real_chat_model_gives_an_opinion_on_any_text(tiny_model, tmp_path):
    async with LocalModel(tiny_model, context=512, cache=tmp_path) as model:
        rig = Rig(tmp_path, SpellingEncoder(), model)
        for text in UNSURE, "", "<|im_end|>\0":
            prediction = await rig.predict(text)
            assert sum(dict(prediction.ranked).values()) == pytest.approx(1)
            assert prediction.usage.cached_tokens > prediction.usage.prompt_tokens > 0
