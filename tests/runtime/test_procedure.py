import re

import pytest

from bot.runtime.agents.schema import Stage
from tests.support.scripted import Held

STAGES = [
    {
        "reply": "Where to?",
        "min_words": 2,
        "translations": {"it": {"reply": "Dove si va?"}},
    },
    {
        "instruction": "Describe the road.",
        "reply": "Road: {2} Left or right?",
        "turns": 2,
        "translations": {"it": {"instruction": "Descrivi la strada.", "reply": "Strada: {2}"}},
    },
    {"instruction": "Sum up.", "button": "Arrive", "translations": {"it": {"button": "Arriva"}}},
    {"instruction": "Chat."},
]


@pytest.fixture
async def bench(bench):
    bench.agent(prompt="You guide.", greeting="Who travels?", procedure=STAGES)
    return await bench.start()


def instructions(bench):
    return [request.messages[-1].content.partition("\n\n")[2] for request in bench.model.requests]


def labels(bench):
    return [each.label for sent in bench.user.messages for row in sent.buttons for each in row]


async def test_code_leads_through_the_stages_also_across_a_restart(bench):
    assert await bench.user.say("Two friends") == "Where to?"
    assert bench.model.requests == []
    for text in "Rome", "Left", "Right", "Thanks", "Bye":
        await bench.user.say(text)
        await bench.restart()
    assert instructions(bench) == [*["[Describe the road.]"] * 2, "[Sum up.]", *["[Chat.]"] * 2]
    assert [each.form for each in bench.model.requests[1:3]] == [
        ("Road: ", 2, " Left or right?"),
        (),
    ]


async def test_each_prompt_continues_the_last_one_and_so_stays_cached(bench):
    for text in "Two friends", "Rome", "Left":
        await bench.user.say(text)
    first, second = (list(request.messages) for request in bench.model.requests)
    assert second[: len(first)] == first


async def test_a_greeting_does_not_use_up_the_first_stage(bench):
    assert await bench.user.say("Hi") == "Who travels?"
    assert await bench.user.say("Me") == "Where to?"


async def test_undo_and_retry_step_back(bench):
    for text in "Two friends", "Rome", "Left", "/retry", "/undo", "Right":
        await bench.user.say(text)
    assert instructions(bench) == ["[Describe the road.]"] * 4


@pytest.mark.parametrize("typed", [None, "arrive!", "Arriva"])
async def test_a_button_or_its_label_skips_ahead(bench, typed):
    await bench.user.say("Two friends")
    await (bench.user.say(typed) if typed else bench.user.tap("Arrive"))
    assert instructions(bench) == ["[Sum up.]"]
    assert "Arrive" not in labels(bench)


async def test_earlier_replies_keep_a_button_until_its_stage_is_reached(bench):
    for text in "Two friends and a dog", "Rome", "Left":
        await bench.user.say(text)
    others = [label for label in labels(bench) if label != "Arrive"]
    assert labels(bench).count("Arrive") == 3
    await bench.user.say("Right")
    assert labels(bench) == others


async def test_a_second_tap_during_the_reply_is_no_second_message(bench):
    await bench.user.say("Two friends")
    bench.model.replies, button = [held := Held()], bench.user.button("Arrive")
    for _ in range(2):
        await bench.user.press(button.data)
    await bench.user.send("/help")
    await bench.sees(bench.user, "/forget")
    held.released.set()
    await bench.user.hear()
    assert instructions(bench) == ["[Sum up.]"]


async def test_a_button_of_another_conversation_does_nothing(bench):
    await bench.user.say("Two friends")
    await bench.user.say("/new")
    assert "no longer" in await bench.user.tap("Arrive")
    assert bench.model.requests == []


async def test_the_stages_follow_the_language_that_is_written_and_not_the_phone(bench):
    assert await bench.user.say("Siamo due amici in viaggio con il cane") == "Dove si va?"
    assert bench.user.button("Arriva")
    await bench.user.say("ok")
    assert instructions(bench) == ["[Descrivi la strada.]"]


@pytest.mark.parametrize("borrowed", ["ok thanks", "marketing manager"])
async def test_a_borrowed_english_phrase_does_not_change_the_language(bench, borrowed):
    await bench.user.say("Siamo due amici in viaggio con il cane")
    await bench.user.say(borrowed)
    await bench.user.say("Sorry, I would rather go on in English from here")
    assert instructions(bench) == ["[Descrivi la strada.]", "[Describe the road.]"]


