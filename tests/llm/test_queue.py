import asyncio
import random

import pytest

from bot.llm.model import (
    Completion,
    Message,
    ModelError,
    ModelInfo,
    PromptTooLong,
    QueueFull,
    Request,
    Scores,
    Waiting,
    Writing,
)
from bot.llm.queue import Queue


class HeldModel:
    """Works on each request until the test lets it go."""

    def __init__(self, slots):
        self.slots = slots
        self.loaded = asyncio.Event()
        self.loaded.set()
        self.broken = False
        self.started = []
        self.running = {}

    async def info(self):
        await self.loaded.wait()
        if self.broken:
            raise ModelError("cannot load")
        return ModelInfo("held", "held", 100, self.slots, True)

    async def count(self, request):
        return 7

    async def complete(self, request, listen=None):
        name = request.messages[0].content
        self.started.append(name)
        self.running[name] = asyncio.get_running_loop().create_future()
        try:
            await self.running[name]
        finally:
            del self.running[name]
        return Completion(name)

    async def score(self, request):
        await self.complete(request)
        return Scores([1.0])

    async def warm(self, request):
        await self.complete(request)


def request(name):
    """A name's first letter is its chat. Names with a tilde are idle work."""
    return Request([Message("user", name)], chat=name[0], idle="~" in name)


async def settle():
    """Nothing here waits on a clock, so a few turns of the event loop bring all to rest."""
    for _ in range(12):
        await asyncio.sleep(0)


class QueueHarness:
    def __init__(self, slots=1, limit=500):
        self.model = HeldModel(slots)
        self.queue = Queue(self.model, limit)
        self.tasks = {}
        self.heard = {}

    def start(self, name):
        listen = self.heard.setdefault(name, []).append
        self.tasks[name] = asyncio.create_task(self.queue.complete(request(name), listen))

    async def send(self, *names):
        for name in names:
            self.start(name)
        await settle()

    async def finish(self, *names):
        for name in names:
            self.model.running[name].set_result(None)
            await settle()

    async def drain(self):
        while self.model.running:
            await self.finish(next(iter(self.model.running)))


async def test_chats_take_turns_and_each_keeps_its_order():
    harness = QueueHarness()
    await harness.send("a1", "a2", "a3", "b1", "b2", "c1")
    promised = sorted(harness.heard.keys() - {"a1"}, key=lambda name: harness.heard[name][0].place)
    await harness.drain()
    assert harness.model.started == ["a1", "b1", "c1", "a2", "b2", "a3"] == ["a1", *promised]
    assert harness.tasks["b2"].result().text == "b2"


async def test_a_prompt_too_long_to_warm_is_not_reported_as_the_models_failure():
    harness = QueueHarness()
    warming = asyncio.create_task(harness.queue.warm(request("a1")))
    await settle()
    harness.model.running["a1"].set_exception(PromptTooLong("The prompt has 200 tokens."))
    await warming
    assert not harness.queue.last_error


async def test_slots_are_filled_but_a_chat_gets_only_one():
    harness = QueueHarness(slots=2)
    await harness.send("a1", "a2")
    assert list(harness.model.running) == ["a1"]
    await harness.send("b1", "c1")
    assert list(harness.model.running) == ["a1", "b1"]
    assert harness.queue.waiting == 2
    await harness.drain()


async def test_a_listener_gets_each_change_of_position():
    harness = QueueHarness()
    await harness.send("a1", "b1", "c1")
    await harness.send("d1")
    await harness.drain()
    assert harness.heard["a1"] == [Writing("")]
    assert harness.heard["c1"] == [Waiting(2), Waiting(1), Writing("")]


async def test_positions_are_reported_while_the_model_loads():
    harness = QueueHarness()
    harness.model.loaded.clear()
    await harness.send("a1", "b1", "c1")
    harness.tasks["a1"].cancel()
    await settle()
    assert harness.heard["c1"] == [Waiting(3), Waiting(2)]
    harness.model.loaded.set()
    await settle()
    await harness.drain()
    assert harness.model.started == ["b1", "c1"]


