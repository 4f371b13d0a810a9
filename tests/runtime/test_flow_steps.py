"""The steps of a workflow other than questions and calls."""

from datetime import datetime, timedelta

import pytest
from sqlalchemy import update

from bot import clock
from bot.api import Flow, tool, workflow
from bot.llm.model import ModelError
from bot.store.tables import Outgoing, Person, Role, Run, Step, Timer
from tests.store.test_replaced import go_back, save
from tests.support.bench import OTHER
from tests.support.manual import install
from tests.support.scripted import Held


def tour(*, before=(), after=()):
    def tour(flow: Flow) -> str:
        for text in before:
            flow.say(text)
        name = flow.ask("Your name?")
        for text in after:
            flow.say(text)
        flow.choose("Ready?", {"yes": "Yes"})
        return f"Goodbye, {name}."

    return workflow(command="Take the tour")(tour)


async def test_a_message_is_sent_once_and_in_order(bench):
    await bench.start(tour(before=["Hello.", {"it": "Ciao.", "en": "Hi."}], after=["Thanks."]))
    assert await bench.user.say("/tour") == "Hello.\nHi.\nYour name?"
    await bench.restart()
    assert await bench.user.say("Ada") == "Thanks.\nReady?"
    assert await bench.user.tap("Yes") == "Goodbye, Ada."
    assert "1. message Hello." in await bench.user.say("/trace")


@pytest.mark.parametrize("edited", [[], ["Welcome."], ["Hello.", "And welcome."]])
async def test_editing_messages_does_not_restart_a_waiting_run(bench, edited):
    await bench.start(tour(before=["Hello."]))
    await bench.user.say("/tour")
    await bench.stop()
    await bench.start(tour(before=edited))
    assert await bench.user.say("Ada") == "Ready?"


@pytest.fixture
async def bot(bench):
    install(bench.home, "laundry.py", "ready.py", "feedback.py")
    return await bench.start()


async def start_a_wash(bot):
    await bot.user.say("/laundry")
    assert await bot.user.tap("Cotton") == "I'll write in 90 minutes."


async def heard_after(bot, **duration):
    return [message.text for message in await bot.pass_time(**duration)]


async def test_a_sleep_leaves_the_chat_free_and_ends_once_after_a_restart(bot):
    await start_a_wash(bot)
    assert "waiting for a set time" in await bot.user.say("/trace")
    assert await bot.user.say("Hello") == "Fine."
    assert await bot.user.say("/stop") == "There is nothing to stop."
    await bot.restart()
    assert await heard_after(bot, minutes=85) == []
    assert await heard_after(bot, minutes=6) == ["Your washing is done."]
    await bot.restart()
    assert await heard_after(bot, days=1) == []


async def test_a_time_that_came_while_the_bot_was_off_is_not_missed(bot):
    await start_a_wash(bot)
    await bot.stop()
    clock.offset += timedelta(days=2)
    await bot.start()
    assert await bot.user.hear() == "Your washing is done."


async def test_forget_ends_a_sleep(bot):
    await start_a_wash(bot)
    await bot.user.say("/forget")
    await bot.user.tap("Erase")
    await bot.sees(bot.user, "Erased.")
    assert await bot.rows(Run) == []
    assert "wake" not in [timer.kind for timer in await bot.rows(Timer)]


@pytest.mark.sqlite
@pytest.mark.parametrize("minutes", [10, 100])
async def test_a_restore_loses_no_reminder(bot, minutes):
    await start_a_wash(bot)
    await save(bot)
    await bot.stop()
    clock.offset += timedelta(minutes=minutes)
    await go_back(bot)
    await bot.pass_time(hours=2)
    assert [message.text for message in bot.user.messages] == ["Your washing is done."]


@pytest.mark.sqlite
@pytest.mark.parametrize("asks", [False, True])
async def test_after_a_restore_an_overdue_run_acts_only_on_a_new_answer(bench, asks):
    charged = []

    @tool(repeatable=True)
    def charge() -> None:
        """Charge the rent."""
        charged.append(True)

    @workflow(command="Pay the rent tomorrow")
    def rent(flow: Flow) -> str:
        flow.sleep_until(flow.now() + timedelta(days=1))
        flow.say(f"It is {flow.now():%Y}.")
        if asks:
            flow.choose("Pay now?", {"pay": "Pay"})
        flow.call(charge)
        return "Paid."

    await bench.start(rent, charge)
    await bench.user.say("/rent")
    await save(bench)
    await bench.stop()
    clock.offset += timedelta(days=2)
    await go_back(bench, things=(rent, charge))
    await bench.sees(bench.user, "Pay now?" if asks else "so that nothing is done twice")
    assert charged == [] and bench.user.messages[0].text.startswith("It is ")
    if asks:
        assert await bench.user.tap("Pay") == "Paid." and charged == [True]


