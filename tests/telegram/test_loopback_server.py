"""The loopback server is only as good as its likeness to the published Bot API."""

import inspect
import json
from pathlib import Path

import pytest

from tests.support.bot_api_chats import Message
from tests.support.bot_api_methods import Methods, Refusal

SPEC = Path(__file__).parents[3] / "shared/data/bot-api/api.json"
PLAIN = {"Integer": int, "String": str, "Boolean": bool, "Float": float}
NEWER_FIELDS = {"can_stop"}
"""Bot API 10.3 added these, and the specification is of 10.1."""


@pytest.fixture(scope="module")
def spec():
    if not SPEC.exists():
        pytest.skip("needs ../shared/data/bot-api/api.json")
    return json.loads(SPEC.read_text(encoding="utf-8"))


def fits(spec, value, name):
    if name in PLAIN:
        return type(value) is PLAIN[name]
    if name.startswith("Array of "):
        return all(fits(spec, item, name.removeprefix("Array of ")) for item in value)
    if subtypes := spec["types"][name].get("subtypes"):
        return any(fits(spec, value, subtype) for subtype in subtypes)
    fields = {field["name"]: field for field in spec["types"][name]["fields"]}
    required = {key for key, field in fields.items() if field["required"]}
    return required <= value.keys() <= fields.keys() and all(
        any(fits(spec, item, kind) for kind in fields[key]["types"]) for key, item in value.items()
    )


@pytest.mark.parametrize("name", [name for name in vars(Methods) if name[0] != "_"])
def test_a_method_takes_real_fields_and_requires_the_required(spec, name):
    ours = dict(inspect.signature(getattr(Methods(None), name)).parameters)
    fields = spec["methods"][name].get("fields", [])
    assert ours.keys() - NEWER_FIELDS <= {field["name"] for field in fields}
    required = {key for key, parameter in ours.items() if parameter.default is parameter.empty}
    assert required >= {field["name"] for field in fields if field["required"]}


async def test_updates_and_results_have_the_published_shapes(spec, api, ann, bob):
    methods, group = Methods(api), api.group(admins=[ann])
    ann.say("/start", reply_to=Message(ann, 1, "hello"))
    ann.tap(Message(group, 1, "card", topic=3), data="1:a")
    for kind in ("photo", "document", "voice"):
        ann.upload(kind, b"\x89PNG", caption="look")
    group.write(None, "hello", topic=3)
    results = [
        ("getUpdates", await methods.getUpdates()),
        ("getMe", methods.getMe()),
        ("sendMessage", methods.sendMessage(ann.id, "hello")),
        ("sendPhoto", methods.sendPhoto(ann.id, "file0")),
        ("getFile", methods.getFile("file0")),
        ("getChatMember", methods.getChatMember(group.id, ann.id)),
        ("getChatMember", methods.getChatMember(group.id, bob.id)),
    ]
    for name, result in results:
        assert fits(spec, result, spec["methods"][name]["returns"][0]), name


@pytest.mark.parametrize(
    ("text", "entity", "complaint"),
    [
        (" ", None, "non-empty"),
        ("x" * 4097, None, "too long"),
        ("😀", {"offset": 0, "length": 1}, "middle of a UTF-16"),
        ("x", {"offset": 0, "length": 2}, "after the end"),
    ],
    ids=["blank", "long", "surrogate", "overrun"],
)
def test_bad_messages_are_refused(api, ann, text, entity, complaint):
    with pytest.raises(Refusal, match=complaint):
        Methods(api).sendMessage(ann.id, text, [entity | {"type": "bold"}] if entity else [])


def test_a_flood_is_refused(api, ann):
    methods = Methods(api)
    with pytest.raises(Refusal, match="retry after"):
        for _ in range(100):
            methods.sendMessage(ann.id, "again")
