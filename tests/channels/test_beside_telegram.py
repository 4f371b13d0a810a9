"""What the core does for a public channel: rights, agents, buttons and files."""

import base64
import json
from datetime import timedelta

import pytest

from bot.channels.in_memory import InMemoryChannel
from bot.chat.events import MessageReceived
from bot.chat.privacy.purge import purge
from bot.chat.transport import files
from bot.chat.transport.channel import Capabilities
from bot.chat.transport.files import MB, File
from bot.clock import now
from bot.runtime.actions import Attachment
from bot.store import outbox, people
from bot.store.outbox import Button, OutgoingFile
from bot.store.tables import Approval, Person, StoredFile
from bot.store.user_data import ErasureScope
from tests.support.bench import ADMIN, USER
from tests.support.files import picture
from tests.support.shop import card, labels, open_shop, request

WEB = Capabilities(public=True, knows_phone=False)
PHONE = Capabilities(
    public=True,
    desk_only=True,
    max_buttons=3,
    max_label=20,
    max_rows=4,
    max_row_label=24,
    edits=False,
    one_message_a_turn=True,
    fails_later=True,
)


def visitor(bench, name="web", capabilities=WEB, id="v1"):
    """Attach a channel beside the bench's own, and return one of its people."""
    if name not in bench.app.mailbox.channels:
        bench.app.attach(InMemoryChannel(bench.app.mailbox, name, capabilities))
    return bench.app.mailbox.channels[name].actor(id)


async def send(bench, to, text, names=(), **more):
    async with bench.db.write() as tx:
        buttons = [
            [Button(name, ("language", "it" if n else "de"))] for n, name in enumerate(names)
        ]
        outbox.send(tx, await people.find_chat(tx, to.chat_key), text, buttons, **more)


async def test_an_id_on_another_channel_is_another_person(bench):
    await open_shop(bench)
    await request(bench.user, "1002")
    assert await visitor(bench, id=ADMIN).say("/pending") == "No request is waiting."
    twin = visitor(bench, id=USER)
    assert "email" in await twin.say("/refund 1002")
    await twin.press(bench.admin.button("Approve").data)
    assert "no longer active" in await twin.hear()
    await twin.say("/export")
    assert json.loads(twin.messages[-1].file.content)["requests"] == []
    assert [each.verdict for each in await bench.rows(Approval)] == ["pending"]


async def test_an_invitation_does_nothing_on_a_public_channel(bench):
    await bench.start()
    code = (await bench.admin.say("/invite staff")).partition("?start=")[2].split()[0]
    await visitor(bench).say(f"/start {code}")
    assert not any(x.is_staff for x in await bench.rows(Person) if x.channel == "web")
    await bench.user.say(f"/start {code}")
    assert any(x.is_staff for x in await bench.rows(Person) if x.id == USER)


async def test_a_customer_there_can_only_be_blocked_and_unblocked(bench):
    await open_shop(bench)
    await (ann := visitor(bench)).say("/start")
    await bench.admin.say("/people v1")
    await bench.admin.tap("🌐 web User v1")
    assert labels(bench.admin) == ["Remove and block"]
    await bench.admin.tap("block")
    assert await ann.say("/refund") == ""
    assert "Shall I erase" in await ann.say("/forget")
    await bench.admin.say("/people v1")
    await bench.admin.tap("User v1")
    await bench.admin.tap("Unblock")
    assert await ann.say("/refund")


async def test_the_card_and_the_inbox_name_the_channel(bench):
    await open_shop(bench)
    await request(visitor(bench), "1002")
    assert "🌐 web «User v1»" in await bench.admin.say("/pending")
    assert "(🌐 web id v1)" in card(bench.admin)


@pytest.mark.parametrize(
    "name, capabilities, access", [("whatsapp", PHONE, "open"), ("web", WEB, "invite")]
)
async def test_only_the_desk_is_offered(bench, name, capabilities, access):
    await open_shop(bench, access=access)
    ann = visitor(bench, name, capabilities)
    greeting = await ann.say("/start")
    assert "about an order" in greeting and "Telegram" not in greeting and "/agent" not in greeting
    commands = await ann.say("/help")
    assert "/refund" in commands and "/remind" not in commands and "/agent" not in commands
    for text in "/agent assistant", "/start agent-roleplay", "/remind in 1 hour x", "/remember x":
        await ann.say(text)
    await ann.say("Write me a poem.")
    assert "Fine." not in [each.text for each in ann.messages]
    await ann.say("/export")
    exported = json.loads(ann.messages[-1].file.content)
    assert {each["agent"] for each in exported["conversations"]} == {"shop"}
    assert not exported["facts"] and not exported.get("reminders")


async def test_a_bot_that_is_open_offers_its_other_agents_on_the_web(bench):
    await bench.start()
    assert await visitor(bench).say("Write me a poem.") == "Fine."


@pytest.mark.parametrize(
    "names, numbered", [("ABCD", 0), (["A" * 24], 0), (["A" * 25], 1), ("ABCDE", 5)]
)
async def test_buttons_that_fit_no_list_become_numbers(bench, names, numbered):
    await bench.start()
    await send(bench, ann := visitor(bench, "whatsapp", PHONE), "Pick.", names)
    [message] = await ann.channel.settle()
    assert len(message.numbered) == numbered
    assert bool(message.buttons) != (f"1. {names[0]}" in message.text)


