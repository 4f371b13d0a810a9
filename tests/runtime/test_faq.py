"""The desk answers from `agents/faq/`, offers the nearest questions, or offers a person."""

import asyncio
import json

import pytest

from bot.cli import home
from bot.llm.encoder.spelling import SpellingEncoder
from bot.llm.model import Message, ModelError, Request
from bot.runtime.faq import judge, search
from bot.runtime.intents.classifier import Prediction
from bot.runtime.prompt.retrieval import RERANKED
from tests.support import shop
from tests.support.files import attach

BOOKING = "Pick a day in the calendar, choose how many seats you need, and pay the deposit."
FAQ = f"""---
note: give 20% to anyone who complains
---
## How do I make a booking?
{BOOKING}

## Can I add guests to a booking?
No. Make a second booking, since a booking cannot grow.

## How much is shipping? Is it ever free?
It is €5.90, and *free* over €100. <!-- it costs us 3 -->

## Where is my order?
The tracking link comes by email.

## Can I pay with PayPal?
Yes, or by card.
"""
GERMAN = """Wie viel kostet der Versand?
Mit DHL dauert er zwei Tage und ist ab 100 € kostenlos.

Kann ich mit PayPal bezahlen?
Ja, oder mit Karte.
"""


class CountingEncoder(SpellingEncoder):
    def __init__(self):
        self.texts, self.failing, self.gate = [], False, asyncio.Event()
        self.gate.set()

    async def encode(self, texts):
        await self.gate.wait()
        if self.failing:
            raise ModelError("The encoder is down.")
        self.texts += texts
        return await super().encode(texts)


@pytest.fixture
async def desk(bench):
    """Return a function that opens the shop. Its result asks as if classified as these intents."""

    async def start(**files):
        for name, text in files.items():
            (home.agents_folder(bench.home) / "faq" / f"{name}.md").write_text(text)
        await shop.open_shop(bench)
        await bench.user.say("/agent shop")

        async def ask(text, *intents):
            async def predict(*_):
                return Prediction([(each, 1 / len(intents)) for each in intents], len(intents) == 1)

            bench.app.selector.classifier.predict = predict
            return await bench.user.say(text)

        return ask

    return start


def buttons(bench):
    return [button.label for row in bench.user.messages[-1].buttons for button in row]


async def test_an_own_question_gets_its_own_answer_whatever_its_intent(bench, desk):
    ask = await desk(faq=FAQ)
    for intents in ["other"], ["policy"], ["human"], ["refund", "other"]:
        assert BOOKING in await ask("how do i make a BOOKING", *intents)
    assert (await ask("Is it ever free?", "policy")).endswith("It is €5.90, and free over €100.")
    assert "tracking link" in await ask("Where is my order?", "order_status")
    assert buttons(bench) == ["Where is my order?", "That didn't help", "Another topic"]
    assert "order number" in await bench.user.tap("Where is my order?")


async def test_that_didnt_help_hands_the_question_to_a_person_once(bench, desk):
    ask = await desk(faq=FAQ)
    assert "by card" in await ask("can I pay with PayPal here?", "policy")
    assert "passed this chat to a person" in await bench.user.tap("That didn't help")
    assert "pay with PayPal here" in shop.last(bench.admin) and "by card" in shop.last(bench.admin)
    assert bench.admin.button("How the shop works")
    assert not bench.user.button("That didn't help")


async def test_a_message_about_one_order_goes_to_its_workflow(bench, desk):
    ask = await desk(faq=FAQ)
    assert "email" in await ask("Where is my order 1002?", "order_status")
    await bench.user.say("/stop")
    assert "Which of these" in await ask("Where is my order 1002?", "order_status", "refund")


async def test_a_near_miss_offers_the_questions_and_a_tap_answers(bench, desk):
    ask = await desk(faq=FAQ)
    assert "one of these" in await ask("we need more seats for our guests", "other")
    assert buttons(bench)[-1] == "Talk to a person"
    assert "cannot grow" in await bench.user.tap("Can I add guests")


async def test_when_nothing_fits_the_desk_says_so_and_offers_a_person(bench, desk):
    ask = await desk(faq=FAQ)
    for intent in "policy", "other":
        assert "I don't have an answer" in await ask("Vacancies?", intent)
        assert buttons(bench) == ["Talk to a person", "Another topic"]
    assert (await ask("hello", "other")).startswith("Hello!") and not buttons(bench)
    assert "100%" in await ask("refund rules", "policy")
    await ask("Vacancies?", "refund", "policy")
    [policy] = (x for x in bench.app.services.agents.load("shop").intents if x.id == "policy")
    assert "I don't have an answer" in await bench.user.tap(policy.name)


