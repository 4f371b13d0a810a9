"""Admins' files and receipts, and words that are not their sender's."""

import pytest

from bot.chat.attachments import AttachmentProcessor
from bot.chat.events import Location
from bot.chat.handoff import answering
from bot.runtime.actions import Attachment
from bot.store import people
from bot.store.tables import Approval, Person, Run
from tests.support.bench import ADMIN, USER
from tests.support.shop import last, open_shop, request

LABEL = Attachment("document", "label", "label.pdf")


@pytest.fixture
async def answered(bench):
    shop = await open_shop(bench)
    await shop.user.say("/human")
    await shop.admin.tap("Answer")
    await shop.admin.say("Here is your label.")
    return shop


async def test_a_file_that_follows_an_answer_is_offered_to_the_same_customer(answered):
    assert "Send this to «User 10»" in await answered.admin.say("", attachment=LABEL)
    assert not answered.user.messages[-1].file
    assert "Sent to «User 10»" in await answered.admin.tap("Send")
    assert answered.user.messages[-1].file.ref == "label"


@pytest.mark.parametrize("cancels", [True, False])
async def test_a_later_file_is_for_the_bot(answered, cancels):
    answered.channel.files["label"] = b"Words"
    if cancels:
        await answered.admin.say("", attachment=LABEL)
        await answered.admin.tap("Cancel")
    else:
        await answered.pass_time(minutes=2)
    reply = await answered.admin.say("", attachment=LABEL)
    assert reply and "Send this" not in reply and not answered.user.messages[-1].file


async def test_a_failure_that_is_reported_after_the_delivery_reaches_the_sender(answered):
    await answered.app.mailbox.refused(answered.user.messages[-1], "message", "Expired")
    told = await answered.admin.hear()
    assert told.count("couldn't send a message to «User 10» (id 10): «Expired»") == 1


async def test_a_customer_who_was_with_the_bot_can_reply_to_an_admin(bench):
    await bench.start()
    await bench.user.say("Hi")
    async with bench.db.write() as tx:
        admin, customer = await tx.get(Person, ADMIN), await tx.get(Person, USER)
        await answering.send(tx, admin, await people.private_chat(tx, admin), customer, "Size?")
    assert "Sent to «User 10»" in await bench.admin.hear() and last(bench.user).endswith("Size?")
    assert await bench.user.say("Large", quote="👤 Size?") == ""
    assert last(bench.admin).endswith("(in reply to «👤 Size?») «Large»")


async def test_a_file_decides_nothing_but_can_be_sent(bench):
    shop = await open_shop(bench)
    await request(shop.user, "1002")
    await shop.admin.tap("Reject with a reason")
    assert "takes only words" in await shop.admin.say("Worn", attachment=Attachment("photo", "a"))
    await shop.admin.tap("Send")
    assert shop.user.messages[-1].file.ref == "a"
    await shop.admin.say("It is worn")
    assert "It is worn" in last(shop.user)


async def test_forwarded_words_are_marked_and_are_no_command(bench):
    await bench.start()
    await bench.user.say("/forget\nnow", forwarded_from="Eve")
    marked = "> Forwarded from «Eve»:\n> /forget\n> now"
    assert bench.model.requests[-1].messages[-1].content == marked
    await bench.user.say("> Remind me at six\nWhat is this?")
    assert [run.own_text for run in await bench.rows(Run)] == ["", "What is this?"]


@pytest.mark.parametrize("words", ["Never mind", "Please withdraw my request"])
async def test_forwarded_words_withdraw_no_request(bench, words):
    shop = await open_shop(bench)
    await request(shop.user, "1002")
    await shop.user.say(words, forwarded_from="Eve")
    assert [each.verdict for each in await shop.rows(Approval)] == ["pending"]


async def test_a_forwarded_voice_note_is_someone_elses_words(bench, monkeypatch):
    class Listener:
        async def transcribe(self, *_):
            return "Remind me at six"

    listener = property(lambda _: Listener(), lambda *_: None)
    monkeypatch.setattr(AttachmentProcessor, "speech_to_text", listener, raising=False)
    await bench.start()
    bench.channel.files["note"] = b"ogg"
    await bench.user.say("", attachment=Attachment("voice", "note", forwarded_from="Eve"))
    (run,) = await bench.rows(Run)
    assert run.input_text.endswith("> Remind me at six") and not run.own_text


async def test_the_model_reads_a_location_which_does_not_change_the_language(bench):
    await bench.start()
    place = "📍 Chiesa di Santa Maria delle Grazie, Piazza di Santa Maria (45.46590, 9.17060)"
    await bench.user.say(place, location=Location(latitude=45.4659, longitude=9.1706))
    assert bench.model.requests[-1].messages[-1].content == place
    assert (await bench.rows(Run))[-1].chat.language == "en"
