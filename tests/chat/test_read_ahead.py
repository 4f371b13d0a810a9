"""The model reads a message while the bot waits for more of it."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.scripted import Held
from tests.support.stopped_clock import stopped_clock

LONG = timedelta(seconds=60)


@pytest.fixture
async def waiting(bench, monkeypatch):
    """Returns a function that sends a message whose debounce does not end during the test."""
    await bench.start()

    async def send(text, user=None):
        monkeypatch.setattr("bot.chat.turns.DEBOUNCE", LONG)
        monkeypatch.setattr("bot.chat.scheduling.LONGEST_DEBOUNCE", LONG)
        await (user or bench.user).send(text)

    return send


def read_ahead(bench):
    return [request for request in bench.model.warmed if not request.idle]


@pytest.mark.parametrize(
    "agent", ["no-system-prompt", "assistant", "red-team", "uncomfortable-truths"]
)
async def test_the_prompt_that_is_read_ahead_is_the_turns_first(bench, monkeypatch, agent):
    await bench.start()
    await bench.user.say(f"/agent {agent}")
    await bench.user.say("I plan to open a bakery next spring.")
    bench.model.requests.clear()
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=1))
    with stopped_clock():
        await bench.user.send("My sister will lend me the money.")
        await bench.until(lambda: read_ahead(bench))
    await bench.user.hear()
    early, real = read_ahead(bench)[0], bench.model.requests[0]
    assert (early.messages, early.tools, early.chat) == (real.messages, real.tools, real.chat)
    assert 0 < early.seconds <= 1


async def test_a_prompt_that_will_begin_with_passages_is_not_read_ahead(bench, monkeypatch):
    bench.agent(prompt="You help.", documents="faq")
    await bench.start()
    await bench.user.say("Hello")
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=0.5))
    assert await bench.user.say("When do you open?") == "Fine."
    assert not read_ahead(bench)


async def test_a_busy_model_reads_nothing_ahead(bench, monkeypatch):
    await bench.start()
    bench.model.replies.append(held := Held())
    await bench.admin.send("Tell me a story")
    await held.started.wait()
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=0.2))
    await bench.user.send("Hello")
    await bench.until(lambda: bench.app.services.queue.waiting)
    held.released.set()
    await bench.channel.settle()
    assert bench.user.messages[-1].text == "Fine." and not read_ahead(bench)


@pytest.mark.parametrize("command", ["/stop", "/forget"])
async def test_reading_ends_with_its_turn(bench, waiting, command):
    await bench.user.say("Hello")
    held = Held()

    async def warm(request):
        if not request.idle:
            await held(request, lambda progress: None)

    bench.model.warm = warm
    await waiting("A secret")
    await held.started.wait()
    await bench.user.send(command)
    if command == "/forget":
        await bench.until(lambda: bench.user.messages[-1].buttons)
        await bench.user.tap("Erase")
    await asyncio.wait_for(held.cancelled.wait(), 10)


async def test_a_failure_to_read_ahead_leaves_the_reply_alone(bench, monkeypatch):
    await bench.start()
    await bench.user.say("Hello")
    tried = []

    async def warm(request):
        tried.append(request.idle)
        raise RuntimeError

    bench.model.warm = warm
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=0.5))
    with stopped_clock():
        await bench.user.send("And now?")
        await bench.until(lambda: False in tried)
    assert await bench.user.hear() == "Fine."