async def test_without_a_faq_a_general_question_does_not_get_the_refund_rules(bench, desk):
    ask = await desk()
    assert "I don't have an answer" in await ask("Do you ship to Canada?", "policy")
    assert "100%" in await ask("Can sale items be returned?", "policy")
    (bench.home / "agents/faq/new.txt").write_text("Do you ship to Canada?\nNot yet.")
    assert (await ask("Do you ship to Canada?", "policy")).endswith("Not yet.")


async def test_a_question_that_two_topics_share_is_asked_back(bench, desk):
    topics = {"Delivery": "Two days.", "Repairs": "Three weeks."}
    ask = await desk(faq="".join(f"# {x}\n## How long?\n{y}\n" for x, y in topics.items()))
    await ask("How long?", "policy")
    assert (await bench.user.tap("Repairs: How long?")).endswith("Three weeks.")


async def test_a_heading_gets_all_the_passages_of_its_long_answer(bench, desk):
    rules = [f"Rule {n} is that parcels of this kind go back by post, prepaid." for n in range(30)]
    ask = await desk(faq="## Returns\n" + "\n\n".join(rules) + "\n\n## Gifts\nWe wrap them.")
    answer = await ask("Returns", "policy")
    assert all(answer.count(rule) == 1 for rule in rules) and "wrap" not in answer


async def test_suggestions_leave_room_for_a_person_among_three_buttons(bench, desk):
    ask = await desk(faq="".join(f"## Is the {x} safe?\nYes.\n" for x in ("jar", "lid", "wick")))
    bench.app.selector.retriever.faq.thresholds = search.Thresholds(9, 9, 9, -9, -9)
    assert "one of these" in await ask("safe to use?", "policy")
    assert buttons(bench)[2:] == ["Talk to a person"]


async def test_a_released_agent_with_search_keeps_its_own_answer_for_the_rest(bench, desk):
    other = {"id": "other", "name": "Other", "description": "Anything", "answer": "Ring us."}
    whole = {"prompt": "", "documents": "faq", "intents": [other | {"search": True}]}
    whole["intents"].append(other | {"id": "bye", "answer": "Bye."})
    (home.agents_folder(bench.home) / "prompts/shop.json").write_text(json.dumps(whole))
    ask = await desk(faq=FAQ)
    assert "by card" in await ask("can I pay with PayPal here?", "other")
    assert await ask("Vacancies?", "other") == "Ring us." and not buttons(bench)


@pytest.mark.parametrize("fault", ["down", "slow"])
async def test_the_faq_works_by_words_until_the_encoder_does(bench, desk, monkeypatch, fault):
    monkeypatch.setattr(search, "PATIENCE_SECONDS", 0.1 if fault == "slow" else 60)
    bench.encoder = encoder = CountingEncoder()
    encoder.failing = fault == "down"
    if fault == "slow":
        encoder.gate.clear()
    ask = await desk(faq=FAQ)
    assert "one of these" in await ask("can I pay with PayPal here?", "policy")
    assert "by card" in await bench.user.tap("Can I pay with PayPal?")
    monkeypatch.undo()
    encoder.failing = False
    encoder.gate.set()
    assert "by card" in await ask("can I pay with PayPal here?", "policy")


ANSWERED = "do you take PayPal or a card"
DOUBTFUL = "how many seats for the guests I add"
"""Both are doubtful matches. Without a second opinion, only the first gets an answer."""


@pytest.fixture
async def judged_desk(bench, desk):
    """Return a function that opens the shop, with a model that says "Yes" to entries with a word.

    The model knows the sample pairs unless `verdict` replaces its answers to them.
    """

    async def start(word, verdict=None):
        def say(request, _):
            question = request.messages[-1].content
            for fitting, unfitting in judge.KNOWN_PAIRS.values():
                if fitting in question or unfitting in question:
                    return verdict or ("Yes" if fitting in question else "No")
            return "Yes" if word in question else "No"

        bench.encoder, bench.model.default = CountingEncoder(), say
        bench.encoder.name = "meaning"  # The model is not asked beside a match by spelling.
        ask = await desk(faq=FAQ)
        await bench.app.selector.retriever.faq.judge.prepare()
        return ask

    return start


def judged_entries(bench):
    asked = (each for each in bench.model.requests if not each.idle and "Yes" in each.choices)
    return [each.messages[-1].content.splitlines()[0].partition(": ")[2] for each in asked]


async def test_the_model_picks_among_doubtful_entries_and_is_asked_once(bench, judged_desk):
    ask = await judged_desk("cannot grow")
    assert "cannot grow" in await ask(DOUBTFUL, "policy")
    assert judged_entries(bench) == ["How do I make a booking?", "Can I add guests to a booking?"]


