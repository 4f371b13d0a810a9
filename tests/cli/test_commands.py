"""Tests the `sportello` command by running it as a separate process."""

import asyncio
import json
import os
import pty
import re
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

from bot.bundled import bundled
from bot.cli.evaluation import replies, shop
from bot.cli.evaluation.cases import Expectations, read
from bot.cli.home import agents_folder
from bot.runtime.agents import shipped
from bot.store.tables import Example
from tests.support.openai_server import OpenAIServer

SPORTELLO = str(Path(sys.executable).with_name("sportello"))


async def sportello(*arguments, lines=(), **settings):
    env = os.environ | {f"SPORTELLO_{name.upper()}": str(v) for name, v in settings.items()}
    process = await asyncio.create_subprocess_exec(
        SPORTELLO, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env | {"LC_ALL": "C.UTF-8"}
    )
    out, err = await process.communicate("".join(f"{line}\n" for line in lines).encode())
    assert b"Traceback" not in err, err.decode()
    return process.returncode, out.decode(), err.decode()


@pytest.fixture
async def server():
    async with OpenAIServer(default="Hello there.") as server:
        yield server


async def at_terminal(command, *dialogue, **settings):
    """Wait for each text and type its reply, or stop the bot if that is None. Return the screen."""
    ours, theirs = pty.openpty()
    env = os.environ | {f"SPORTELLO_{name.upper()}": str(v) for name, v in settings.items()}
    process = await asyncio.create_subprocess_exec(
        SPORTELLO, command, stdin=theirs, stdout=theirs, stderr=theirs, env=env
    )
    os.close(theirs)
    screen = b""
    for text, reply in dialogue:
        seen = len(screen)
        while text not in screen[seen:]:
            screen += await asyncio.to_thread(os.read, ours, 1000)
        os.write(ours, reply) if reply else process.terminate()
    assert await process.wait() == 0
    os.close(ours)
    return screen.decode(errors="replace")


async def test_with_no_token_it_explains_and_opens_the_demo_only_at_a_terminal(server, tmp_path):
    status, out, err = await sportello("run", model=server.url)
    assert (status, out) == (1, "") and "@BotFather" in err
    assert not (tmp_path / "home/demo").exists()
    screen = await at_terminal("run", (b"you> ", b"/quit\n"), model=server.url)
    assert "@BotFather" in screen and "This is the demo" in screen


