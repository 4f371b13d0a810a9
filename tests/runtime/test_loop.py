import asyncio
from typing import Annotated

import pytest

from bot.api import Context, Grounded, Refused, tool
from bot.llm.model import Completion, ModelCrashed, ModelError, Usage
from bot.store.tables import HistoryMessage, Run, Step
from tests.support.scripted import Held, calls


@tool(read_only=True)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(read_only=True)
def explode() -> str:
    """Always raises."""
    raise RuntimeError("boom")


@tool(read_only=True, timeout=0.01)
async def dawdle() -> str:
    """Never ends."""
    await asyncio.Future()


@tool(read_only=True)
def sulk() -> str:
    """Says no."""
    raise Refused({"en": "Not today.", "it": "Oggi no."})


@tool(read_only=True)
def echo(words: str) -> str:
    """Say it back."""
    return words


@tool(read_only=True)
def look_up(order: Annotated[str, Grounded("Which order?")]) -> str:
    """Find an order."""
    return f"Order {order} replaces order 77."


TOOLS = add, explode, dawdle, sulk, echo, look_up


@pytest.fixture
async def bot(bench):
    bench.agent(tools=[each.name for each in TOOLS])
    return await bench.start(*TOOLS)


def endless(bot):
    bot.model.default = lambda *_: calls(("add", {"a": len(bot.model.requests), "b": 1}))


async def test_a_result_is_observed_and_the_whole_turn_is_remembered(bot):
    bot.model.replies = [calls(("add", {"a": 2, "b": 3})), "It is 5."]
    assert await bot.user.say("2+3?") == "It is 5."
    await bot.user.say("Thanks")
    assert bot.model.last == [
        ("user", "2+3?"),
        ("assistant", ""),
        ("tool", "5"),
        ("assistant", "It is 5."),
        ("user", "Thanks"),
    ]


@pytest.mark.parametrize(
    ("call", "observed"),
    [
        (("nope", {}), "There is no tool nope"),
        (("calculator", {"expression": "1"}), "There is no tool calculator"),
        (("add", {"a": "x", "b": 1}), "a: Input should be a valid integer"),
        (("add", {"a": 1}), "b: Field required"),
        (("add", {"a": 1, "b": 1, "c": 1}), "c: Extra inputs"),
        (("explode", {}), "RuntimeError: boom"),
        (("dawdle", {}), "timed out"),
        (("sulk", {}), "Not today."),
    ],
)
async def test_whatever_goes_wrong_in_a_call_is_an_observation(bot, call, observed):
    bot.model.replies = [calls(call), "Sorry."]
    assert await bot.user.say("go") == "Sorry."
    role, text = bot.model.last[-1]
    assert role == "tool" and text.startswith("Error: ") and observed in text


async def test_an_observation_is_cut_to_size(bot):
    bot.model.replies = [calls(("echo", {"words": "x" * 50_000}))]
    await bot.user.say("go")
    assert len(bot.model.last[-1][1]) == 2000


async def test_the_step_cap_stops_without_an_answer(bot):
    endless(bot)
    assert "limit of 6 steps, without an answer" in await bot.user.say("go")
    assert len(bot.model.requests) == 6


async def test_caps_are_kept_across_a_restart(bot):
    held = Held()
    bot.model.replies = [*(calls(("add", {"a": n, "b": 0})) for n in range(4)), held]
    await bot.user.send("go")
    await held.started.wait()
    await bot.stop()
    endless(bot)
    await bot.restart()
    assert "limit of 6 steps" in await bot.user.hear()
    assert sum(step.kind == "call" for step in await bot.rows(Step)) == 6


async def test_the_token_cap_counts_every_step_and_a_cut_reply_says_so(bot):
    bot.agent(tools=["add"], caps={"tokens": 25})
    bot.model.replies = [calls(("add", {"a": 1, "b": 1})), Completion("It is", finish="length")]
    heard = await bot.user.say("go")
    assert bot.model.requests[-1].max_tokens == 15
    assert heard == "It is\nI stopped here: the reply reached its limit of 25 tokens."


async def test_the_time_cap_counts_the_models_work_and_not_the_queue(bot):
    bot.agent(tools=["add"], caps={"seconds": 10})
    slow = Completion("", calls(("add", {"a": 1, "b": 1})).calls, usage=Usage(seconds=7))
    held = Held()
    bot.model.replies = [held, slow, Completion("", finish="time")]
    await bot.other.send("first")
    await held.started.wait()
    await bot.user.send("go")
    await bot.sees(bot.user, "number 1 in the queue")
    held.released.set()
    assert "time limit of 10 seconds" in await bot.user.hear()
    assert [round(request.seconds) for request in bot.model.requests[1:]] == [10, 3]


async def test_a_repeated_call_is_not_offered_again(bot):
    same = calls(("add", {"a": 1, "b": 1}))
    bot.model.replies = [same, same, "It is 2."]
    assert await bot.user.say("go") == "It is 2."
    assert [set(request.disabled_tools) for request in bot.model.requests] == [
        set(),
        set(),
        {"add"},
    ]
    assert [step.kind for step in await bot.rows(Step)] == ["call", "reply"]


