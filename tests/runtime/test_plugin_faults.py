"""The owner's code fails only its own call, and the admins are told its file and line."""

import asyncio
import sys
import threading
from textwrap import dedent, indent

import pytest

from bot.cli.app import load_registry
from bot.cli.logs import RedactingFormatter
from bot.errors import OperatorError
from bot.store.tables import Approval, Outage, Step

pytestmark = pytest.mark.slow  # Most of these tests wait for a time limit to pass.

HEAD = """\
import asyncio, sys, threading, time
from typing import Annotated
from pydantic import AfterValidator
from sqlalchemy import text
from bot.api import *

ENDLESS = text("WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT max(x) FROM n")
CALLS, RELEASE = [], threading.Event()
"""
FLOW = """
@workflow(command="Try it")
def go(flow: Flow):
    return flow.call(work, words=flow.goal)
"""
TOOL = '@tool({})\n{} work(ctx: Context, words: str):\n    "Work."\n    CALLS.append(1)\n'
APPROVED = TOOL.format("needs_approval=True", "def")
PLACES = {
    "plain tool": TOOL.format("read_only=True, timeout=0.5", "def") + "BODY" + FLOW,
    "async tool": TOOL.format("read_only=True, timeout=0.5", "async def") + "BODY" + FLOW,
    "patient tool": TOOL.format("repeatable=True, timeout=600", "async def") + "BODY" + FLOW,
    "workflow": '@workflow(command="Try it")\ndef go(flow: Flow):\n    words = flow.goal\nBODY',
    "validator": "def check(words):\nBODY\n"
    + TOOL.format("read_only=True", "def").replace("str", "Annotated[str, AfterValidator(check)]")
    + FLOW,
    "on_request": APPROVED + "@work.on_request\nasync def card(ctx, words):\nBODY" + FLOW,
    "on_decision": APPROVED
    + "@work.on_decision\nasync def decided(ctx, verdict, words):\nBODY"
    + FLOW,
    "available": "async def is_open(tx):\n    CALLS.append(1)\nBODY\n"
    + '@workflow(command="Try it", available=is_open)\ndef go(flow): return "Open."',
}
WORDS = "my-private-words"

SPIN = "while True: pass  # here"
SLEEP = "time.sleep(600)  # here"
HANG = "await asyncio.sleep(600)  # here"
DEAF = "while True:\n    try: await asyncio.sleep(600)  # here\n    except BaseException: pass"
DEAF_SLEEP = "while True:\n    try: time.sleep(600)\n    except: pass  # here"
NO_TABLE = "await tx.execute(text('SELECT * FROM missing'))  # here"
SLOW_SQL = "await tx.execute(ENDLESS)  # here"
EXIT = "sys.exit(words)  # here"


def writing(body):
    return f"async with ctx.write() as tx:\n{indent(body, '    ')}"


def set_limits(monkeypatch, seconds):
    """Set how long the owner's code may take. Only code that never ends needs a short limit."""
    for name in (
        "plugins.calls.BLOCKING_SECONDS",
        "plugins.transactions.WRITE_SECONDS",
        "approvals.hooks.WRITE_SECONDS",
        "workflows.definition.REPLAY_SECONDS",
        "workflows.definition.AVAILABLE_SECONDS",
    ):
        monkeypatch.setattr(f"bot.runtime.{name}", seconds)


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    set_limits(monkeypatch, 0.75)
    monkeypatch.setattr("bot.runtime.plugins.calls.GRACE_SECONDS", 0.75)
    monkeypatch.setattr("bot.runtime.tools.executor.STOPPING_SECONDS", 0.75)
    monkeypatch.setattr("bot.runtime.plugins.interrupts.REPEAT_SECONDS", 0.1)