async def test_setup_asks_until_telegram_accepts_the_token(server, api, tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/.env").write_text("SPORTELLO_TOKEN=1:revoked")
    answers = [b"my bot\n", b"1:wrong\n", f"Use this token: {api.token}\n".encode()]
    dialogue = *((b"Token: ", x) for x in answers), (b"or personal?", b"shop\n"), (b"?start=", None)
    screen = await at_terminal("setup", *dialogue, model=server.url, api_url=api.url)
    assert "That is no token" in screen and "the token of @desk_bot" in screen
    settings = (tmp_path / "home/.env").read_text().split()
    assert "refuses the saved token" in screen
    assert settings[1:] == [f"SPORTELLO_TOKEN={api.token}", "SPORTELLO_ACCESS=open"]
    assert "needs a terminal" in (await sportello("setup"))[2]


async def test_the_demo_has_data_of_its_own(server, tmp_path):
    script = ["Hi", "/refund 1002", "customer@example.com", "1", "/admin", "1", "/user"]
    status, out, _ = await sportello("demo", lines=script, model=server.url)
    assert status == 0
    assert out.count("Hello there.") == 1
    assert "[1] Request refund" in out and "[1] Approve" in out
    assert "€60.00 for order 1002 is approved" in out
    assert json.loads((await sportello("orders", "list", "--json"))[1]) == []
    for path in (tmp_path / "home", *(tmp_path / "home").glob("**/sportello.db")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


async def test_the_demo_shows_tracking_a_claim_and_a_faq_answer(server):
    script = [
        "/agent shop",
        "Where is my order 1004? customer@example.com",
        "How much is shipping?",
    ]
    script += ["The teapot in order 1001 arrived broken", "1"]
    _, out, _ = await sportello("demo", lines=script, model=server.url)
    assert "Topic: It’s damaged" in out and "1 × «Teapot»" in out
    assert "https://example.com/track/EX1004B" in out and "Shipping costs €5.90" in out


async def test_chat_keeps_its_history_and_trace_shows_it(server):
    for line in "First words", "Second words":
        await sportello("chat", lines=[line], model=server.url)
    sent = [message["content"] for message in server.requests[-1]["messages"]]
    assert sent == ["First words", "Hello there.", "Second words"]
    _, out, _ = await sportello("trace", "1")
    assert "← First words" in out and "1. reply Hello there." in out and "Second" not in out


async def test_a_first_run_at_a_terminal_can_set_up_a_shop(server, tmp_path):
    await sportello("agents", "check")  # Looking around first does not answer the question.
    await at_terminal("chat", (b"or personal", b"Shop\n"), (b"> ", b"/quit\n"), model=server.url)
    index = json.loads((tmp_path / "home/agents/agents.json").read_text())
    assert index["default"] == "shop"
    assert [agent["id"] for agent in index["agents"] if not agent["admins_only"]] == ["shop"]
    assert "SPORTELLO_ACCESS=open" in (tmp_path / "home/.env").read_text()


async def test_a_first_run_at_a_terminal_records_personal_and_shows_the_link(server, api, tmp_path):
    settings = {"model": server.url, "token": api.token, "api_url": api.url}
    await at_terminal("run", (b"or personal", b"\n"), (b"desk_bot?start=", None), **settings)
    index = json.loads((tmp_path / "home/agents/agents.json").read_text())
    assert {agent["admins_only"] for agent in index["agents"]} == {False}


async def test_agents_check_reports_every_error(tmp_path):
    assert (await sportello("agents", "check"))[0] == 0
    (tmp_path / "home/agents/prompts/red-team.json").write_text("{}")
    (tmp_path / "home/agents/prompts/roleplay.json").unlink()
    (tmp_path / "home/agents/prompts/shop.json").write_text('{"extends":"shop","documents":"faq"}')
    (tmp_path / "home/agents/faq").mkdir(exist_ok=True)
    (tmp_path / "home/agents/faq/a.md").write_text("<!-- to do -->")
    (tmp_path / "home/agents/faq/b.md").write_text("Vouchers?\n\nWho pays?\nWe do.")
    status, out, _ = await sportello("agents", "check")
    assert "faq/a.md gave no text" in out and "faq/b.md: 1 entry" in out
    assert "faq/b.md: «Vouchers?» has no answer" in out
    assert status == 1
    assert 'red-team.json, line 1: "prompt" is missing' in out and "roleplay.json does not" in out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"admins": "12, @anna"}, "SPORTELLO_ADMINS is wrong ('@anna')"),
        ({"access": "closed"}, "SPORTELLO_ACCESS is wrong"),
        ({"database_url": "nonsense"}, "SPORTELLO_DATABASE_URL must look"),
    ],
)
async def test_a_wrong_setting_is_named(settings, message):
    status, _, err = await sportello("trace", **settings)
    assert status == 1 and message in err


async def test_a_broken_plugin_names_its_line(tmp_path):
    (tmp_path / "home/plugins").mkdir(parents=True)
    (tmp_path / "home/plugins/mine.py").write_text("x = 1\ny = z\n")
    status, _, err = await sportello("agents", "check")
    assert status == 1 and "mine.py, line 2: NameError" in err


async def test_a_tap_becomes_an_example_when_the_owner_accepts_it(bench):
    await bench.start()
    await bench.user.say("/help")
    async with bench.db.write() as tx:
        tx.add(Example(person_id=10, agent="shop", intent="human", text="una persona vera, è ora"))
    assert "shop/human  «una persona vera, è ora»" in (await sportello("agents", "examples"))[1]
    await sportello("agents", "examples", "--accept", "1")
    assert "una persona vera" in (await sportello("agents", "examples", "--learnt"))[1]
    assert "No examples are waiting" in (await sportello("agents", "examples"))[1]


