import asyncio
import json

import pytest

from bot.channels.whatsapp import updates
from bot.chat.transport.files import MAX_BYTES
from bot.runtime.actions import Attachment
from bot.shop.orders.samples import EMAIL
from bot.store.tables import Approval, Incoming, Person, Run, StoredFile
from tests.support.cloud_api import PATIENCE, PHONE_ID, VERIFY, CloudApi, envelope, signature
from tests.support.shop import change_order


def events_of(kind, content, **more):
    return updates.read(envelope(CloudApi().phone().value(kind, content, **more)), PHONE_ID).events


async def test_only_meta_is_believed(desk):
    meta = desk.meta
    for token, expected in (VERIFY, (200, "<b>7")), ("wröng", (403, "")), ("", (403, "")):
        query = {"hub.mode": "subscribe", "hub.verify_token": token, "hub.challenge": "<b>7"}
        async with meta.http.get(meta.webhook, params=query) as response:
            assert (response.status, await response.text()) == expected
            assert "html" not in response.content_type

    body = json.dumps(envelope(desk.ann.value("text", {"body": "/help"}))).encode()
    forged = None, lambda x: signature(x, "other"), lambda x: signature(x + b" "), lambda _: "é"
    assert [await meta.post(body, each) for each in forged] == [403] * 4
    assert [await meta.post(b"{", None), await meta.post(b"{")] == [403, 400]
    assert await meta.post(envelope(desk.ann.value("text", {"body": "Hi"}), phone_id="7")) == 200
    for odd in [], {"entry": 1}, {"entry": [{"changes": [{"value": None}, 3]}]}:
        assert await meta.post(odd) == 200
    assert await desk.bench.rows(Incoming) == []


async def test_nothing_is_confirmed_before_it_is_stored(desk, monkeypatch):
    monkeypatch.setattr("bot.channels.http.COMMIT_SECONDS", 0.05)
    body = envelope(desk.ann.value("text", {"body": "/help"}))
    async with desk.bench.db.write():
        assert await desk.meta.post(body) == 503
    monkeypatch.setattr("bot.channels.http.COMMIT_SECONDS", 60)
    assert len(await desk.after(desk.meta.deliver(body))) == 1


async def test_every_message_of_a_batch_is_taken_once(desk):
    ann, bob = desk.ann, desk.meta.phone("Bob\0\ud800", number=None)
    first, second = (ann.value("text", {"body": x}) for x in ("/help", "/refund_status"))
    first["messages"] += [{"type": "text"}, None, *second["messages"]]
    first["padding"] = "x" * 2**20
    body = envelope(first, bob.value("text", {"body": "/help"}))
    await desk.after(asyncio.gather(desk.meta.deliver(body), desk.meta.deliver(body)))
    await desk.bench.pass_time(days=6)
    await desk.after(desk.meta.deliver(body))
    assert len(await desk.bench.rows(Incoming)) == 3
    assert len(bob.messages) == 1 and "".join(x.text for x in ann.messages).count("/human") == 1


def test_a_batch_is_read_in_the_order_of_its_times():
    ann = CloudApi().phone()
    values = [ann.value("text", {"body": x}, timestamp=x) for x in ("1700000009", "1700000001")]
    events = updates.read(envelope(*values), PHONE_ID).events
    assert [each.text for each in events] == ["1700000001", "1700000009"]