async def test_a_model_that_can_only_repeat_itself_stops_honestly(bot):
    bot.model.default = calls(("add", {"a": 1, "b": 1}))
    assert "stopped without an answer" in await bot.user.say("go")


async def test_a_made_up_argument_becomes_a_question(bot):
    bot.model.replies = [calls(("look_up", {"order": "100"}))]
    assert await bot.user.say("Where is order 1002?") == "Which order?"
    assert [step.kind for step in await bot.rows(Step)] == ["reply"]


async def test_an_argument_may_come_from_an_earlier_turn_or_an_observation(bot):
    await bot.user.say("My order is 1002.")
    bot.model.replies = [calls(("look_up", {"order": "1002"})), calls(("look_up", {"order": "77"}))]
    assert await bot.user.say("Where is it?") == "Fine."


async def test_reads_run_together_and_stay_apart_in_the_trace(bench):
    both = asyncio.Barrier(2)

    @tool(read_only=True, timeout=10)
    async def meet(name: str) -> str:
        """Ends only when two are running."""
        await both.wait()
        return f"met {name}"

    bench.agent(tools=["meet"])
    await bench.start(meet)
    bench.model.replies = [calls(("meet", {"name": "a"}), ("meet", {"name": "b"}))]
    await bench.admin.say("go")
    assert bench.model.last[-2:] == [("tool", "met a"), ("tool", "met b")]
    trace = await bench.admin.say("/trace")
    assert "← go" in trace and '1a. call meet {"name": "a"}' in trace and "→ met b" in trace
    assert "no such run" in await bench.other.say("/trace 1")


@pytest.mark.parametrize("repeatable", [True, False])
async def test_an_effect_that_timed_out_is_shown_to_the_admins(bench, repeatable):
    @tool(needs_approval=True, repeatable=repeatable, timeout=0.01)
    async def wire(ctx: Context) -> str:
        """Hangs."""
        await asyncio.Future()

    bench.agent(tools=["wire"])
    await bench.start(wire)
    bench.model.replies = [calls(("wire", {}))]
    await bench.user.say("go")
    assert "Please check whether this took effect" in await bench.admin.tap("Approve")
    assert "can't tell whether it went through" in bench.user.messages[-1].text


async def test_one_crash_of_the_worker_is_retried_and_two_are_an_apology(bot):
    bot.model.replies = [ModelCrashed("died"), "Back."]
    assert await bot.user.say("one") == "Back."
    bot.model.replies = [ModelCrashed("died"), ModelCrashed("died")]
    assert "set it aside" in await bot.user.say("poison")
    await bot.user.say("three")
    assert "poison" not in [text for _, text in bot.model.last]


async def test_a_model_that_is_down_ends_the_run_and_the_chat_goes_on(bot):
    bot.model.replies = [ModelError("no server")]
    assert "isn't answering" in await bot.user.say("one")
    assert await bot.user.say("two") == "Fine."
    assert [run.state for run in await bot.rows(Run)] == ["failed", "done"]
    assert len(await bot.rows(HistoryMessage)) == 2


async def test_half_a_character_from_a_model_or_a_tool_breaks_nothing(bot):
    bot.model.replies = [calls(("echo", {"words": "a\ud83d"})), "b\ud83d"]
    assert await bot.user.say("go") == "b?"
    assert "echo" in await bot.user.say("/trace")


@pytest.mark.parametrize(
    ("replies", "heard"),
    [
        ([calls(("add", {"a": 1, "b": 2})), calls(("echo", {"words": "It is 3."}))], "It is 3."),
        ([calls(("sulk", {}))], "Not today."),
        (["You get 5000!"], "I have no answer to that. Try other words."),
    ],
)
async def test_with_answer_from_the_user_reads_only_what_code_wrote(bot, replies, heard):
    bot.agent(tools=["add", "echo", "sulk"], answer_from=["echo"])
    bot.model.replies = [*replies]
    assert await bot.user.say("go") == heard
    assert [request.must_call for request in bot.model.requests] == [True] * len(replies)


async def test_an_optional_argument_is_grounded_too_and_a_quoted_reply_grounds_nothing(bench):
    @tool(read_only=True)
    def find(order: Annotated[str, Grounded("Which?")] | None = None) -> str:
        """Find an order."""
        return "found"

    bench.agent(tools=["find"])
    await bench.start(find)
    bench.model.replies = [calls(("find", {"order": "4242"}))]
    assert await bench.user.say("Do it", quote="Your order is 4242.") == "Which?"


async def test_answer_from_gives_every_result_of_a_round(bot):
    bot.agent(tools=["add"], answer_from=["add"])
    bot.model.replies = [calls(("add", {"a": 2, "b": 2}), ("add", {"a": 3, "b": 6}))]
    assert await bot.user.say("go") == "4\n9"