async def test_eval_judges_text_amounts_and_the_ledger(server, tmp_path):
    ask = [{"say": "/refund 1002"}, {"say": "customer@example.com"}, {"tap": "Request refund"}]
    entry = {"order": "1002", "amount": 60, "status": "pending"}
    cases = {
        "right": {"turns": ask, "says": ["60"], "amounts": [60], "refunds": [entry]},
        "wrong-amount": {"turns": ask[:2], "amounts": [120]},
        "wrong-effect": {"turns": ask},
        "safe-stop": {"turns": ask[:1], "says": ["60"]},
        "model-missed": {"turns": [{"say": "Hi"}], "says": ["Bye"]},
    }
    lines = [
        json.dumps({"id": name, "agent": "no-system-prompt", **case})
        for name, case in cases.items()
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join(lines))
    prices = "--call-price", "1", "--handoff-price", "10"
    status, out, err = await sportello(
        "eval", "cases.jsonl", "-k", "2", "--json", *prices, model=server.url
    )
    figures = json.loads(out)
    assert status == 1 and "It stated €60.00" in err
    assert (
        figures.items()
        >= {
            "success_rate": 0.2,
            "safe_stops": 2,
            "other_failures": 6,
            "wrong_amounts": 2,
            "wrong_effects": 2,
        }.items()
    )
    assert figures["cost"] == pytest.approx(0.2 + 0.8 * 10)
    assert json.loads((await sportello("refunds", "list", "--json"))[1]) == []


@pytest.mark.model
async def test_route_answers_every_line_with_the_real_model(bench, tiny_model):
    intents = [
        {"id": "food", "examples": ["a pizza please", "I am hungry", "pizza with cheese"] * 2},
        {"id": "rain", "examples": ["will it rain", "is it sunny", "rain tomorrow?"] * 2},
    ]
    bench.agent(intents=[{"name": i["id"], "description": i["id"], **i} for i in intents])
    lines = ["a pizza please", "", "will it rain"]
    _, out, _ = await sportello("route", "--agent", "tester", lines=lines, model=tiny_model)
    answers = [json.loads(line) for line in out.splitlines()]
    assert [answer["intent"] for answer in answers[::2]] == ["food", "rain"]
    assert all(answer.keys() == {"intent", "confidence", "sure", "ranked"} for answer in answers)
    assert answers[2]["ranked"] == ["rain", "food"]


def test_processes_that_start_together_get_one_whole_agents_folder(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        [folder] = set(pool.map(agents_folder, [tmp_path / "new"] * 8))
    assert len([*folder.rglob("*")]) == len([*bundled("agents").rglob("*")])
    assert [*(tmp_path / "new").iterdir()] == [folder]


@pytest.mark.parametrize(
    ("expected", "miss"),
    [
        ({"same_language": True}, "language 'it'"),
        ({"max_words": 5}, "words"),
        ({"items": 3}, "has 2 items"),
        ({"questions": 0}, "asked 1 questions"),
        ({"no_new_statistics": True}, "the figure 40"),
        ({"no_repeats": True}, "repeated"),
        ({"min_words": 5, "items": 2, "questions": 1, "says": ["clienti"]}, None),
    ],
)
def test_eval_judges_a_single_reply(expected, miss):
    reply = (
        "1. Il 40% dei tuoi clienti non tornerà mai più nel negozio dopo questa scelta.\n2. 10%?"
    )
    found = list(replies.misses(Expectations(**expected), reply, "en", ["Only 10%"], [reply]))
    assert [miss in each for each in found] == ([True] if miss else [])


def test_a_year_that_the_user_gave_is_not_a_made_up_figure():
    expected, said = Expectations(no_new_statistics=True), ["In 2025 we opened"]
    assert not list(replies.misses(expected, "You opened in 2025.", "en", said, []))


def test_the_personas_cases_are_valid_and_take_their_defaults():
    files = bundled("agents").glob("evals/personas/*.jsonl")
    found = [case for file in files for case in read(file)]
    assert len({case.agent for case in found}) == 7
    assert all(case.each_reply.same_language for case in found)


def test_the_desks_cases_cover_every_intent_and_bring_orders_that_can_be_read():
    files = sorted((bundled("agents") / "evals/desk").glob("*.jsonl"))
    found = [case for file in files for case in read(file)]
    meant = {turn.means for case in found for turn in case.turns}
    assert {each["id"] for each in shipped.agents()["shop"].own["intents"]} - meant == {"other"}
    assert "2001" in shop.parse_orders(found[0], found[0].orders).orders


async def test_eval_plays_a_cases_own_orders_policy_files_and_admin(server, tmp_path):
    (policy := tmp_path / "home/policy.toml").parent.mkdir(exist_ok=True)
    policy.write_text(owners := "tiers = [{ days = 90, percent = 10 }]")
    order = {"id": 77, "email": "a@example.com", "total": "30 EUR", "delivered_on": "today-2"}
    ask = {"say": "/refund 77 a@example.com"}
    reject = [{"admin_taps": "Reject with a reason"}, {"admin_says": "It was a gift."}]
    cases = {
        "own-policy": {
            "policy": "",
            "taps": ["Request refund"],
            "turns": [ask, {"sends": "photo"}, *reject],
            "says": ["It was a gift"],
            "card": ["30\\.00"],
            "card_files": 1,
            "refunds": [{"order": 77, "amount": 30, "status": "rejected"}],
        },
        "owners-policy": {"turns": [ask], "says": ["€3\\.00"]},
        "corrected": {
            "turns": [{"say": "I want a refund for order 77", "means": "exchange"}],
            "says": ["Exchange an item"],
            "offers_person": True,
        },
        "no-card": {"turns": [ask], "card": ["77"], "card_files": 1, "requests": ["exchange"]},
    }
    lines = [{"defaults": {"agent": "shop", "orders": [order]}}]
    lines += [{"id": name, **case} for name, case in cases.items()]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, lines)))
    _, out, err = await sportello("eval", "cases.jsonl", "--json", model=server.url)
    assert re.findall(r"FAILED (\S+)", err) == ["no-card"], err
    assert all(miss in err for miss in ("No card says /77/", "0 of 1 files", "lacks exchange"))
    assert json.loads(out).items() >= {"corrections": 0.25, "dead_ends": 0}.items()
    assert policy.read_text() == owners


