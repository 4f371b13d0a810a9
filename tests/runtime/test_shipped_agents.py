"""The owner's files extend the shipped agents, and the first release's copies are migrated."""

import asyncio
import json
import shutil
from contextlib import contextmanager
from copy import deepcopy
from zipfile import ZipFile

import pytest

from bot.cli import home
from bot.cli.app import load_registry
from bot.cli.restore import restore
from bot.cli.settings import Settings
from bot.runtime.agents import edits, install, jsonfile, shipped
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import BrokenAgent
from tests.formats.make import FOLDER

BACKUP = FOLDER / "460f9d0/backup.zip"
HOURS = {"id": "hours", "name": "Hours", "description": "know the hours", "answer": "Nine to six."}


@pytest.fixture(autouse=True)
def next_release(monkeypatch):
    """Ship one more intent, example, workflow and language than today."""
    real = shipped.agents
    agents = deepcopy(real())
    shop = agents["shop"]
    shop.entry["workflows"].append("edit_agent")
    shop.entry["translations"]["nl"] = {"name": "Winkel", "greeting": "Hallo!"}
    named(shop.own["intents"], "refund")["examples"].append("a new shipped example")
    for name, workflow in ("wrapping", "refund"), ("repairs", "edit_agent"):
        shop.own["intents"].append(
            {"id": name, "name": name, "description": name, "workflow": workflow}
        )
    monkeypatch.setattr(shipped, "agents", lambda *folder: real(*folder) if folder else agents)


@pytest.fixture
def old(tmp_path):
    """Return an agents folder as the first release made it."""
    with ZipFile(BACKUP) as backup:
        backup.extractall(tmp_path / "unpacked")
    path = shutil.copytree(tmp_path / "unpacked/files/agents", tmp_path / "old/agents")
    with editing(path / "agents.json") as index:
        index["agents"] = [each for each in index["agents"] if each["id"] != "mine"]
    (path / "prompts/mine.json").unlink()
    return path


@pytest.fixture
def new(tmp_path):
    return home.agents_folder(tmp_path / "new")


@contextmanager
def editing(file):
    yield (values := json.loads(file.read_text()))
    file.write_text(json.dumps(values, indent=2))


def opened(path):
    return AgentFolder(home.agents_folder(path.parent), load_registry(path.parent))


def named(items, name):
    return next(each for each in items if each["id"] == name)


def intents(path):
    return {each.id: each for each in opened(path).load("shop").intents}


def contents(path):
    return {str(x.relative_to(path)): x.read_bytes() for x in path.rglob("*.json")}


def test_a_new_folder_holds_nothing_of_the_shipped_agents_but_behaves_as_they_do(new):
    assert json.loads((new / "prompts/shop.json").read_text()) == {"extends": "shop"}
    folder = opened(new)
    assert not list(folder.problems()) and not home.has_chosen_agents(new.parent)
    for name, agent in shipped.agents().items():
        loaded = folder.load(name)
        assert loaded == type(loaded)(**agent.entry | agent.own, extends=name)
    assert not (new.parent / "backups").exists()


def test_an_unedited_copy_becomes_a_new_folder_once_and_the_originals_are_kept(old, new):
    before = contents(old)
    assert not home.has_chosen_agents(old.parent)
    assert contents(old) == contents(new)
    assert opened(old).load("red-team").procedure
    [originals] = old.parent.glob("backups/replaced-*/agents")
    assert contents(originals) == before
    (old / "prompts/shop.json").write_bytes(before["prompts/shop.json"])
    assert [*intents(old)] == [
        "refund",
        "refund_status",
        "order_status",
        "policy",
        "human",
        "other",
    ]
    assert (old / "prompts/shop.json").read_bytes() == before["prompts/shop.json"]


def test_the_owners_intents_and_examples_survive_next_to_new_shipped_ones(old):
    with editing(old / "prompts/shop.json") as shop:
        shop["notes"] = {"by": "Marta"}
        refund, other = named(shop["intents"], "refund"), named(shop["intents"], "other")
        refund["examples"] = [*refund["examples"][1:], "pay up, Marta"]
        other["answer"] = "Call us."
        shop["intents"].remove(named(shop["intents"], "policy"))
        shop["intents"] += [HOURS]
    found = intents(old)
    assert {"a new shipped example", "pay up, Marta"} <= {*found["refund"].examples}
    assert "refund" not in found["refund"].examples
    assert {"hours", "wrapping", "repairs"} <= found.keys() and "policy" not in found
    assert found["other"].text_in("answer", "en") == "Call us."
    assert found["other"].text_in("answer", "it") == other["translations"]["it"]["answer"]
    assert json.loads((old / "prompts/shop.json").read_text()) == {
        "extends": "shop",
        "intents": [
            {
                "id": "refund",
                "examples": ["pay up, Marta"],
                "without": {"examples": ["refund"]},
            },
            {
                "id": "other",
                "answer": "Call us.",
                "translations": {"it": {"answer": other["translations"]["it"]["answer"]}},
            },
            HOURS,
        ],
        "notes": {"by": "Marta"},
        "without": {"intents": ["policy"]},
    }