@pytest.mark.parametrize(
    ("kind", "content", "text", "attachment"),
    [
        ("image", {"id": "7", "caption": "Torn"}, "Torn", Attachment("photo", "whatsapp:7")),
        ("video", {"id": "7"}, "", Attachment("video", "whatsapp:7")),
        ("audio", {"id": "7", "voice": True}, "", Attachment("voice", "whatsapp:7")),
        ("audio", {"id": "7"}, "", Attachment("voice", "whatsapp:7", sent_as="audio")),
        ("document", {"id": "7", "filename": "a"}, "", Attachment("document", "whatsapp:7", "a")),
        ("location", {"latitude": 45, "longitude": 9.5}, "📍 (45.00000, 9.50000)", None),
        ("button", {"payload": "Show me"}, "Show me", None),
        (
            "contacts",
            [{"name": {"formatted_name": "Bob"}, "phones": [{"phone": "+39 1"}]}],
            "📞 Bob: +39 1",
            None,
        ),
        ("sticker", {"id": "7"}, "", Attachment("other")),
        ("unsupported", None, "", Attachment("other")),
        ("interactive", {"type": "nfm_reply"}, "", Attachment("other")),
        ("text", "not an object", "", Attachment("other")),
    ],
)
def test_each_type_of_message(kind, content, text, attachment):
    [event] = events_of(kind, content)
    assert (event.text, event.attachment, event.author.name) == (text, attachment, "Ann")
    assert event.chat_key.external_id == event.author.id == "IT.13491"


def test_a_reaction_is_no_message_and_a_forwarded_command_is_no_command():
    assert events_of("reaction", {"emoji": "👍"}) == []
    [event] = events_of("text", {"body": "/forget"}, context={"forwarded": True})
    assert event.own_text == ""


async def test_a_number_that_is_an_admins_telegram_id_is_a_customer(desk):
    phone = desk.meta.phone(number="1")
    value = phone.value("text", {"body": "/pending"})
    del value["contacts"][0]["user_id"], value["messages"][0]["from_user_id"]
    assert len(await desk.after(desk.meta.deliver(envelope(value)), phone)) == 1
    [person] = (x for x in await desk.bench.rows(Person) if x.channel == "whatsapp")
    assert person.external_id == "1" and not person.is_staff


async def test_a_first_greeting_sets_the_language(desk):
    [reply] = await desk.after(desk.ann.say("Buongiorno!"))
    assert "Come posso aiutarti" in reply.text
    [reply] = await desk.after(desk.ann.say("Hallo"))
    assert "Come posso aiutarti" in reply.text


async def test_only_the_senders_own_number_proves_an_order(desk):
    await change_order(desk.bench, "1002", phone=f"+{desk.ann.number}")
    hidden = desk.meta.phone("Bob", number=None)
    for phone in hidden, desk.ann:
        await desk.after(phone.say("/refund 1002"))
        await desk.after(phone.tap("have it"))
        await desk.after(phone.tap("Use my phone"))
        await desk.after(phone.tap("Share my number"))
    assert "€60.00" in desk.ann.messages[-1].text
    assert not any("€" in each.text for each in hidden.messages)


async def test_a_request_follows_a_changed_number(desk):
    ann, old = desk.ann, desk.ann.user_id
    await desk.after(ann.say(f"/refund 1002 {EMAIL}"))
    await desk.after(ann.tap("Request refund"))
    ann.user_id = "IT.777"
    change = {"type": "user_changed_user_id", "user_id": ann.user_id, "previous_user_id": old}
    assert await desk.after(ann.send("system", change)) == []
    [verdict] = await desk.after(desk.admin.tap("Approve"))
    assert "is approved" in verdict.text

    [stale] = await desk.after(ann.tap("Request refund"))
    assert "no longer" in stale.text
    assert len([x for x in await desk.bench.rows(Approval) if not x.card["choices"]]) == 1


async def test_a_voice_note_is_transcribed(stopped, monkeypatch):
    class Ears:
        async def transcribe(self, data, language, person_id):
            return data.decode()

    processor = "bot.chat.attachments.AttachmentProcessor.speech_to_text"
    monkeypatch.setattr(processor, property(lambda _: Ears()), raising=False)
    async with stopped.serving() as desk:
        voice = desk.ann.send_file("audio", b"Hello", "audio/ogg; codecs=opus", voice=True)
        [reply] = await desk.after(voice)
    assert "«Hello»" in reply.text and "How can I help" in reply.text
    assert [run.input_text for run in await desk.bench.rows(Run)] == ["Hello"]


