"""The whole bot on a model server that fails. The pauses are shortened."""

import asyncio
from time import monotonic

import pytest

from bot.llm import health
from bot.llm.model import Message, ModelStalled, ModelUnavailable, Request
from bot.llm.queue import Queue
from bot.llm.server import deadlines, exchange
from bot.runtime.intents import second_opinion
from bot.store.tables import HistoryMessage
from tests.support.openai_server import Failure, HangUp, Reply

INTENTS = [
    {"id": name, "name": name.title(), "description": f"ask about {name}", "answer": f"{name}!"}
    for name in ("hours", "prices")
]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    monkeypatch.setattr(health, "CHECK_SECONDS", 0.05)


@pytest.fixture
async def bot(bench, model):
    bench.model = model
    bench.agent()
    yield await bench.start()
    await bench.stop()


def ask(chat):
    return Request([Message("user", "Hello")], str(chat))


def alerts(bot):
    return [message.text.split(".")[0].split(",")[0] for message in bot.admin.messages]


@pytest.mark.parametrize(
    "failure",
    [
        Failure(429, "Slow down"),
        Failure(429, "Slow down", "0.01"),
        Failure(500, "Oops"),
        Failure(502, "Bad gateway"),
        Failure(503, "Loading model"),
        HangUp(),
        Reply("Half", cut=True),
        Reply("Half", finish="abort"),
    ],
)
async def test_a_passing_failure_fails_no_waiting_request(server, model, failure):
    server.replies += [failure] * 10
    queue = Queue(model)
    done = await asyncio.gather(*(queue.complete(ask(chat)) for chat in range(20)))
    assert {each.text for each in done} == {"Fine."} and not server.replies


async def test_a_pause_that_the_server_asks_for_is_kept(server, model):
    times, queue = [], Queue(model)
    for reply in (Failure(429, "No", "0.3"), "Fine.", Failure(429, "No", "200")):
        server.replies.append(lambda _, reply=reply: times.append(monotonic()) or reply)
    await queue.complete(ask(1))
    assert times[1] - times[0] >= 0.29
    for chat in (2, 3):
        with pytest.raises(ModelUnavailable, match="429"):
            await queue.complete(ask(chat))
    assert len(server.requests) == 3


async def test_one_stall_ends_the_wait_of_the_whole_queue(server, model, monkeypatch):
    monkeypatch.setattr(deadlines, "SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(exchange, "SECONDS_PER_TOKEN", 0)
    server.default, queue = Reply(hold=asyncio.Event()), Queue(model)
    waiting = (queue.complete(ask(chat)) for chat in range(20))
    errors = await asyncio.gather(*waiting, return_exceptions=True)
    assert {type(error) for error in errors} == {ModelStalled} and len(server.requests) <= 8
    assert (queue.waiting, queue.serving) == (0, 0)


async def test_a_server_that_comes_back_in_time_troubles_nobody(bot, server):
    await server.stop()
    await bot.user.send("Hello")
    await bot.until(lambda: bot.db.outages.failing)
    await server.start()
    await bot.sees(bot.user, "Fine.")
    assert not bot.db.outages.failing and alerts(bot) == []


@pytest.mark.parametrize("restart", [False, True])
async def test_an_outage_and_its_end_are_told_once_in_a_quiet_bot(
    bot, server, monkeypatch, restart
):
    monkeypatch.setattr(health, "RETRY_SECONDS", 0.1)
    server.default = Failure(503, "Busy")
    assert "isn't answering" in await bot.user.say("Hello")
    await bot.pass_time(minutes=1)
    await bot.sees(bot.admin, "HTTP 503")
    if restart:
        await bot.restart()
    server.default = "Fine."
    await bot.sees(bot.admin, "The model works again")
    assert alerts(bot) == ["⚠️ The model is not working", "✅ The model works again"]


async def test_a_wrong_key_is_told_at_the_start(bench, server, model):
    server.key, bench.model = "sesame", model
    await bench.start()
    await bench.sees(bench.admin, "SPORTELLO_MODEL_KEY")
    await bench.stop()


async def test_a_stalled_server_leaves_a_customer_with_buttons(bot, server, monkeypatch):
    monkeypatch.setattr(second_opinion, "PATIENCE_SECONDS", 0.2)
    bot.agent(intents=INTENTS)
    await bot.app.selector.classifier.prepare(bot.app.services.agents.load("tester"))
    server.default = Reply(hold=asyncio.Event())
    assert "Which of these" in await bot.user.say("When do you open?")
    assert await bot.user.tap("Hours") == "hours!"
    await bot.pass_time(minutes=1)
    await bot.sees(bot.admin, "The model is not working")
    monkeypatch.setattr(second_opinion, "PATIENCE_SECONDS", 10**6)  # An outage is not waited for.
    await bot.other.send("When do you open?")
    await bot.sees(bot.other, "Which of these")


async def test_status_names_a_model_that_nobody_has_used_yet(bot):
    await bot.until(lambda: bot.app.services.queue.loaded)
    assert "isn't ready" not in await bot.admin.say("/status")


async def test_a_user_is_told_why_a_reply_in_a_loop_ends(bot, server):
    server.default = "I can help.\n" * 110
    answer = await bot.user.say("Hello")
    assert answer.count("I can help.") == 1 and "repeating myself" in answer


async def test_the_server_decides_what_is_too_long(bot, server):
    limit = 6000

    def judge(body):
        size = sum(len(message["content"]) for message in body["messages"])
        return "Fine." if size < limit else Failure(400, "It exceeds the context size")

    server.default = judge
    await bot.user.say("Remember me. " * 100)
    assert "too long" in await bot.user.say("кружки " * 900)
    assert len(await bot.rows(HistoryMessage)) == 2
    assert await bot.user.say("Well?") == "Fine." and len(server.requests[-1]["messages"]) == 3
    # The estimate is above the context of 8,192. The message fits, but not beside the history.
    answer = await bot.user.say("кружки " * 750)
    assert "summarised" in answer and answer.endswith("Fine.")