@pytest.mark.parametrize("answer", ["Ask at the till.", None])
def test_an_owners_intent_keeps_its_action_when_its_id_is_now_shipped(old, answer):
    with editing(old / "prompts/shop.json") as shop:
        mine = {"id": "wrapping", "name": "Mine", "description": "wrap"}
        shop["intents"].append(mine | ({"answer": answer} if answer else {}))
    wrapping = intents(old)["wrapping"]
    assert (wrapping.name, wrapping.answer, wrapping.workflow) == ("Mine", answer, None)


def test_edited_entries_keep_their_edits_and_a_deleted_agent_stays_deleted(old):
    with editing(old / "agents.json") as index:
        index["default"] = "shop"
        index["agents"].remove(named(index["agents"], "black-swan"))
        named(index["agents"], "shop")["greeting"] = "Welcome to Casa Lino!"
        named(index["agents"], "red-team").update(id="critic", admins_only=True)
        del named(index["agents"], "roleplay")["sampling"]["temperature"]
        named(index["agents"], "assistant")["tools"] = ["calculator"]
    folder = opened(old)
    assert folder.default_id() == "shop" and not list(folder.problems())
    assert {"black-swan", "red-team"}.isdisjoint(each.id for each in folder.summaries())
    shop = folder.load("shop")
    assert shop.text_in("greeting", "nl") == "Welcome to Casa Lino!"
    assert shop.text_in("greeting", "it").startswith("Ciao!")
    assert shop.text_in("name", "nl") == "Winkel"
    assert folder.load("critic").admins_only and folder.load("critic").procedure
    assert folder.load("roleplay").sampling.model_dump(exclude_none=True) == {"repeat_penalty": 1.1}
    assert folder.load("assistant").tools == ("calculator",)


@pytest.mark.parametrize(
    "edit", [{"id": "returns"}, {"workflow": "human"}, {"workflow": None, "answer": "Call us."}]
)
def test_claims_and_cancellations_do_not_bring_back_refunds_that_were_turned_off(old, edit):
    assert {"claim", "cancel"} <= {each["id"] for each in shipped.agents()["shop"].own["intents"]}
    with editing(old / "prompts/shop.json") as shop:
        named(shop["intents"], "refund").update(edit)
    found = intents(old)
    assert "invoice" in found and {"claim", "cancel", "exchange", "change_order"}.isdisjoint(found)


def test_a_faq_that_is_saved_before_the_first_run_is_kept_and_gets_its_agents(tmp_path):
    (faq := tmp_path / "agents/faq/shop.md").parent.mkdir(parents=True)
    faq.write_text("## Do you wrap gifts?\nYes.")
    assert "refund" in intents(tmp_path / "agents")
    assert faq.read_text().endswith("Yes.")


def test_no_new_intent_passes_a_question_on_if_the_owner_said_that_nobody_reads_them(old):
    with editing(old / "prompts/shop.json") as shop:
        named(shop["intents"], "human").update(workflow=None, answer="Nobody reads this chat.")
    found = intents(old)
    assert "claim" in found and {"product", "discount", "invoice", "account"}.isdisjoint(found)


def test_a_workflow_that_the_owner_removed_is_started_by_no_new_intent(old):
    with editing(old / "agents.json") as index, editing(old / "prompts/shop.json") as shop:
        named(index["agents"], "shop")["workflows"].remove("refund")
        shop["intents"].remove(named(shop["intents"], "refund"))
    assert "repairs" in intents(old)
    assert all(each.workflow != "refund" for each in intents(old).values())


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("red-team", {"prompt": "You are a pirate."}),
        ("red-team", {"tools": ["calculator"]}),
        ("shop", {"intents": [HOURS, HOURS | {"id": "other", "examples": ["hi"]}]}),
    ],
)
def test_a_file_that_the_owner_made_their_own_stays_whole(old, name, edit):
    with editing(file := old / f"prompts/{name}.json") as values:
        values |= edit
    before = file.read_bytes()
    agent = opened(old).load(name)
    assert file.read_bytes() == before and not agent.procedure
    assert (agent.prompt, len(agent.intents)) == (values["prompt"], len(edit.get("intents", ())))