async def test_a_download_is_limited_and_keeps_the_token_safe(desk):
    meta, fetch = desk.meta, desk.channel.fetch
    ref = f"whatsapp:{meta.store(b'film', 'video/mp4')}"
    assert await fetch(ref) == b"film"
    with pytest.raises(OSError, match="over 20 MB"):
        await fetch(f"whatsapp:{meta.store(bytes(MAX_BYTES + 1), 'application/pdf')}")
    with pytest.raises(OSError, match="not valid"):
        await fetch(f"whatsapp:../{PHONE_ID}")
    async with CloudApi() as other:
        meta.download_url = f"{other.url}/attachments"
        with pytest.raises(OSError, match="not https"):
            await fetch(ref)
        assert other.refusals == []
    await desk.bench.pass_time(days=8)
    with pytest.raises(OSError, match="does not exist"):
        await fetch(ref)
    assert desk.bench.db.outages.failing == {}


async def test_a_reply_shows_the_admins_what_it_quotes(desk):
    await desk.hand_off()
    [red] = await desk.answer("The red one?")
    await desk.answer("The blue one?")
    await desk.after(desk.ann.say("Yes", context={"id": red.id}))
    assert "(in reply to «👤 The red one?») «Yes»" in desk.admin.messages[-1].text

    bob = desk.meta.phone("Bob", "393339999999")
    await desk.hand_off(bob)
    await desk.after(bob.say("Mine too", context={"id": red.id}))
    assert "«Mine too»" in (told := desk.admin.messages[-1].text) and "red" not in told


async def test_a_file_is_acknowledged_only_once_the_bot_has_it(desk):
    ann = desk.ann
    await desk.after(ann.say(f"/refund 1003 {EMAIL}"))
    await desk.after(ann.tap("Faulty"))
    [reply] = await desk.after(ann.send_file("video", bytes(MAX_BYTES + 1), "video/mp4"))
    assert reply.text == "That file is too large. I take files of up to 20 MB."
    [reply] = await desk.after(ann.send("image", {"id": "404"}))
    assert reply.text == "I couldn't download that. Please send it again."
    [reply] = await desk.after(ann.send("image", {"id": "404", "caption": "Torn"}))
    assert "couldn't download" in reply.text and "your words alone" in reply.text

    [reply] = await desk.after(ann.send_file("image", b"photo", "image/jpeg"))
    assert reply.text.startswith("Got it")
    assert [each.data for each in await desk.bench.rows(StoredFile)] == [b"photo"]
    await desk.after(ann.tap("Done"))
    await desk.after(ann.tap("Request refund"))
    assert "«Torn»" in desk.told and len([x for x in desk.admin.messages if x.file]) == 1


@pytest.mark.parametrize(("kind", "media_type"), [("image", "image/jpeg"), ("audio", "audio/ogg")])
async def test_a_slow_file_holds_up_only_its_sender(desk, monkeypatch, kind, media_type):
    began, arrived, fetch = asyncio.Event(), asyncio.Event(), desk.channel.fetch

    async def slowly(ref):
        began.set()
        await arrived.wait()
        return await fetch(ref)

    monkeypatch.setattr(desk.channel, "fetch", slowly)
    await desk.hand_off()
    before = desk.told
    await desk.ann.send_file(kind, b"slow", media_type)
    await desk.ann.say("Did you get it?")
    await asyncio.wait_for(began.wait(), PATIENCE)
    await desk.meta.phone("Bob", "393339999999").say("/human")
    await desk.bench.sees(desk.admin, "Bob")
    # The admins' messages go out in order, so Ann's file must not be among them yet.
    assert "Ann" not in desk.told.removeprefix(before)
    arrived.set()
    await desk.settle()
    assert [each.data for each in await desk.bench.rows(StoredFile)] == [b"slow"]
    assert "Did you get it?" in desk.admin.messages[-1].text