def write(home, source):
    """Write a plugin, and return the place of the line that is marked `# here`."""
    (home / "plugins").mkdir(parents=True, exist_ok=True)
    source = HEAD + dedent(source)
    (home / "plugins" / "own.py").write_text(source)
    number = source.partition("# here")[0].count("\n") + 1
    return f"plugins/own.py, line {number}:"


async def start(bench, place, body):
    where = write(bench.home, PLACES[place].replace("BODY", indent(body, "    ")))
    await bench.start()
    return where


def plugin():
    return sys.modules["plugins.own"]


def calls():
    return len(plugin().CALLS)


def alerts(bench):
    return [each.text for each in bench.second_admin.messages if "needs to fix" in each.text]


@pytest.mark.parametrize(
    ("place", "body", "what"),
    [
        ("plain tool", EXIT, "SystemExit"),
        ("plain tool", "next(iter([]))  # here", "RuntimeError"),
        ("plain tool", SPIN, "timed out"),
        ("plain tool", "asyncio.run(ctx.tell_admins('Hi'))  # here", "only an async tool"),
        ("async tool", "raise KeyboardInterrupt(words)  # here", "KeyboardInterrupt"),
        ("async tool", "raise asyncio.CancelledError(words)  # here", "CancelledError"),
        ("async tool", "asyncio.current_task().cancel()\n" + HANG, "CancelledError"),
        ("async tool", f"async def f(): {EXIT}\nawait asyncio.gather(f())", "SystemExit"),
        ("async tool", DEAF, "timed out"),
        ("async tool", SLEEP, "blocked the whole bot"),
        ("async tool", "return Report(5, 'Done.')  # here", "must be a text"),
        ("async tool", writing(NO_TABLE), "missing"),
        ("patient tool", writing(DEAF), "kept ctx.write() open"),
        ("patient tool", writing(SLOW_SQL), "kept ctx.write() open"),
        ("patient tool", writing("pass") + "\n" + NO_TABLE, "InvalidRequestError"),
        ("workflow", "{}[words]  # here", "KeyError"),
        ("workflow", EXIT, "SystemExit"),
        ("workflow", SPIN, "timed out"),
        ("workflow", "flow.ask('Which?', '(')  # here", "regular expression"),
        ("workflow", "flow.choose('Which?', {})  # here", "at least one choice"),
        ("workflow", "flow.choose('Which?', {1: 'One'})  # here", "keys are strings"),
        ("workflow", "flow.call(print)  # here", "@tool"),
        ("validator", EXIT, "SystemExit"),
        ("on_request", EXIT, "SystemExit"),
        ("on_request", writing(NO_TABLE), "missing"),
        ("on_request", HANG, "timed out"),
    ],
)
async def test_a_fault_fails_its_call_and_is_told_once(
    bench, caplog, monkeypatch, place, body, what
):
    if not what.startswith(("timed out", "blocked", "kept")):
        set_limits(monkeypatch, 60)
        monkeypatch.setitem(PLACES, place, PLACES[place].replace("timeout=0.5", "timeout=60"))
    where = await start(bench, place, body)
    for actor in bench.user, bench.other:
        assert "something went wrong" in await actor.say(f"/go {WORDS}")
    await bench.sees(bench.second_admin, where)
    [alert] = alerts(bench)
    assert what in alert and calls() <= 2
    assert where in await bench.admin.say("/status")
    assert await bench.user.say("Hello") == "Fine."
    logged = "\n".join(map(RedactingFormatter().format, caplog.records))
    assert where in logged and WORDS not in logged + alert


@pytest.mark.parametrize(
    "body",
    [
        "sys.exit()  # here",
        "raise asyncio.CancelledError  # here",
        NO_TABLE,
        SLOW_SQL,
        "await tx.rollback()\n1 / 0  # here",
        DEAF,
        SPIN,
    ],
)
async def test_a_failing_availability_check_hides_only_its_workflow(bench, body):
    where = await start(bench, "available", body)
    listed = await bench.user.say("/help")
    assert "/stop" in listed and "/go" not in listed
    assert "isn't set up" in await bench.other.say("/go")
    await bench.sees(bench.second_admin, where)
    assert len(alerts(bench)) == 1