@pytest.mark.parametrize(("admins_only", "shops"), [(False, "faq"), (True, None)])
def test_the_shop_gets_the_faq_folder_unless_that_was_for_admins(old, admins_only, shops):
    with editing(old / "agents.json") as index:
        named(index["agents"], "assistant").update(documents="faq", admins_only=admins_only)
    assert opened(old).load("shop").documents == shops and (old / "faq").is_dir()


def test_a_broken_copy_is_left_alone_and_migrated_once_it_is_fixed(old):
    sound = (file := old / "prompts/shop.json").read_text()
    file.write_text(f"{sound},")
    [problem] = opened(old).problems()
    assert "prompts/shop.json, line 349" in str(problem) and opened(old).load("roleplay").procedure
    file.write_text(sound)
    assert "repairs" in intents(old)


@pytest.mark.parametrize("written", [0, 3, 10])
def test_an_interrupted_migration_is_completed(old, new, monkeypatch, written):
    write, budget = jsonfile.write, iter(range(written))

    def until_the_disk_is_full(*arguments):
        if next(budget, None) is None:
            raise OSError("The disk is full.")
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(jsonfile, "write", until_the_disk_is_full)
        assert not list(opened(old).problems())
    assert contents(opened(old).path) == contents(new)


def test_the_shipped_folder_is_never_migrated(tmp_path):
    assert not install.migrate(shipped.bundled("agents"), tmp_path / "originals")


async def test_a_restored_backup_is_migrated(new):
    await asyncio.to_thread(restore, Settings(home=new.parent), BACKUP, replace=False)
    assert "repairs" in intents(new)
    assert opened(new).load("mine").prompt == "The owner wrote this."


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ('"intents": [\n{"id": "human",\n"name": ""}]', 'line 4: "intents.0.name"'),
        ('"intents": [\n{"id": "humn", "examples": []}]', 'line 3: "intents.0.name" is missing'),
        (
            '"intents": [{"id": "human", "examples": [\n"a",\n[]]}]',
            'line 4: "intents.0.examples.1"',
        ),
        ('"intents": [{"id": "human",\n"exmples": []}]', 'line 3: "intents.0.exmples": is not'),
        ('"intents": [{"id": "human",\n"workflow": "x"}]', "line 3: 'x' is not in"),
        (f'"intents": [{json.dumps(HOURS)},\n{json.dumps(HOURS)}]', "line 3: an earlier intent"),
        ('"workflows": [\n"human",\n"refnd"]', "line 4: 'refnd' is not among"),
        ('"without": {\n"intent": ["human"]}', 'line 3: "without.intent'),
        ('"without": ["human"]', 'line 2: "without"'),
        ('"extends": "shp"', 'line 2: "extends" must be one of'),
    ],
)
def test_an_error_names_the_line_in_the_owners_file(new, overrides, message):
    (new / "prompts/shop.json").write_text(f'{{"extends": "shop",\n{overrides}}}')
    with pytest.raises(BrokenAgent, match=f"^prompts/shop.json, {message}"):
        opened(new).load("shop")


@pytest.mark.parametrize("key", ["intents", "workflows", "translations", "without", "sampling"])
def test_no_override_raises_anything_but_a_broken_agent(new, key):
    odd = "", 1, [], [[]], [{}], [None], {"it": 1}, {"it": None}, {"intents": [[]]}
    inner = ("examples", "translations", "without", "workflow", "id")
    for value in (*odd, *([{"id": "human", name: each}] for name in inner for each in odd)):
        for entry, own in ({key: value}, {}), ({}, {key: value}), ({key: value}, {key: value}):
            listed = {"id": "shop", "extends": "shop", **entry}
            (new / "agents.json").write_text(json.dumps({"format": 2, "agents": [listed]}))
            (new / "prompts/shop.json").write_text(json.dumps({"extends": "shop", **own}))
            problems = AgentFolder(new, install.ToolRegistry()).problems()
            assert all(isinstance(problem, BrokenAgent) for problem in problems)


def test_undoing_an_edit_leaves_nothing_in_the_owners_files(new):
    folder, before = opened(new), contents(new)
    for key in "name", "greeting", "prompt":
        edits.change_text(folder, "red-team", key, "Mine.", key)
        assert folder.load("red-team").text_in(key, "it") == "Mine."
        edits.undo(folder, "red-team", key)
    assert contents(new) == before | {"changes/red-team.json": b"[]\n"}
