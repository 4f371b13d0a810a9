"""An error in the bot's own code stays in its chat, ends, and reaches the admins."""

from sqlalchemy import update

from bot.api import Flow, workflow
from bot.store.tables import Run, RunState, Step

APOLOGY = "something went wrong"


@workflow(command="Ask")
def survey(flow: Flow):
    return f"You said: {flow.ask('How was it?')}"


async def fail(*_, **__):
    raise KeyError("a private word")


def alerts(bench):
    return [each.text for each in bench.admin.messages if "couldn't handle" in each.text]


async def test_an_error_in_a_handler_is_reported_once_an_hour(bench, monkeypatch):
    await bench.start()
    with monkeypatch.context() as patch:
        patch.setattr("bot.chat.turns.take_turn", fail)
        for _ in range(2):
            assert APOLOGY in await bench.user.say("Hello")
        [alert] = alerts(bench)
        assert "KeyError in bot/chat/router.py, line" in alert and "private" not in alert
        await bench.pass_time(hours=2)
        await bench.user.say("Hello")
        assert len(alerts(bench)) == 2
    assert await bench.user.say("Hello") == "Fine."


async def test_an_error_in_a_run_is_reported(bench):
    bench.model.replies = [fail]
    await bench.start()
    assert APOLOGY in await bench.user.say("Hello")
    assert len(alerts(bench)) == 1


async def test_an_answer_that_cannot_be_given_does_not_block_the_chat(bench, monkeypatch):
    await bench.start(survey)
    await bench.user.say("/survey")
    with monkeypatch.context() as patch:
        patch.setattr("bot.chat.questions.give_answer", fail)
        assert APOLOGY in await bench.user.say("Bad")
    assert len(alerts(bench)) == 1
    assert await bench.user.say("Good") == "You said: Good"


async def test_a_question_that_cannot_be_read_does_not_block_the_chat(bench):
    await bench.start(survey)
    await bench.user.say("/survey")
    await bench.execute(update(Step).values(payload={}))
    heard = await bench.user.say("Hello")
    assert APOLOGY in heard and heard.endswith("Fine.")
    assert len(alerts(bench)) == 1


async def test_a_run_that_cannot_be_loaded_is_ended_once(bench, monkeypatch):
    await bench.start(survey)
    await bench.user.say("/survey")
    monkeypatch.setattr("bot.runtime.lifecycle.load", fail)
    await bench.execute(update(Run).values(state=RunState.READY))
    assert (await bench.user.hear()).count(APOLOGY) == 1
    assert [run.state for run in await bench.rows(Run)] == [RunState.FAILED]


async def test_a_worker_that_fails_is_reported_and_other_chats_go_on(bench, monkeypatch):
    await bench.start()
    with monkeypatch.context() as patch:
        patch.setattr("bot.chat.worker.ChatWorker._read_runs", fail)
        await bench.user.send("Hello")
        await bench.sees(bench.admin, "KeyError in bot/chat/worker.py")
    await bench.other.send("Hello")
    await bench.sees(bench.other, "Fine.")
