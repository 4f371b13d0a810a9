from decimal import Decimal

import pytest
from sqlalchemy import update

from bot.api import Flow, tool, workflow
from bot.llm.model import Completion, ModelError
from bot.runtime.intents.classifier import Prediction
from bot.store.tables import Example, Step
from tests.support.scripted import Held


@tool(read_only=True)
def price(size: int) -> Decimal:
    """The price of a pizza."""
    return Decimal(size) / 4


@workflow(command="Order a pizza")
def pizza(flow: Flow) -> str:
    size = flow.goal if flow.goal.isdecimal() else flow.ask("What size?", expects=r"^\d+$")
    cost = flow.call(price, size=size)
    if flow.choose(f"That is {cost + 1}.", {"yes": "Order", "no": "Leave it"}) == "no":
        return "Maybe later."
    return f"A {size} is on its way."


@pytest.fixture
async def bot(bench):
    return await bench.start(price, pizza)


async def test_a_workflow_goes_on_after_a_restart_at_every_wait(bot):
    assert await bot.user.say("/pizza") == "What size?"
    await bot.restart()
    assert await bot.user.say("30") == "That is 8.5."
    await bot.restart()
    assert await bot.user.tap("Order") == "A 30 is on its way."
    assert bot.user.messages[-2].text == "That is 8.5.\n\n› Order"
    assert bot.model.requests == []


async def test_an_answer_sent_before_its_question_still_answers_it(bot):
    for text in "/pizza", "30":
        await bot.user.send(text)
    assert await bot.user.hear() == "What size?\nThat is 8.5."


async def test_a_workflow_does_not_wait_for_the_chats_own_reply(bot):
    bot.model.replies = [held := Held()]
    await bot.user.send("Tell a story")
    await held.started.wait()
    for text in "/pizza", "30":
        await bot.user.send(text)
    await bot.sees(bot.user, "That is 8.5.")


async def test_what_is_no_answer_goes_to_the_agent_and_traps_nobody(bot):
    await bot.user.say("/pizza")
    assert await bot.user.say("hold on") == "Fine."
    assert await bot.user.say("30") == "That is 8.5."
    await bot.user.say("/pizza")
    await bot.user.say("never mind")
    await bot.user.say("how old is Rome?")
    assert await bot.user.say("30") == "Fine."


@pytest.mark.parametrize("command", ["/help", "/new", "/stop"])
async def test_a_command_leaves_the_question(bot, command):
    await bot.user.say("/pizza")
    await bot.user.say(command)
    assert await bot.user.say("30") == "Fine."


async def test_a_workflow_that_changed_under_a_run_says_so(bot):
    await bot.user.say("/pizza 30")
    await bot.execute(
        update(Step).filter_by(kind="call").values(payload={"name": "old", "arguments": {}})
    )
    assert "has changed" in await bot.user.tap("Order")


async def test_a_run_whose_steps_cannot_be_read_fails_alone(bot):
    await bot.user.say("/pizza 30")
    await bot.execute(update(Step).filter_by(kind="call").values(payload={}))
    assert "went wrong" in await bot.user.tap("Order")
    assert await bot.other.say("Hello") == "Fine."


async def test_from_a_group_it_goes_on_in_private(bot):
    assert "in private" in await bot.in_group(bot.user).say("/pizza")
    assert bot.user.messages[-1].text == "What size?"
    assert await bot.user.say("30") == "That is 8.5."


INTENTS = [
    {"id": "food", "name": "Food", "description": "wants pizza", "workflow": "pizza"},
    {"id": "hours", "name": "Hours", "description": "asks when", "answer": "Noon to ten."},
    {"id": "chat", "name": "Chat", "description": "anything else"},
]


def guessing(bot, monkeypatch, *ranked, confident):
    async def guess(*_):
        return Prediction(
            [(name, 0.9 if confident else 0.3) for name in ranked], confident, Completion("").usage
        )

    bot.agent(workflows=["pizza"], intents=INTENTS)
    monkeypatch.setattr(bot.app.selector.classifier, "predict", guess)


@pytest.mark.parametrize(
    ("intent", "heard"), [("food", "What size?"), ("hours", "Noon to ten."), ("chat", "Fine.")]
)
async def test_an_intent_leads_to_its_workflow_its_answer_or_the_model(
    bot, monkeypatch, intent, heard
):
    guessing(bot, monkeypatch, intent, confident=True)
    assert await bot.user.say("something") == heard
    assert await bot.rows(Example) == []


async def test_when_unsure_the_user_picks_and_the_pick_is_kept(bot, monkeypatch):
    guessing(bot, monkeypatch, "hours", "food", confident=False)
    assert "Which of these" in await bot.user.say("I'm starving")
    assert await bot.user.tap("Food") == "What size?"
    [example] = await bot.rows(Example)
    assert (example.agent, example.intent, example.text) == ("tester", "food", "I'm starving")


async def test_a_typed_yes_shows_the_buttons_again_and_stop_ends_them(bot):
    await bot.user.say("/pizza 30")
    assert "tap a button" in await bot.user.say("Sì, grazie")
    assert bot.model.requests == [] and bot.user.messages[-1].buttons
    assert await bot.user.say("/stop") == "Stopped."
    assert not bot.user.button("Order")


async def test_a_question_that_anything_answers_stops_listening(bench):
    @workflow(command="Leave a note")
    def note(flow: Flow) -> str:
        return f"Noted: {flow.ask('What?')}"

    await bench.start(note)
    await bench.user.say("/note")
    await bench.pass_time(hours=1)
    assert await bench.user.say("A poem, please") == "Fine."
    assert "no longer waiting" in await bench.user.say("/help")


async def test_an_answer_needs_no_agent(bot):
    await bot.user.say("/pizza")
    (bot.home / "agents" / "agents.json").write_text("{")
    assert await bot.user.say("30") == "That is 8.5."


async def test_with_the_model_down_every_intent_is_a_button(bot):
    bot.agent(workflows=["pizza"], intents=INTENTS)
    bot.model.default = ModelError("down")
    assert "Which of these" in await bot.user.say("When do you open?")
    assert await bot.user.tap("Hours") == "Noon to ten."


async def test_someone_with_intents_does_not_wait_behind_anothers_story(bot):
    bot.model.replies = [held := Held()]
    await bot.other.send("A story")
    await held.started.wait()
    bot.agent(workflows=["pizza"], intents=INTENTS)
    await bot.user.send("When do you open?")
    await bot.sees(bot.user, "Which of these")
