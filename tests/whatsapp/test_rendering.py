"""Each rendered message is checked by the loopback server's own rules."""

import ast
import json
import re
from pathlib import Path

import pytest

import bot
from bot import locales
from bot.bundled import bundled
from bot.channels.whatsapp import rendering
from bot.channels.whatsapp.channel import WhatsApp
from bot.chat.transport import adapting
from bot.chat.transport.channel import OutgoingMessage, RenderedButton
from bot.locales.catalogue import shipped
from bot.store.chat_key import ChatKey
from bot.store.outbox import OutgoingFile
from tests.support.cloud_api import CloudApi

FREQUENT = "request claim reason human stop code lacking by_code by_phone share_phone items done"


def outgoing(text="Well?", labels=(), **more):
    buttons = [[RenderedButton(label, f"1:{n}")] for n, label in enumerate(labels)]
    usual = {"id": 1, "revision": 0, "chat_key": ChatKey("whatsapp", "IT.1"), "private": True}
    usual |= {"markdown": False, "file": None, "transient": False, "deleted": False}
    usual |= {"parts_sent": 0, "remote_id": None}
    return OutgoingMessage(text=text, buttons=buttons, **usual | more)


def shown(*messages):
    return [
        CloudApi().read(rendering.text_message(part, message.language))
        for message in adapting.adapted(messages, WhatsApp.capabilities)
        for part in rendering.parts_of(message)
    ]


@pytest.fixture(scope="module")
def label_keys():
    keys = {key for key in shipped()["en"] if re.search(r"\bbutton\.", key)}
    for file in Path(bot.__file__).parent.rglob("*.py"):
        if "Button(" in (source := file.read_text(encoding="utf-8")):
            for node in ast.walk(ast.parse(source)):
                match node:
                    case ast.Call(ast.Name("Button"), [ast.Call(_, [ast.Constant(key), *_]), *_]):
                        keys |= {key, f"shop.{key}"} & shipped()["en"].keys()
    return keys


@pytest.mark.parametrize("language", shipped())
def test_every_shipped_label_can_be_tapped_and_read_whole(language, label_keys):
    entries = {**shipped()["en"], **shipped()[language]}
    shop = json.loads((bundled("agents") / "prompts/shop.json").read_text(encoding="utf-8"))
    topics = [x.get("translations", {}).get(language, x)["name"] for x in shop["intents"]]
    briefs = {entries[k.removesuffix("_brief")]: v for k, v in entries.items() if "_brief" in k}
    labels = [*topics, *(entries[key] for key in label_keys if isinstance(entries[key], str))]
    assert len(labels) > 80
    for label in labels:
        [message] = shown(outgoing(labels=[label], language=language))
        assert message.labels in ([label.replace("\xa0", " ")], [briefs.get(label)])


@pytest.mark.parametrize("language", shipped())
def test_the_frequent_choices_take_one_tap(language):
    entries = shipped()[language]
    keys = [f"shop.button.{name}" for name in FREQUENT.split()]
    keys += ["handoff.leave", *(k.removesuffix("_brief") for k in entries if k.endswith("_brief"))]
    kinds = {key: shown(outgoing(labels=[entries[key]]))[0].kind for key in keys}
    assert kinds == dict.fromkeys(keys, "button")


def test_an_owners_label_is_not_replaced_by_the_shipped_brief_one():
    locales.use({"de": {"shop.button.human": "Mit Frau Weber persönlich reden"}})
    [message] = shown(outgoing(labels=["Mit Frau Weber persönlich reden"]))
    assert message.labels == ["Mit Frau Weber persönlich reden"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["a" * 20, "b", "c"], "button"),
        (["a" * 21], "list"),
        (["a" * 72], "list"),
        (["Mug", "Mug"], "list"),
        (list("abcd"), "list"),
        (list("abcdefghij"), "list"),
    ],
)
def test_choices_are_buttons_or_a_list(labels, kind):
    [message] = shown(outgoing(labels=labels))
    assert (message.kind, message.labels) == (kind, labels)


@pytest.mark.parametrize("labels", [list("abcdefghijk"), ["a", "b" * 73]])
def test_other_choices_are_numbered(labels):
    [message] = shown(outgoing(labels=labels))
    assert message.kind == "text" and f"{len(labels)}. {labels[-1]}" in message.text


@pytest.mark.parametrize("labels", [[], ["Yes"]])
@pytest.mark.parametrize("length", [1024, 1025, 4096, 4097, 9000])
def test_a_long_text_loses_nothing(length, labels):
    messages = shown(outgoing("x" * length, labels))
    assert sum(each.text.count("x") for each in messages) == length
    assert [each.labels for each in messages] == [[]] * (len(messages) - 1) + [labels]


def test_a_question_stays_with_its_buttons():
    first, second = shown(outgoing("Terms. " * 200 + "\n\nShall I?", ["Yes"]))
    assert first.text.startswith("Terms.") and (second.text, second.labels) == ("Shall I?", ["Yes"])


def test_markdown_becomes_whatsapps_marks_and_a_joined_plain_text_stays_as_it_is():
    plain = r"Order #1_002 (a\b): [x](https://a.example) costs €1.50!"
    markdown = "# Returns\n**Free** for *30* days: [terms](https://shop.example/t)"
    [message] = shown(outgoing(plain), outgoing(markdown, id=2, markdown=True))
    formatted = "*Returns*\n*Free* for _30_ days: terms (https://shop.example/t)"
    assert message.text == f"{plain}\n\n{formatted}"


@pytest.mark.parametrize(
    ("kind", "text", "count"), [("photo", "Hi", 1), ("photo", "x" * 1025, 2), ("voice", "Hi", 2)]
)
def test_a_text_is_a_caption_if_it_can_be(kind, text, count):
    parts = rendering.parts_of(outgoing(text, file=OutgoingFile(kind, ref="1")))
    assert len(parts) == count and parts[0].has_file and parts[-1].text == text