async def test_code_that_held_up_the_bot_is_left_out_for_a_minute(bench):
    await start(bench, "available", DEAF_SLEEP)
    for _ in range(3):
        assert "/stop" in await bench.user.say("/help")
    assert calls() == 1
    await bench.pass_time(seconds=61)
    await bench.user.say("/help")
    assert calls() == 2


@pytest.mark.parametrize(
    "failure", [EXIT, NO_TABLE, SLOW_SQL, HANG, SLEEP, f"await tx.commit()\n{NO_TABLE}"]
)
async def test_a_failing_decision_hook_cancels_the_request_and_says_why(
    bench, monkeypatch, failure
):
    if failure not in (HANG, SLEEP):
        set_limits(monkeypatch, 10)  # A slow statement has a fifth of this time in which to fail.
    body = "if verdict != 'approved': return\nawait ctx.tell_admins('undone')\n" + writing(failure)
    where = await start(bench, "on_decision", body)
    await bench.user.say("/go now")
    await bench.admin.tap("Approve")
    assert [each.verdict for each in await bench.rows(Approval)] == ["cancelled"]
    assert where in bench.admin.messages[0].text and calls() == 0
    assert "undone" not in [each.text for each in bench.admin.messages]
    told = bench.user.messages[-1].text
    assert "can't go ahead" in told and "own.py" not in told


async def test_a_hook_may_commit_and_close_its_session(bench, monkeypatch):
    set_limits(monkeypatch, 60)
    body = "await ctx.tell_admins('Noted.')\nawait tx.commit()\nawait tx.close()"
    await start(bench, "on_decision", writing(body))
    await bench.user.say("/go now")
    assert "Noted." in await bench.admin.tap("Approve")
    assert calls() == 1


async def test_a_failing_amendment_leaves_the_request_waiting(bench):
    hooks = """
@work.on_request
async def card(ctx, words): return Card("work", amendment=Amendment("Change", "How?"))
@work.on_amend  # here
async def amended(ctx, answer, words): return None
"""
    where = write(bench.home, APPROVED + hooks + FLOW)
    await bench.start()
    await bench.user.say("/go now")
    await bench.admin.tap("Change")
    answer = await bench.admin.say("Later")
    assert "still waits" in answer and where in answer and "must return a dict" in answer
    await bench.admin.tap("Approve")
    assert calls() == 1


async def test_calls_that_queue_behind_a_hung_write_do_not_each_hold_the_lock(bench):
    gate = "while len(CALLS) < 4: await asyncio.sleep(0.01)\n"
    await start(bench, "patient tool", gate + writing(f"CALLS.append('lock')\n{HANG}"))
    for number in range(4):
        await bench.channel.actor(100 + number).send("/go")
    await bench.channel.settle()
    assert plugin().CALLS.count("lock") == 1


async def test_a_write_inside_a_write_joins_it(bench, monkeypatch):
    set_limits(monkeypatch, 60)
    inside = "await asyncio.wait_for(ctx.tell_admins(words), 9)\n" + writing("1 / int(words)")
    await start(bench, "patient tool", writing(inside))
    for words in "0", "1":
        await bench.user.say(f"/go {words}")
    assert [each.text for each in bench.admin.messages if len(each.text) == 1] == ["1"]


async def test_concurrent_writes_of_one_call_each_get_a_transaction(bench, monkeypatch):
    set_limits(monkeypatch, 60)
    await start(bench, "patient tool", "await asyncio.gather(*map(ctx.tell_admins, 'abc'))")
    await bench.user.say("/go")
    assert sorted(each.text for each in bench.admin.messages) == ["a", "b", "c"]