async def test_a_failed_load_reaches_everyone_and_is_tried_again():
    harness = QueueHarness()
    harness.model.broken = True
    await harness.send("a1", "b1")
    assert all(isinstance(task.exception(), ModelError) for task in harness.tasks.values())
    harness.model.broken = False
    await harness.send("a2")
    await harness.finish("a2")
    assert harness.tasks["a2"].result().text == "a2"


async def test_a_full_queue_refuses_but_still_counts_and_informs():
    harness = QueueHarness(limit=2)
    await harness.send("a1", "x~", "y~", "z~", "b1", "c1", "d1")
    assert {name for name, task in harness.tasks.items() if task.done()} == {"z~", "d1"}
    assert all(isinstance(harness.tasks[name].exception(), QueueFull) for name in ("z~", "d1"))
    assert await harness.queue.count(request("e1")) == 7
    assert (await harness.queue.info()).name == "held"
    await harness.drain()


async def test_scoring_and_warming_wait_their_turn():
    harness = QueueHarness()
    await harness.send("a1")
    both = asyncio.gather(harness.queue.score(request("b1")), harness.queue.warm(request("c1")))
    await settle()
    assert harness.queue.waiting == 2
    await harness.drain()
    assert await both == [Scores([1.0]), None]


async def test_a_failing_listener_does_not_silence_the_others():
    def deaf(progress):
        if isinstance(progress, Waiting):
            raise RuntimeError

    harness = QueueHarness()
    await harness.send("a1")
    task = asyncio.create_task(harness.queue.complete(request("b1"), deaf))
    await harness.send("c1")
    assert harness.heard["c1"] == [Waiting(2)]
    await harness.drain()
    assert task.result().text == "b1"


async def test_idle_work_gives_way_and_is_done_later():
    harness = QueueHarness(slots=2)
    await harness.send("x~", "y~")
    await harness.send("a1")
    assert list(harness.model.running) == ["a1"]
    assert harness.heard["a1"] == [Writing("")]
    assert harness.queue.waiting == 0
    await harness.drain()
    assert harness.model.started == ["x~", "a1", "x~", "y~"]
    assert harness.tasks["x~"].result().text == "x~"


async def test_a_time_out_inside_idle_work_is_not_taken_for_giving_way():
    harness = QueueHarness()
    await harness.send("x~")
    harness.model.running["x~"].set_exception(TimeoutError())
    with pytest.raises(TimeoutError):
        await harness.tasks["x~"]


@pytest.mark.parametrize("seed", range(40))
async def test_any_mix_of_arrivals_and_cancellations_loses_nothing(seed):
    dice = random.Random(seed)
    harness, cancelled = QueueHarness(slots=2), set()
    for n in range(120):
        move = dice.random()
        if move < 0.4:
            harness.start(f"{dice.choice('abc')}{n}{dice.choice(['', '', '~'])}")
        elif move < 0.6:
            if unfinished := [name for name, task in harness.tasks.items() if not task.done()]:
                cancelled.add(name := dice.choice(unfinished))
                harness.tasks[name].cancel()
        elif held := [future for future in harness.model.running.values() if not future.done()]:
            dice.choice(held).set_result(None)
        for _ in range(dice.randrange(3)):
            await asyncio.sleep(0)
            running = list(harness.model.running)
            assert len({name[0] for name in running}) == len(running) <= 2
            assert len(running) <= 1 or "~" not in "".join(running)
    await settle()
    await harness.drain()
    assert harness.queue.waiting == 0
    for name, task in harness.tasks.items():
        assert task.cancelled() if name in cancelled else task.result().text == name
    for chat in "abc":
        order = [
            int(name[1:]) for name in harness.model.started if name[0] == chat and "~" not in name
        ]
        assert order == sorted(order)
