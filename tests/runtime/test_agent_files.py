import json
import os
from pathlib import Path

import pytest

from bot.bundled import bundled
from bot.cli.app import load_registry
from bot.runtime.agents import edits, file_cache
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import Agent, BrokenAgent, NoSuchAgent

DEEP = '{"prompt": "[",\n"notes": ' + "[" * 5000 + "]" * 5000 + "}"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "agents").mkdir()
    return AgentFolder(tmp_path / "agents", load_registry(tmp_path))


def write(folder, own='{"prompt": "Hi."}', file="a.json", **entry):
    (folder.path / "good.md").write_text("Be good.")
    (folder.path / file).write_bytes(own if isinstance(own, bytes) else own.encode())
    agents = [
        {"id": "good", "name": "Good", "file": "/agents/good.md"},
        {"id": "a", "name": "A", "file": f"/agents/{file}", **entry},
    ]
    (folder.path / "agents.json").write_text(
        json.dumps({"default": "good", "agents": agents}, indent=2)
    )


def test_the_shipped_agents_are_valid_and_have_avatars_and_italian_names(tmp_path):
    shipped = AgentFolder(bundled("agents"), load_registry(tmp_path))
    assert list(shipped.problems()) == []
    assert shipped.load(shipped.default_id()).prompt == ""
    assert not shipped.load("shop").generates_replies
    for summary in shipped.summaries():
        assert shipped.avatar(summary) and summary.translations["it"]["name"]


@pytest.mark.parametrize(
    ("own", "file", "prompt"),
    [
        ('{"prompt": ""}', "a.json", ""),
        ('\ufeff{\r\n"prompt": "Ciao è"}', "a.json", "Ciao è"),
        ('{"prompt": "One\ntwo"}', "a.JSON", "One\ntwo"),
        ('{"prompt": "\\ud83d\\ude00 \\\\ud83d"}', "a.json", "😀 \\ud83d"),
        ("One\r\ntwo", "a.md", "One\ntwo"),
        ('{"id": "b", "name": 5, "description": [], "prompt": "P", "notes": 1}', "a.json", "P"),
    ],
)
def test_prompts_as_people_save_them(folder, own, file, prompt):
    write(folder, own, file)
    agent = folder.load("A")
    assert (agent.id, agent.name, agent.prompt) == ("a", "A", prompt)


@pytest.mark.parametrize(
    ("own", "entry", "message"),
    [
        ("{}", {}, 'a.json, line 1: "prompt" is missing'),
        ('{"prompt": null}', {}, 'a.json, line 1: "prompt" is missing'),
        ("[]", {}, "a.json, line 1: the file must hold one object"),
        ('{\n"prompt": "x"\n"tools": []}', {}, "a.json, line 3: this is not JSON"),
        ('{"prompt": "",\n"caps": {\n"steps": 0}}', {}, 'a.json, line 3: "caps.steps"'),
        ('{"prompt": "",\n"tools": [\n"calculator",\n"x"]}', {}, "a.json, line 4: 'x' is not"),
        (b'{\n"prompt": "\xe8"}', {}, "a.json, line 2: this is not UTF-8"),
        ('{"prompt": ""}', {"admin_only": True}, 'agents.json, line 13: "admin_only": is not'),
        ('{"prompt": ""}', {"image": "../x.png"}, "agents.json, line 13: ../x.png is outside"),
        ('{"prompt": ""}', {"name": ""}, 'agents.json, line 11: "name"'),
        pytest.param(DEEP, {}, "a.json, line 2: this is not JSON: nested over 100", id="deep"),
        pytest.param('{"n": ' + "9" * 5000 + "}", {}, "a.json, line 1: this is not", id="long"),
        ('{"prompt":\n"\\ud83d"}', {}, "a.json, line 2: this is not JSON: a \\u escape"),
    ],
)
def test_an_error_names_file_and_line_and_hurts_no_other_agent(folder, own, entry, message):
    write(folder, own, **entry)
    with pytest.raises(BrokenAgent) as error:
        folder.load("a")
    assert str(error.value).startswith(message)
    assert [str(problem) for problem in folder.problems()] == [str(error.value)]
    assert folder.load("good").prompt == "Be good."


@pytest.mark.parametrize("path", ["../secret.md", "/agents/../secret.md", "link.md", "ABSOLUTE"])
def test_no_path_leaves_the_folder(folder, path):
    secret = folder.path.parent / "secret.md"
    secret.write_text("secret")
    (folder.path / "link.md").symlink_to(secret)
    write(folder)
    index = folder.path / "agents.json"
    path = str(secret) if path == "ABSOLUTE" else path
    index.write_text(index.read_text().replace("/agents/a.json", path))
    with pytest.raises(BrokenAgent, match="outside the agents folder"):
        folder.load("a")