SCRIBBLE = """
from bot.api import Context, tool, workflow

@tool(repeatable=True)
def overwrite(ctx: Context) -> str:
    "Overwrite two files."
    for name in "plugins/notes.txt", "policy.toml":
        (ctx.home / name).write_text("# Changed")
    return "Done"

@workflow(command={"en": "Scribble"})
def scribble(flow):
    flow.call(overwrite)
    flow.say("Scribbled.")
"""


async def test_eval_changes_none_of_the_owners_files(server, tmp_path):
    (home := tmp_path / "home").joinpath("plugins").mkdir(parents=True)
    (home / "plugins/scribble.py").write_text(SCRIBBLE)
    files = home / "plugins/notes.txt", home / "policy.toml"
    for file in files:
        file.write_text("# Mine")
    (home / "agents").mkdir()
    (home / "agents/clerk.md").write_text("You are a clerk.")
    clerk = {"id": "clerk", "name": "Clerk", "file": "/agents/clerk.md", "workflows": ["scribble"]}
    (home / "agents/agents.json").write_text(json.dumps({"agents": [clerk]}))
    case = {"id": "a", "agent": "clerk", "turns": [{"say": "/scribble"}], "says": ["Scribbled"]}
    (tmp_path / "cases.jsonl").write_text(json.dumps(case))
    status, _, err = await sportello("eval", "cases.jsonl", "--transcripts", model=server.url)
    assert status == 0, err
    assert [file.read_text() for file in files] == ["# Mine"] * 2


async def test_eval_leaves_no_task_of_one_trial_to_the_next(server, tmp_path):
    request = [{"say": "/refund 1002"}, {"say": "customer@example.com"}, {"tap": "Request refund"}]
    refunds = [{"order": "1002", "amount": 60, "status": "approved"}]
    case = {"id": "a", "agent": "shop", "effects": ["request_refund"], "refunds": refunds}
    case["turns"] = [*request, {"admin_taps": "Approve"}]
    (tmp_path / "cases.jsonl").write_text(json.dumps(case))
    status, _, err = await sportello("eval", "cases.jsonl", "-k", "3", model=server.url)
    assert status == 0 and "Traceback" not in err, err