@pytest.mark.sqlite
async def test_a_statement_that_looks_like_an_outage_is_not_retried_for_ever(bench, monkeypatch):
    monkeypatch.setattr("bot.runtime.tools.executor.pause_after", lambda _: asyncio.sleep(0))
    locked = "sys.modules['bot.store.database'].StoreUnavailable(OSError('locked'))"
    where = await start(bench, "patient tool", writing(f"raise {locked}  # here"))
    assert "something went wrong" in await bench.user.say("/go")
    await bench.sees(bench.admin, where)
    assert calls() == 3


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("def", "RELEASE.wait()"),
        ("async def", "await asyncio.to_thread(RELEASE.wait)"),
        ("async def", f"async with ctx.read() as tx: await tx.scalar(text('SELECT 1')); {HANG}"),
    ],
)
async def test_many_hung_calls_leave_room_for_everyone_else(bench, kind, body):
    tool = TOOL.format("read_only=True, timeout=600", kind)
    write(bench.home, f"{tool}    {body}\n{FLOW}")
    await bench.start()
    crowd = [bench.channel.actor(100 + n) for n in range(12)]
    try:
        for actor in crowd:
            await actor.send("/go")
        await bench.until(lambda: calls() == len(crowd))
        await crowd[0].send("/stop")
        await bench.sees(crowd[0], "Stopped.")
        await crowd[1].send("/forget")
        await bench.until(lambda: crowd[1].button("Erase"))
        await crowd[1].press(crowd[1].button("Erase").data)
        await bench.sees(crowd[1], "Erased.")
        await bench.stop()
    finally:
        plugin().RELEASE.set()


async def test_threads_that_cannot_be_stopped_do_not_pile_up(bench, monkeypatch):
    monkeypatch.setattr("bot.runtime.plugins.circuit_breaker.MAX_STUCK_THREADS", 1)
    await start(bench, "plain tool", "CALLS.append(0) if words else RELEASE.wait()")
    await bench.user.say("/go")
    assert "something went wrong" in await bench.user.say("/go on")
    plugin().RELEASE.set()
    await bench.until(no_thread_works)
    await bench.user.say("/go on")
    assert plugin().CALLS == [1, 1, 0]


def no_thread_works():
    return not any(getattr(each, "working", False) for each in threading.enumerate())


async def test_an_endless_thread_is_ended(bench):
    await start(bench, "workflow", "while True:\n    try: flow.ask('?')\n    except: pass")
    assert "something went wrong" in await bench.user.say("/go")
    await bench.until(no_thread_works)


async def test_a_bare_except_does_not_swallow_a_question(bench):
    await start(bench, "workflow", "try: return flow.ask('Which?')\nexcept: return 'Oops.'")
    assert await bench.user.say("/go") == "Which?"
    assert await bench.user.say("This") == "This"


async def test_a_hung_effect_does_not_keep_the_bot_from_stopping(bench):
    write(
        bench.home,
        TOOL.format("needs_approval=True, timeout=600", "async def") + indent(DEAF, "    ") + FLOW,
    )
    await bench.start()
    await bench.user.say("/go now")
    await bench.admin.press(bench.admin.button("Approve").data)
    await bench.until(calls)
    await bench.restart()
    await bench.sees(bench.admin, "check whether this took effect")
    assert calls() == 0


async def test_a_fault_ends_after_a_quiet_time_and_not_at_each_success(bench):
    where = await start(bench, "plain tool", "return str(1 // int(words))  # here")
    for words in "0101":
        await bench.user.say(f"/go {words}")
    await bench.sees(bench.second_admin, where)
    await bench.pass_time(minutes=11)
    await bench.user.say("/go 1")
    await bench.sees(bench.second_admin, "no longer fails")
    assert len(bench.second_admin.messages) == 2
    assert where not in await bench.admin.say("/status")