def test_an_unknown_agent_is_another_error(folder):
    write(folder)
    with pytest.raises(NoSuchAgent):
        folder.load("nobody")


def test_listing_reads_no_prompt(folder, monkeypatch):
    write(folder)
    read, read_text = [], Path.read_text
    monkeypatch.setattr(
        Path, "read_text", lambda p, **kw: read.append(p.name) or read_text(p, **kw)
    )
    assert [summary.id for summary in folder.summaries()] == ["good", "a"]
    assert read == ["agents.json"]


def test_a_parsed_file_is_kept_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(file_cache, "SETTLE_SECONDS", -1)
    cache, file, reads = file_cache.FileCache(), tmp_path / "prompt.txt", []

    def read():
        cache.depend_on(file)
        reads.append(file.read_text())
        return reads[-1]

    file.write_text("One")
    assert [cache.get("key", read) for _ in range(2)] == ["One"] * 2
    file.write_text("Three")
    assert cache.get("key", read) == "Three" and reads == ["One", "Three"]


@pytest.mark.parametrize("key", [*Agent.model_fields])
def test_no_value_of_any_key_raises_anything_but_a_broken_agent(folder, key):
    os.mkfifo(folder.path / "pipe")
    values = "", "x" * 5000, "\0", "pipe", -1, 1e999, True, [], [[]], [{}], {"it": 1}, {"": {}}
    for value in values:
        for own, entry in ({key: value}, {}), ({}, {key: value}):
            write(folder, json.dumps({"prompt": ""} | own))
            index = json.loads((folder.path / "agents.json").read_text())
            index["agents"][1] |= entry
            (folder.path / "agents.json").write_text(json.dumps(index))
            assert all(isinstance(problem, BrokenAgent) for problem in folder.problems())
            assert folder.load("good").prompt == "Be good."


def texts(actor):
    return [message.text for message in actor.messages]


@pytest.mark.parametrize("file", ["prompts/tester.json", "agents.json"])
async def test_the_last_good_version_serves_while_the_admins_are_told_once(bench, file):
    bench.agent(prompt="Be brief.")
    await bench.start()
    path = bench.home / "agents" / file
    good = path.read_text()
    path.write_text("{\n,")
    for actor in bench.user, bench.other:
        assert await actor.say("Hi") == "Fine."
        assert bench.model.last[0] == ("system", "Be brief.")
    await bench.sees(bench.second_admin, f"agents/{file}, line 2")
    assert f"agents/{file}, line 2" in await bench.admin.say("/status")
    with pytest.raises(BrokenAgent):
        edits.change(bench.app.services.agents, "tester", "name", "Other")
    path.write_text(good)
    await bench.user.say("Hi")
    await bench.sees(bench.second_admin, "no longer fails")
    assert len(texts(bench.second_admin)) == 2


async def test_a_broken_file_that_nobody_uses_for_a_day_is_still_reported(bench):
    bench.agent()
    (bench.home / "agents/prompts/tester.json").write_text("{")
    await bench.start()
    await bench.sees(bench.admin, "tester.json, line 1")
    await bench.pass_time(days=2)
    bench.db.outages.failed("Carrier", "It is down.", lasting=True)
    await bench.sees(bench.admin, "It is down.")
    assert "tester.json, line 1" in await bench.admin.say("/status")
    assert len(texts(bench.second_admin)) == 2


@pytest.mark.parametrize("file", ["prompts/tester.json", "agents.json"])
async def test_a_file_that_is_broken_at_the_start_is_named_only_to_the_admins(bench, file):
    bench.agent()
    (bench.home / "agents" / file).write_text(DEEP)
    await bench.start()
    await bench.sees(bench.admin, f"agents/{file}, line 2")
    await bench.restart()
    for message in "Hi", "/start", "/new", "/agent tester":
        assert "The admins have been told" in await bench.user.say(message)
    assert "json" not in "".join(texts(bench.user)).lower()
    assert len(texts(bench.admin)) == 1 and bench.model.requests == []


async def test_a_misspelt_restriction_closes_the_agent(bench):
    bench.agent()
    await bench.start()
    bench.agent(entry={"admin_only": True})
    assert "The admins have been told" in await bench.user.say("Hi")
    await bench.sees(bench.admin, 'did you mean "admins_only"')