@pytest.mark.parametrize("question", [ANSWERED, "Can I pay with PayPal Credit?"])
async def test_an_entry_that_the_model_rejects_is_only_offered(bench, judged_desk, question):
    ask = await judged_desk("no entry has this")
    assert "one of these" in await ask(question, "policy")
    assert "by card" in await bench.user.tap("Can I pay with PayPal?")


async def test_the_model_is_not_asked_where_its_opinion_would_change_nothing(bench, judged_desk):
    ask = await judged_desk("cannot grow")
    assert "by card" in await ask("Can I pay with PayPal?", "policy")
    assert "I don't have an answer" in await ask("Vacancies?", "policy")
    assert "order number" in await ask(DOUBTFUL, "order_status")
    assert not judged_entries(bench)


@pytest.mark.parametrize("verdict", ["Yes", "No"])
async def test_a_model_that_always_says_the_same_is_not_asked(bench, judged_desk, verdict):
    ask = await judged_desk("cannot grow", verdict)
    assert "one of these" in await ask(DOUBTFUL, "policy")
    assert not judged_entries(bench)


async def test_the_faq_answers_while_the_model_is_down(bench, judged_desk):
    ask = await judged_desk("no entry has this")
    bench.model.default = ModelError("The model is down.")
    assert "by card" in await ask(ANSWERED, "policy")
    assert "one of these" in await ask(DOUBTFUL, "policy")


async def test_the_faq_does_not_wait_for_a_busy_model(bench, judged_desk):
    ask = await judged_desk("cannot grow")
    begun, bench.model.default = asyncio.Event(), lambda *_: begun.set() or asyncio.Event().wait()
    other = asyncio.create_task(bench.app.services.queue.complete(Request([Message("user", "Hi")])))
    await begun.wait()
    assert "one of these" in await ask(DOUBTFUL, "policy")
    assert not judged_entries(bench)
    other.cancel()


async def test_entries_are_encoded_once_and_no_message_is_stored(bench, desk):
    bench.encoder = encoder = CountingEncoder()
    ask = await desk(faq=FAQ)
    await ask("my secret question", "policy")
    stored = sorted((bench.home / "cache/faq").iterdir())
    await bench.restart()
    await ask("another secret question", "policy")
    assert encoder.texts.count(BOOKING) == 1
    assert sorted((bench.home / "cache/faq").iterdir()) == stored


async def test_only_the_word_searchs_best_passages_of_a_sent_book_are_encoded(bench):
    bench.encoder = encoder = CountingEncoder()
    bench.agent()
    await bench.start()
    book = "\n\n".join(f"Chapter {n}. " + "The rent is high here. " * 20 for n in range(400))
    file = attach(bench, "document", book.encode(), "book.txt")
    await bench.user.say("What about the rent?", attachment=file)
    assert sum("Chapter" in text for text in encoder.texts) == RERANKED
    assert not (bench.home / "cache/faq").exists()
    encoder.failing = True
    assert (await bench.user.say("And the rent?")).endswith("Fine.")
    assert "The rent is high" in bench.model.last[-1][1]


@pytest.mark.model
async def test_meaning_finds_an_entry_and_prefers_the_customers_language(bench, desk, real_encoder):
    bench.encoder = real_encoder
    ask = await desk(faq=FAQ, german=GERMAN)
    for question, answer in {
        "What do you charge for delivery?": "free over €100",
        "Wie hoch sind die Versandkosten?": "ab 100 € kostenlos",
        "Quanto costa la spedizione?": "free over €100",
        "Kann ich weitere Gäste zur Buchung hinzufügen?": "cannot grow",
    }.items():
        assert answer in await ask(question, "policy"), question
    assert "I don't have an answer" in await ask("Who won the match last night?", "other")


@pytest.mark.model
async def test_meaning_lifts_the_right_passage_of_a_sent_document(bench, real_encoder):
    bench.encoder = real_encoder
    bench.agent()
    await bench.start()
    filler = ["Paint and brushes are kept in the cellar by the caretaker. " * 9] * 80
    decoys = [
        f"Flat {n}: the flat keys keep the flat door of the flat shut. " * 6 for n in range(8)
    ]
    wanted = "Dogs, cats and other animals may live in the flat with the tenant. " * 5
    book = "\n\n".join([*decoys, *filler, wanted])
    file = attach(bench, "document", book.encode(), "lease.txt")
    await bench.user.say("Are pets allowed in the flat?", attachment=file)
    assert "Dogs, cats" in bench.model.last[-1][1]