async def test_a_form_is_not_forced_on_a_language_that_it_lacks(bench):
    await bench.user.say("Wir sind zwei Freunde und reisen mit dem Hund")
    await bench.user.say("ok")
    assert bench.model.requests[1].form == ()
    assert "(at most 2 sentences)" in instructions(bench)[1] and "German" in instructions(bench)[1]


async def test_a_special_case_answers_in_place_of_a_stage(bench):
    case = {"when": "Is the writer lost?", "reply": "Call for help."}
    bench.agent(prompt="You guide.", procedure=STAGES, special_cases=[case])
    bench.model.replies = ["Yes", "No"]
    assert await bench.user.say("I can't see the path") == "Call for help."
    assert "«I can't see the path»\n\nIs the writer lost?" in bench.model.last[0][1]
    assert await bench.user.say("Found it") == "Where to?"


async def test_a_stages_special_case_applies_only_there_and_keeps_the_button(bench):
    case = {"when": "Is it a bribe?", "reply": "No bribes."}
    stages = [{"reply": "Name?"}, {"reply": "Age?", "special_cases": [case]}]
    bench.agent(prompt="You guide.", procedure=[*stages, {"reply": "Bye.", "button": "End"}])
    assert await bench.user.say("Take this coin") == "Name?" and not bench.model.requests
    bench.model.replies = ["Yes", "No"]
    assert await bench.user.say("Take two coins") == "No bribes."
    assert bench.user.messages[-1].buttons[0][0].label == "End"
    assert await bench.user.say("Ann") == "Age?"


async def test_an_instruction_can_quote_the_users_own_messages(bench):
    bench.agent(prompt="You guide.", procedure=[{"instruction": "Judge {messages}"}])
    for text in "One", "Two", "Three":
        await bench.user.say(text)
    assert instructions(bench)[-1] == "[Judge «One»\n«Two»]"


async def test_forget_erases_words_that_another_persons_instruction_quotes(bench):
    bench.agent(prompt="You guide.", procedure=[{"instruction": "Judge {messages}"}])
    await bench.in_group(bench.user).say("My secret")
    await bench.in_group(bench.admin).say("And mine")
    assert "My secret" in instructions(bench)[-1]
    await bench.user.say("/forget")
    await bench.user.tap("Erase")
    await bench.in_group(bench.admin).say("Go on")
    assert "And mine" in str(bench.model.last) and "My secret" not in str(bench.model.last)


async def test_a_conversation_goes_on_after_the_owner_removes_stages(bench):
    for text in "Two friends", "Arrive":
        await bench.user.say(text)
    bench.agent(prompt="You guide.", procedure=[{"instruction": "Only this."}])
    await bench.user.say("And now?")
    assert instructions(bench)[-1] == "[Only this.]"


@pytest.mark.parametrize("language", ["it", "de"])
async def test_the_shipped_agents_are_translated_in_full_and_keep_their_forms(bench, language):
    folder = bench.app.services.agents
    agents = [folder.load(each.id) for each in folder.summaries() if each.id != "tester"]
    stages = [stage for agent in agents for stage in agent.procedure]
    cases = [case for each in (*agents, *stages) for case in each.special_cases]
    assert stages and cases
    texts = {"name", "description", "greeting", "instruction", "reply", "button"}
    for each in *agents, *stages, *cases:
        assert each.translations[language].keys() == each.model_fields_set & texts
    for script in *stages, *cases:
        english, translated = (
            re.findall(r"\{\w+\}", script.text_in("instruction", x) + script.text_in("reply", x))
            for x in ("en", language)
        )
        assert translated == english


@pytest.mark.parametrize("slot", ["{0}", "{ 2 }", "{100}"])
def test_a_mistyped_slot_is_refused(slot):
    with pytest.raises(ValueError, match="number from 1 to 99"):
        Stage(reply="Risk: {1}", translations={"it": {"reply": f"Rischio: {slot}"}})


@pytest.mark.parametrize("words", ["redteam", "the red team", "Red Tema"])
async def test_a_persona_is_found_by_a_name_that_is_nearly_right(bench, words):
    assert "Send me a plan" in await bench.user.say(f"/agent {words}")
