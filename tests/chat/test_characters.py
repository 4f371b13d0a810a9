"""Character cards, and an agent's avatar, switches and deletion from the phone."""

import base64
import json
from io import BytesIO

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from bot.media import Unreadable, character_card
from bot.media.character_card import Card, Fields
from bot.runtime.agents import card_import
from tests.support.files import attach, picture

MIRA = {
    "name": "Mira Vòlt",
    "description": "{{Char}} keeps a lighthouse, and has rescued <USER>.",
    "personality": "dry",
    "scenario": None,
    "first_mes": "*nods* I am {{char}}. Sit down, {{user}}.",
    "mes_example": "<START>\r\n{{user}}: Cold?\r\n{{char}}: Always.\r\n<START>\r\n<BOT>: Tea.",
}


def v2(version=2, **changes):
    return {"spec": f"chara_card_v{version}", "spec_version": "2.0", "data": MIRA | changes}


def as_json(card, encoding="utf-8"):
    return json.dumps(card, ensure_ascii=False).encode(encoding)


def as_png(**cards):
    chunks, png = PngInfo(), BytesIO()
    for name, card in cards.items():
        chunks.add_text(name, base64.b64encode(as_json(card)).decode().rstrip("="))
    Image.new("RGB", (40, 60), "teal").save(png, "PNG", pnginfo=chunks)
    return png.getvalue()


def made_of(**changes):
    return card_import.character_of(Card(Fields.model_validate(MIRA | changes), None))


async def send(bench, data, name="mira.json", caption="", sender=None):
    file = attach(bench, "document", data, name)
    return await (sender or bench.admin).say(caption, attachment=file)


@pytest.fixture
async def agents(bench):
    await bench.start()
    return bench.app.services.agents


ICON = {"type": "icon", "uri": f"data:image/jpeg;base64,{base64.b64encode(picture()).decode()}"}
OLD = {"char_name": "Mira Vòlt", "char_persona": "x", "char_greeting": MIRA["first_mes"]}


@pytest.mark.parametrize(
    ("data", "has_avatar"),
    [
        pytest.param(as_json(MIRA, "utf-8-sig"), False, id="v1"),
        pytest.param(as_json(OLD, "utf-16"), False, id="older"),
        pytest.param(as_png(Chara=v2()), True, id="v2 png"),
        pytest.param(as_png(chara=v2(name="Stale"), ccv3=v2(3)), True, id="v3 png"),
        pytest.param(as_json(v2(3, assets=[ICON])), True, id="v3 with an icon"),
    ],
)
async def test_every_version_is_read(data, has_avatar):
    card = await character_card.read(data)
    assert character_card.is_card(data) and bool(card.avatar) == has_avatar
    assert (card.fields.name, card.fields.first_mes) == ("Mira Vòlt", MIRA["first_mes"])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'{"name": "left-pad", "description": "Pads."}', "not a character card"),
        (as_json(v2())[:-9], "not valid JSON: see line 1"),
        (as_json(v2(name=" ")), "“name” is missing"),
        (as_json(v2(first_mes=["a"])), "“first_mes”"),
        (as_png(), "holds no character card"),
    ],
    ids=range(5),
)
async def test_a_bad_card_names_its_fault(data, words):
    with pytest.raises(Unreadable) as raised:
        await character_card.read(data)
    assert words in raised.value.text["en"]


def test_what_is_not_taken_is_named():
    entries = [
        {"content": "@@depth 4\nThe lamp is blue.", "constant": True},
        {"content": "Gulls bite.", "keys": ["gull"]},
        {"content": "Turned off.", "constant": True, "enabled": False},
    ]
    character = made_of(
        nickname="Mi",
        system_prompt="{{original}} Be {{random:brief,long}}.{{// ask {{user}} }}{{roll:d6}}",
        post_history_instructions="Never rhyme.",
        alternate_greetings=["Hi", "Ho"],
        character_book={"entries": entries},
        extensions={"regex_scripts": [1], "fav": True, "depth_prompt": {"prompt": "", "depth": 4}},
    )
    assert character.prompt.startswith("You are Mi,") and character.prompt.endswith("Never rhyme.")
    assert "Be brief.\n" in character.prompt and "\n\nThe lamp is blue." in character.prompt
    assert not any(words in character.prompt for words in ("Gulls", "Turned off", "START", "@@"))
    assert character.report["en"].partition("Not taken:\n")[2].splitlines() == [
        "• lorebook entries that wait for a keyword (1)",
        "• alternate greetings (2)",
        "• the macros «roll»",
        "• the fields «regex_scripts»",
    ]


def test_a_long_card_loses_examples_first_and_a_longer_one_is_refused():
    character = made_of(description="x" * 13_000, mes_example=f"<START>{'y' * 1000}" * 5)
    assert len(character.prompt + character.greeting) <= 16_000
    assert "did not fit (3)" in character.report["en"] and "take a while" in character.report["en"]
    with pytest.raises(Unreadable) as raised:
        made_of(description="x" * 20_000)
    assert "up to 16,000" in raised.value.text["en"]