async def test_a_fault_lasts_through_a_restart_unless_the_plugin_was_changed(bench):
    where = await start(bench, "workflow", EXIT)
    await bench.user.say("/go")
    await bench.sees(bench.second_admin, where)
    await bench.restart()
    assert where in await bench.admin.say("/status")
    await bench.stop()
    await start(bench, "workflow", "return 'Fixed.'")
    await bench.sees(bench.second_admin, "no longer fails")
    assert await bench.rows(Outage) == [] and len(alerts(bench)) == 1


async def test_a_computed_follow_up_that_does_not_exist_is_told_at_once(bench):
    write(bench.home, APPROVED + "    return Report('Sent.', 'Sent.', then=words)" + FLOW)
    await bench.start()
    await bench.user.say("/go typo")
    await bench.admin.tap("Approve")
    await bench.sees(bench.admin, "then= of its Report names no workflow")
    assert bench.user.messages[-1].text == "Sent."
    assert (await bench.rows(Step))[0].state == "ok"


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("@workflow()  # here\nasync def go(flow): pass", "remove async"),
        ("@workflow()  # here\ndef go(flow): yield", "plain function"),
        ("@workflow()  # here\ndef go(): pass", "one argument"),
        ("@workflow(available=True)  # here\ndef go(flow): pass", "must be a function"),
        ("def f():\n    return Report('a', 'b', then='typo')  # here", "'typo' names no workflow"),
        ("sys.exit(3)  # here", "SystemExit: 3"),
        ("raise KeyboardInterrupt  # here", "KeyboardInterrupt"),
        ("import absent_library  # here", "No module named"),
        ("def broken(:  # here", "SyntaxError"),
        (SLEEP, "still being imported"),
    ],
)
def test_what_can_be_known_at_load_is_refused_there(tmp_path, monkeypatch, source, problem):
    monkeypatch.setattr("bot.runtime.plugins.loading.IMPORT_SECONDS", 0.75)
    where = write(tmp_path, source)
    with pytest.raises(OperatorError) as error:
        load_registry(tmp_path)
    assert where in str(error.value) and problem in str(error.value)


async def test_a_background_task_that_fails_is_reported(bench):
    task = f"async def later():\n    while len(CALLS) < 2: await asyncio.sleep(0.01)\n    {EXIT}\n"
    where = await start(bench, "patient tool", task + "asyncio.create_task(later())")
    await bench.user.say("/go")
    plugin().CALLS.append(1)
    await bench.sees(bench.admin, where)


async def test_a_task_that_nobody_awaits_logs_nobodys_words(caplog):
    forgotten = asyncio.get_running_loop().create_future()
    forgotten.set_exception(KeyError(WORDS))
    del forgotten
    [logged] = map(RedactingFormatter().format, caplog.records)
    assert "KeyError" in logged and WORDS not in logged


@pytest.mark.parametrize(
    "body",
    [
        "try:\n    async with asyncio.TaskGroup() as group: group.create_task(fail())\n"
        "except* ValueError: await asyncio.sleep(1.5)",
        "asyncio.create_task(fail()).add_done_callback(lambda task: task.exception())",
    ],
)
async def test_an_error_that_a_tool_handles_is_no_fault(bench, body):
    fail = "async def fail():\n    await asyncio.sleep(0.1)\n    raise ValueError\n"
    await start(bench, "patient tool", f"{fail}{body}\nreturn 'Fine.'")
    assert await bench.user.say("/go now") == "Fine."
    await asyncio.sleep(1.5)  # A report would come within this time.
    assert bench.db.outages.failing == {}


async def test_a_time_out_spares_a_task_that_later_calls_share(bench):
    body = """\
if words == "slow":
    CALLS.append(asyncio.create_task(asyncio.sleep(600)))
    await asyncio.sleep(600)
return "Gone." if CALLS[1].done() else "Alive."
"""
    await start(bench, "async tool", body)
    await bench.user.say("/go slow")
    assert await bench.user.say("/go again") == "Alive."
    plugin().CALLS[1].cancel()