async def test_a_time_without_a_zone_is_refused_at_its_line(bench):
    @workflow(command="Wait")
    def wait(flow: Flow) -> None:
        flow.sleep_until(datetime.fromisoformat("2030-01-01 09:00"))

    await bench.start(wait)
    assert "went wrong" in await bench.user.say("/wait")
    await bench.sees(bench.admin, "takes a datetime that has a time zone")


async def test_another_user_is_told_once_in_their_own_language(bot):
    italian = bot.channel.actor(77, "it")
    await italian.say("/start")
    await bot.admin.say("/ready")
    assert await bot.admin.say("77") == "I have told them."
    assert [each.text for each in italian.messages[1:]] == ["La riparazione è pronta."]


@pytest.mark.parametrize("who", ["admin", "other"])
async def test_a_message_to_another_user_is_erased_with_either_of_them(bot, who):
    await bot.other.say("Hello")
    await bot.admin.say("/ready")
    await bot.admin.say(str(OTHER))
    actor = getattr(bot, who)
    await actor.say("/forget")
    await actor.tap("Erase")
    await bot.sees(actor, "Erased.")
    assert not any("repair" in each.text for each in await bot.rows(Outgoing))
    assert not any("repair" in str(each.payload) for each in await bot.rows(Step))


@pytest.mark.parametrize("user_id", ["12345", "9" * 30, str(OTHER)])
async def test_an_unknown_or_blocked_user_is_not_told(bot, user_id):
    await bot.other.say("Hello")
    await bot.execute(update(Person).filter_by(id=OTHER).values(role=Role.BLOCKED))
    await bot.admin.say("/ready")
    assert await bot.admin.say(user_id) == "I can't write to that user."
    assert not any("repair" in each.text for each in bot.other.messages)


async def test_a_changed_workflow_does_not_tell_anyone_twice(bench):
    def asking(question):
        def guest(flow: Flow) -> None:
            flow.tell(OTHER, "You are invited.")
            flow.ask(question)

        return workflow(command="Invite")(guest)

    await bench.start(asking("When?"))
    await bench.other.say("Hello")
    await bench.user.say("/guest")
    await bench.stop()
    await bench.start(asking("Where?"))
    assert "changed" in await bench.user.say("Today")
    assert [each.text for each in bench.other.messages] == ["Fine.", "You are invited."]


async def test_the_model_picks_a_key_once_and_its_tokens_are_counted(bot):
    bot.model.replies = ["unhappy"]
    assert (
        await bot.user.say(f"/feedback The soup was c{'o' * 3000}ld")
        == "We are sorry to hear that."
    )
    [request] = bot.model.requests
    assert request.choices == ["happy", "unhappy"]
    assert len(request.messages[-1].content) < 2010
    assert sum(step.completion_tokens for step in await bot.rows(Step)) == 1


@pytest.mark.parametrize("reply", [ModelError("down"), "something else"])
async def test_no_answer_from_the_model_is_none_at_every_replay(bot, reply):
    bot.model.replies, bot.model.default = [reply], "unhappy"
    assert await bot.user.say("/feedback Lovely") == "All in all?"
    await bot.restart()
    assert await bot.user.tap("Not good") == "We are sorry to hear that."
    assert "Not good" in bot.user.messages[-2].text


async def test_a_question_waits_its_turn_for_the_model_and_can_be_stopped(bot):
    bot.model.replies = [held := Held()]
    await bot.other.send("A story")
    await held.started.wait()
    await bot.user.send("/feedback Lovely")
    await bot.until(lambda: bot.app.services.queue.waiting == 1)
    await bot.user.send("/stop")
    await bot.until(lambda: bot.app.services.queue.waiting == 0)
    assert len(bot.model.requests) == 1