async def test_a_typed_number_is_a_tap_until_the_next_message(bench):
    await bench.start()
    await send(bench, ann := visitor(bench, "whatsapp", PHONE), "Pick.", "ABCDE")
    await ann.hear()
    await ann.say("2.")
    await ann.say("1")
    assert [x.language for x in await bench.rows(Person) if x.channel == "whatsapp"] == ["it"]


async def test_an_edit_is_dropped_unless_it_is_news(bench):
    await bench.start()
    await send(bench, ann := visitor(bench, "whatsapp", PHONE), "Waiting.", "A", tag="x")
    await ann.hear()
    for text, expected in (None, []), ("Approved.", [("Approved.", None)]):
        async with bench.db.write() as tx:
            await outbox.edit_tagged(tx, "x", text)
        pending = await bench.app.mailbox.pending("whatsapp")
        assert [(each.text, each.remote_id) for each in pending] == expected


async def test_the_messages_of_a_turn_are_joined(bench):
    await bench.start()
    await send(bench, ann := visitor(bench, "whatsapp", PHONE), "Working", transient=True)
    await send(bench, ann, "Order *1*")
    await send(bench, ann, "Order *1*")  # A repeat is said once.
    await send(bench, ann, "It is **late**", "A", markdown=True)
    assert await ann.hear() == "Order \\*1\\*\n\nIt is **late**"
    assert labels(ann) == ["A"] and not await bench.app.mailbox.pending("whatsapp")


async def upload(bench, sender, name, data):
    """Store a file as the website chat does. Return the file, and the refusal if there is one."""
    file = File.named(f"web:{name}", name, data)
    async with bench.db.write() as tx:
        person = await people.find_person(tx, "web", sender.author.id)
        return file, await bench.app.mailbox.files.add(tx, person.id, file)


async def test_a_file_is_its_senders_alone_and_is_exported(bench):
    await bench.start()
    ann, bob, store = visitor(bench), visitor(bench, id="v2"), bench.app.mailbox.files
    file, _ = await upload(bench, ann, "C:\\photos\\torn\n", picture())
    assert (file.name, file.media_type) == ("torn.jpg", "image/jpeg")
    assert await store.get(ann.chat_key, file.ref) == file
    assert await store.get(bob.chat_key, file.ref) is None
    await ann.say("/export")
    [exported] = json.loads(ann.messages[-1].file.content)["files"]
    assert base64.b64decode(exported["base64"]) == picture()


async def test_a_file_from_disk_is_stored_without_its_path(bench, tmp_path):
    await bench.start()
    (path := tmp_path / "label.html").write_text("<script>")
    await send(bench, ann := visitor(bench), "", file=OutgoingFile("document", str(path)))
    [message] = await bench.app.mailbox.pending("web")
    file = await bench.app.mailbox.files.of(message, keep=True)
    assert str(tmp_path) not in file.ref and file.media_type == "application/octet-stream"
    assert await bench.app.mailbox.files.get(ann.chat_key, file.ref) == file


async def test_a_full_store_gives_up_only_old_files(bench, monkeypatch):
    monkeypatch.setattr(files, "PERSON_QUOTA", MB)
    await bench.start(files_mb=1.5)
    ann, bob = visitor(bench), visitor(bench, id="v2")
    await upload(bench, ann, "first", bytes(MB))
    assert "of your files" in (await upload(bench, ann, "second", b"x"))[1]["en"]
    assert "told the shop" in (await upload(bench, bob, "third", bytes(MB)))[1]["en"]
    assert "SPORTELLO_FILES_MB" in await bench.admin.hear()
    await bench.pass_time(days=31)
    await upload(bench, bob, "third", bytes(MB))
    assert [each.name for each in await bench.rows(StoredFile)] == ["third"]


async def test_retention_spares_the_files_of_a_customer_who_waits(bench):
    await open_shop(bench)
    ann, bob = visitor(bench), visitor(bench, id="v2")
    for each in ann, bob:
        await upload(bench, each, each.author.id, b"x")
    await request(ann, "1002")
    async with bench.db.write() as tx:
        await purge(tx, ErasureScope(before=now() + timedelta(hours=1)))
    assert [each.name for each in await bench.rows(StoredFile)] == ["v1"]


async def test_a_file_is_kept_after_its_channel_has_forgotten_it(bench):
    await open_shop(bench)
    ann = visitor(bench, "whatsapp", PHONE)
    ann.channel.files["whatsapp:7"] = picture()
    await ann.say("/human")
    await bench.channel.settle()
    await ann.say("", attachment=Attachment("photo", "whatsapp:7"))
    ann.channel.files.clear()
    assert await bench.app.mailbox.files.fetch("whatsapp:7") == picture()


async def test_a_crowd_of_visitors_does_not_hold_up_an_admin(bench):
    await open_shop(bench)
    everyone = [*(visitor(bench, id=f"v{n}") for n in range(100)), bench.admin]
    senders = [{"chat_key": x.chat_key, "author": x.author} for x in everyone]
    await bench.app.mailbox.accept(
        [MessageReceived(key=f"k{n}", text="/help", **x) for n, x in enumerate(senders)]
    )
    replies = [*await bench.channel.settle(), *await everyone[0].channel.settle()]
    answered = [each.chat_key for each in sorted(replies, key=lambda each: each.id)]
    assert len(answered) == len(everyone) and answered.index(bench.admin.chat_key) < 50