async def test_a_sent_card_becomes_an_agent_that_knows_its_greeting(bench, agents):
    card = v2(tools=["send_email"], links=True, extends="shop", file="../x", id="shop")
    asked = await send(bench, as_png(chara=card), "mira.PNG", "Import this")
    assert "«Mira Vòlt»" in asked and "tools, links, extends" in asked
    assert "mira-volt" not in [each.id for each in agents.summaries()]
    assert "/agent mira-volt" in await bench.admin.tap("Import")
    mira = agents.load("mira-volt")
    assert not (mira.tools or mira.links or mira.extends or bench.model.requests)
    assert "I am Mira Vòlt. Sit down, User 10." in await bench.user.say("/agent mira")
    assert bench.user.messages[-1].file and not list(agents.problems())
    await bench.user.say("Thanks")
    (_, system), *turns = bench.model.last
    assert "Mira Vòlt keeps a lighthouse, and has rescued the user." in system
    assert "User: Cold?\nMira Vòlt: Always." in system and "{{" not in system
    assert turns == [
        ("user", "My name is User 10."),
        ("assistant", "*nods* I am Mira Vòlt. Sit down, User 10."),
        ("user", "Thanks"),
    ]
    await bench.in_group(bench.admin).say("/agent mira")
    await bench.in_group(bench.admin).say("Hello")
    assert bench.model.last[:2] == [("system", system), ("user", "Begin.")]


async def test_a_card_replaces_only_a_character_and_only_when_asked(bench, agents):
    shipped = agents.load("red-team")
    await send(bench, as_json(v2(name="Red Team")))
    assert "/agent red-team-2" in await bench.admin.tap("Import")
    await send(bench, as_json(v2(name="Red Team", first_mes="Second.")))
    assert "/agent red-team-3" in await bench.admin.tap("Keep both")
    await send(bench, as_json(v2(name="red team", first_mes="Third.")))
    await bench.admin.tap("Replace")
    assert agents.load("red-team-2").greeting == "Third." and agents.load("red-team") == shipped


async def test_other_json_and_a_users_card_are_documents(bench, agents):
    assert "Fine." in await send(bench, b'{"name": "left-pad"}', caption="Explain")
    assert "Fine." in await send(bench, as_json(v2()), caption="Explain", sender=bench.user)


async def test_a_shops_customers_do_not_see_an_import(bench):
    bench.agent("desk", entry={"workflows": ["human"]})
    await bench.start()
    await bench.admin.say("/edit_agent")
    await bench.admin.tap("character card")
    photo = attach(bench, "photo", picture())
    assert "as a file" in await bench.admin.say("", attachment=photo)
    await send(bench, as_json(MIRA))
    assert "Only admins" in await bench.admin.say("yes")
    assert "Sit down" not in await bench.user.say("/agent mira-volt")
    await bench.admin.say("/edit_agent mira")
    await bench.admin.tap("Open it to everyone")
    assert "Sit down" in await bench.user.say("/agent mira-volt")


async def test_an_avatar_is_set_and_undone(bench, agents):
    before = agents.load("red-team").image
    await bench.admin.say("/edit_agent red-team")
    await bench.admin.tap("Avatar")
    assert "damaged" in await send(bench, b"noise", "a.png")
    assert "Saved" in await bench.admin.say("", attachment=attach(bench, "photo", picture()))
    assert Image.open(agents.avatar(agents.load("red-team"))).size == (64, 48)
    await bench.admin.say("/edit_agent red-team")
    await bench.admin.tap("Undo: Avatar")
    await bench.admin.tap("Put it back")
    assert agents.load("red-team").image == before


async def test_memory_is_switched_on_and_off(bench):
    bench.agent(prompt="You tutor.")
    await bench.start()
    await bench.user.say("/remember I keep bees")
    for label, knows in ("memory on", True), ("memory off", False):
        await bench.admin.say("/edit_agent tester")
        await bench.admin.tap(label)
        await bench.user.say("What is my hobby?")
        assert ("bees" in str(bench.model.last)) == knows


async def test_an_agent_is_deleted_unless_it_is_the_default(bench, agents):
    await bench.user.say("/agent red-team")
    await bench.admin.say("/edit_agent red-team")
    await bench.admin.tap("Delete")
    assert "is deleted" in await bench.admin.tap("Yes, delete")
    assert "Fine." in await bench.user.say("Hello") and not list(agents.problems())
    assert "red-team" not in [each.id for each in agents.summaries()]
    assert json.loads((agents.path / "deleted/red-team.json").read_text())["id"] == "red-team"
    await bench.admin.say(f"/edit_agent {agents.default_id()}")
    assert "can't be deleted" in await bench.admin.tap("Delete")


def test_a_lorebook_may_have_its_entries_under_numbers():
    on, off = {"content": "Fog.", "constant": True}, {"content": "Sun.", "constant": True}
    prompt = made_of(character_book={"entries": {"0": on, "1": off | {"disable": True}}}).prompt
    assert "Fog." in prompt
    assert "Sun." not in prompt
