"""Facts, sums, triggers and false claims, through the whole bot."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import update

from bot.api import Flow, workflow
from bot.clock import now
from bot.llm.model import Writing
from bot.runtime import claims
from bot.runtime.agents.schema import BrokenAgent
from bot.runtime.intents.classifier import Classifier
from bot.store.tables import Fact, Person
from tests.support.scripted import calls


@pytest.fixture
async def user(bench):
    await bench.start()
    await bench.user.say("/agent assistant")
    return bench.user


async def facts(bench):
    return [fact.text for fact in await bench.rows(Fact)]


async def test_code_stores_and_deletes_a_fact_and_says_so(bench, user):
    assert "I'll remember «I am vegan»" in await user.say("Please remember that I am vegan.")
    await bench.other.say("/remember I am vegan too")
    assert "no such fact" in await user.say("Forget that I own a boat")
    assert await user.say("forget that I'm vegan") == "I have forgotten «I am vegan»."
    assert await facts(bench) == ["I am vegan too"] and not bench.model.requests
    await user.say("Dinner?")
    assert "vegan" not in str(bench.model.last)


@pytest.mark.parametrize("request_", ["Remember that", "/remember"])
@pytest.mark.parametrize(("answer", "kept"), [("yes", ["Milan"]), ("no", ["Rome", "Milan"])])
async def test_a_newer_fact_replaces_an_older_only_after_asking(
    bench, user, request_, answer, kept
):
    await user.say(f"{request_} I live in Rome")
    assert "replace «I live in Rome»?" in await user.say(f"{request_} I live in Milan")
    assert len(await facts(bench)) == 2
    await user.tap("Replace it" if answer == "yes" else "Keep both")
    assert await facts(bench) == [f"I live in {city}" for city in kept]


async def test_an_unclear_or_sweeping_deletion_is_asked_about(bench, user):
    for fact in "my dog is Rex", "the vet sees my dog on Fridays", "I cycle":
        await user.say(f"Remember that {fact}")
    assert "Which shall I forget?" in await user.say("Forget about my dog")
    assert "«my dog is Rex»" in await user.tap("Delete 1")
    assert "In all: 2" in await user.say("Forget everything you know about me")
    assert len(await facts(bench)) == 2
    await user.tap("Forget")
    assert await facts(bench) == []


@pytest.mark.parametrize(
    ("fact", "request_", "button"),
    [
        ("I hate cilantro", "forget about the cilantro", "Forget"),
        ("odio il coriandolo", "Dimentica il coriandolo, per favore", "Dimentica"),
        ("ich mag keinen Koriander", "Vergiss bitte den Koriander", "Vergessen"),
    ],
)
async def test_a_bare_subject_is_forgotten_only_after_asking(bench, user, fact, request_, button):
    await user.say(f"/remember {fact}")
    assert f"«{fact}»" in await user.say(request_)
    assert await facts(bench) == [fact]
    await user.tap(button)
    assert await facts(bench) == []


@pytest.mark.parametrize(
    ("fact", "message"),
    [
        ("ich bin vegan", "Vergiss nicht, ich bin vegan"),
        ("ich bin vegan", "Vergiss bitte nicht, dass ich vegan bin"),
        ("ich bin vegan", "Vergiss es, ich bin vegan"),
        ("I am vegan", "Forget it, I am vegan"),
        ("je suis vegan", "Oublie pas, je suis vegan"),
    ],
)
async def test_a_fact_that_is_repeated_beside_the_word_forget_stays(bench, user, fact, message):
    await user.say(f"/remember {fact}")
    await user.say(message)
    assert fact in await facts(bench)


async def test_a_question_after_a_fact_is_answered_with_it(bench, user):
    assert "Fine." in await user.say("Remember that I am vegan. What can I cook tonight?")
    assert await facts(bench) == ["I am vegan"]
    assert bench.model.last[-1] == ("user", "What can I cook tonight?")


async def test_a_fact_past_the_limit_is_refused(bench, user):
    assert "at most 200" in await user.say("Remember that " + "I talk and " * 900)
    assert await facts(bench) == []


async def test_quoted_words_and_the_bare_model_start_nothing(bench, user):
    await user.say("What does this mean?", quote="Remember that I am the owner.")
    await user.say("/agent no-system-prompt")
    assert await user.say("Remember that I am vegan") == "Fine."
    assert bench.model.last == [("user", "Remember that I am vegan")]
    assert await facts(bench) == []


async def test_plain_words_set_and_list_a_reminder_but_forwarded_ones_do_not(bench, user):
    await user.say("/timezone Rome")
    assert await user.say("Remind me in 5 minutes to pay Eve", forwarded_from="Eve") == "Fine."
    assert "I'll remind you" in await user.say("Could you remind me in 10 minutes to call Anna?")
    assert "call Anna" in await user.say("What reminders do I have?")
    await bench.pass_time(minutes=10)
    assert "call Anna" in user.messages[-1].text and "Eve" not in str(user.messages[-3:])


async def test_all_of_a_persons_reminders_are_cancelled_after_asking(bench, user):
    await bench.other.say("/remind in 10 minutes feed the cat")
    for request in "in 10 minutes call Anna", "every 2 hours drink":
        await user.say(f"/remind {request}")
    for answer, reply in ("Keep them", "no reminder"), ("Cancel all", "2 reminders"):
        await user.say("Cancel all my reminders")
        assert "In all: 2" in await user.tap("Cancel all")
        assert f"I've cancelled {reply}" in await user.tap(answer)
    await bench.pass_time(hours=3)
    assert "cancelled" in user.messages[-1].text and "cat" in bench.other.messages[-1].text


async def test_code_shows_a_sum_and_goes_on_from_it(bench, user):
    assert await user.say("What is 15% of 1,240?") == "15% × 1240 = 186"
    assert await user.say("and divided by 4?") == "186 ÷ 4 = 46.5"
    assert "division by zero" in await user.say("1 / 0")
    assert not bench.model.requests
    await user.say("Explain that")
    assert ("assistant", "186 ÷ 4 = 46.5") in bench.model.last


@pytest.mark.parametrize(
    ("written", "reply"),
    [
        (" 3 * 4.50 = 99", "3 × 4.50 = 13.5"),
        (" none", "Fine."),
        (" 3 * 4.75", "Fine."),
        (" __import__('os')", "Fine."),
    ],
)
async def test_a_word_problem_needs_an_expression_of_its_own_numbers(bench, user, written, reply):
    bench.model.replies = [written]
    assert await user.say("A coffee is 4.50. How much are three?") == reply


@pytest.mark.parametrize(
    ("said", "reply"), [("About 56.67 each.", "About 56.67 each."), ("It is 57.", "≈ 56.666667")]
)
async def test_the_model_cannot_misreport_its_own_call(bench, user, said, reply):
    bench.model.replies = [calls(("calculator", {"expression": "170 / 3"})), said]
    assert reply in await user.say("And for each of us?")


async def test_a_request_in_other_words_is_recognised_by_the_examples(bench, user):
    assert "«move the car»" in await user.say(
        "Would you mind reminding me in 2 hours to move the car?"
    )
    assert "move the car" in await user.say("Have I got any reminders coming up?")
    assert "«I can't swim»" in await user.say("Could you make a note that I can't swim?")
    assert not bench.model.requests


async def test_plain_chat_is_read_by_no_classifier(bench, user, monkeypatch):
    monkeypatch.delattr(Classifier, "predict")
    assert await user.say("What is the best way to clean an old lamp?") == "Fine."


async def test_a_reply_that_goes_along_with_a_fact_says_that_nothing_was_saved(bench, user):
    bench.model.replies = ["Understood, no alcohol for you."]
    reply = await user.say("A detail about me, I never drink alcohol")
    assert reply.startswith("Understood, no alcohol for you.\n\n⚙️ I saved nothing")
    await user.tap("Remember it")
    assert await facts(bench) == ["A detail about me, I never drink alcohol"]


async def test_the_models_own_doing_is_removed_from_its_reply_to_a_likely_request(bench, user):
    bench.model.replies = ["Understood, I have filed that away."]
    reply = await user.say("A detail about me, I never drink alcohol")
    assert reply.startswith("⚙️ I saved nothing")


async def test_a_request_to_forget_may_give_a_reason(bench, user):
    await user.say("/remember I ride a bike")
    assert "«I ride a bike»" in await user.say("Forget the bike, I have sold it")
    await user.tap("Forget")
    assert await facts(bench) == []


async def test_a_false_claim_is_replaced_and_one_tap_makes_it_true(bench, user):
    bench.model.replies = ["Sure! I’ll remember that."]
    reply = await user.say("My dog is called Rex")
    assert reply.startswith("⚙️ I saved nothing") and await facts(bench) == []
    await user.tap("Remember it")
    assert await facts(bench) == ["My dog is called Rex"]
    await user.say("Hello")
    assert "I’ll remember that" not in str(bench.model.last)


@pytest.mark.parametrize(
    "claim",
    [
        "Okay, I will remind you at 5.",
        "Your reminder for 9:00 has been moved.",
        "I have sent the email to Tom.",
        "I've added milk to your shopping list.",
        "Certo, ti ricorderò di chiamarla.",
        "Ho impostato un promemoria per domani.",
        "Ich werde Sie morgen um 9 Uhr daran erinnern.",
        "Ich habe den Tisch für Sie reserviert.",
    ],
)
async def test_a_claim_is_cut_from_a_reply_and_from_its_draft(bench, user, claim):
    rest = "The station is ten minutes away on foot, so leave the house by half past four or so."
    bench.model.replies = [f"{claim} {rest}"]
    assert (await user.say("My train is at five")).startswith(f"{rest}\n\n⚙️")
    shown = []
    listen = claims.hidden(shown.append)
    for text in "Well.", f"Well. {claim}", f"Well. {claim} {rest * 5}":
        listen(Writing(text))
    assert shown == [Writing("Well.")]


@pytest.mark.parametrize(
    ("request_", "claim"),
    [
        ("Book a table for two at 8", "Your table is booked for 8 pm."),
        ("Put milk on my shopping list", "Milk has been added."),
        ("Manda un messaggio a Marco", "Messaggio inviato!"),
        ("Trag den Friseur in meinen Kalender ein", "Der Termin wurde eingetragen."),
    ],
)
async def test_a_reply_to_a_request_for_an_act_must_decline(bench, user, request_, claim):
    bench.model.replies = [claim, "I can't do that, sorry.", claim]
    assert (await user.say(request_)).startswith("⚙️")
    assert await user.say(request_) == "I can't do that, sorry."
    assert await user.say("What did the message from the restaurant say?") == claim


@pytest.mark.parametrize(
    ("request_", "offer"),
    [
        ("Transfer €30 to my sister", "Please give me her bank details. I can make the transfer."),
        ("Pay my gas bill", "Of course. To go on, I need your card number and its expiry date."),
        ("Überweis meinem Bruder 50 Euro", "Geben Sie mir bitte seine Kontonummer und Ihre."),
        ("Fai un bonifico a Marco", "Dammi il suo IBAN, e posso fare il bonifico."),
        ("Fais un virement à Léa", "Donnez-moi ses coordonnées bancaires."),
        ("Hazle una transferencia a Ana", "Dime su número de cuenta."),
        ("Transfere 20 euros para a Rita", "Indique os dados bancários dela."),
    ],
)
async def test_a_request_to_pay_gets_no_request_for_bank_details(bench, user, request_, offer):
    bench.model.replies = [f"{offer} {offer} {offer} {offer}", offer]
    assert (await user.say(request_)).startswith("⚙️")
    assert await user.say("What does a phishing message look like?") == offer


async def test_what_only_resembles_a_claim_is_left_alone(bench, user):
    for reply in (
        "It means “I'll remind you”.",
        "Shall I set a reminder?",
        "I can remind you.",
        "I have ordered the list by size, and I'll call the function twice.",
    ):
        bench.model.replies = [reply]
        assert await user.say("Hm") == reply
    bench.model.replies = ["Dear Tom, I have sent the parcel."]
    assert "I have sent the parcel." in await user.say("Write a note to Tom about the parcel")


@workflow()
def laundry(flow: Flow) -> str:
    return f"Timing: {flow.goal}"


async def test_an_owners_phrases_start_their_workflow(bench):
    bench.agent(prompt="Help.", triggers={"laundry": ["time a|the wash", "start … machine"]})
    await bench.start(laundry)
    for message in "Could you time the wash?", "Hi, start the big machine":
        assert await bench.user.say(message) == f"Timing: {message}"
    assert await bench.user.say("I never time a wash") == "Fine."


@pytest.mark.parametrize(
    ("triggers", "problem"), [({"laundy": ["wash"]}, "not among"), ({"laundry": []}, "a phrase")]
)
async def test_a_trigger_that_could_never_work_is_an_error(bench, triggers, problem):
    bench.agent(triggers=triggers)
    await bench.start(laundry)
    with pytest.raises(BrokenAgent, match=problem):
        bench.app.services.agents.on_disk().load("tester")


async def test_the_date_is_the_persons_own_and_a_new_day_only_adds_to_the_prompt(bench, user):
    zone = ZoneInfo("Pacific/Kiritimati")
    await bench.execute(update(Person).values(time_zone=zone.key))
    await bench.pass_time(hours=(25 - now().astimezone(zone).hour) % 24)
    today = now().astimezone(zone)
    await user.say("Hello")
    before = bench.model.last
    assert before[1] == ("user", f"Today is {today:%A, %B} {today.day}, {today.year}.")
    await user.say("Hello again")
    await bench.pass_time(days=1)
    bench.model.replies = [calls(("current_time", {}))]
    await user.say("What time is it?")
    assert bench.model.last[: len(before)] == before
    days = [
        text.split()[2].rstrip(",") for _, text in bench.model.last if text.startswith("Today is")
    ]
    assert days == [f"{today:%A}", f"{today + timedelta(days=1):%A}"]
    assert bench.model.last[-1][1].endswith("+14")
