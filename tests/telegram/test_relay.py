"""Whatever a person sends passes both ways, or its sender is told: the whole bot, on Telegram."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from bot import clock
from bot.channels.telegram import rate_limit
from bot.shop.orders.samples import EMAIL
from bot.store.notifications import TIMERS
from tests.support.on_telegram import on_telegram
from tests.support.shop import open_shop

PNG = b"\x89PNG\r\n\x1a\n a torn scarf"
FILES = "photo", "video", "document", "voice", "audio", "animation", "video_note", "sticker"
PLACE = {"latitude": 45.4642, "longitude": 9.19}
DESCRIBED = [
    ({"location": PLACE}, r"45\.46420, 9\.19000\)\shttps://www.openstreetmap.org/\?mlat=45.46420"),
    ({"location": PLACE, "venue": {"location": PLACE, "title": "Duomo", "address": "MI"}}, "Duomo"),
    ({"contact": {"phone_number": "+39333", "first_name": "Bob"}}, r"Bob: \+39333"),
    ({"poll": {"question": "Which?", "options": [{"text": "Red"}]}}, r"Which\?\s• Red"),
    ({"dice": {"emoji": "🎲", "value": 4}}, "🎲 4"),
    ({"checklist": {"title": "List", "tasks": [{"text": "Tea"}]}}, r"\[ \] Tea"),
    (
        {
            "text": "👉 here",
            "entities": [{"type": "text_link", "offset": 3, "length": 4, "url": "https://a.it/b"}],
        },
        r"here \(https://a.it/b\)",
    ),
    (
        {"text": "/forget", "forward_origin": {"sender_user_name": "Eve"}},
        "from «Eve».*\n?.*/forget",
    ),
]


@pytest.fixture
async def desk(bench, api, unpaced, monkeypatch):
    """The shop, with its admin Olga and its customer Ann."""
    monkeypatch.setattr("bot.chat.handoff.relay.BURST_GAP", timedelta())
    await open_shop(bench, admins=[1])
    olga, ann = api.user(1, "Olga"), api.user(11, "Ann")
    async with on_telegram(bench, api):
        yield SimpleNamespace(olga=olga, ann=ann)


async def hand_off(desk):
    desk.ann.say("/human")
    return await desk.olga.expect("would like to talk")


async def tap(user, label, pattern=""):
    user.tap(await user.expect(pattern, button=label), label)


async def got(user, kind, ref=None):
    def found():
        return next((x for x in user.messages if x.kind == kind and ref in (None, x.file)), None)

    return await user.api.until(found)


async def start_claim(ann):
    ann.say(f"/refund 1003 {EMAIL}")
    await tap(ann, "Faulty")
    await ann.expect("what went wrong")


async def test_every_kind_of_message_reaches_the_admin(desk, api):
    await hand_off(desk)
    for kind in FILES:
        desk.ann.upload(kind, PNG)
        await got(desk.olga, kind)
    for fields, pattern in DESCRIBED:
        desk.ann.say(**fields)
        await desk.olga.expect(pattern)
    desk.ann.say(contact={"phone_number": "39347", "first_name": "Ann", "user_id": desk.ann.id})
    await desk.olga.expect(r"\+39347")
    desk.olga.say("I see it.", reply_to=await got(desk.olga, "video_note"))
    await desk.ann.expect("I see it.")
    assert not api.refused()


async def test_every_kind_of_message_reaches_the_customer(desk, api):
    card = await hand_off(desk)
    for kind in FILES:
        desk.olga.upload(kind, PNG, reply_to=card)
        await got(desk.ann, kind)
        await desk.olga.expect("Sent to «Ann»")
    for fields, pattern in DESCRIBED:
        desk.olga.say(**fields, reply_to=card)
        await desk.ann.expect(pattern)
    assert not api.refused()


async def test_the_sender_is_told_what_cannot_pass(desk):
    card = await hand_off(desk)
    for user, reply_to in (desk.ann, None), (desk.olga, card):
        for kind in "story", "game", "paid_media", "invoice", "giveaway", "hologram":
            user.say(**{kind: {"id": 1}}, reply_to=reply_to)
            await user.expect("can't pass on that kind")
        user.say(location=PLACE | {"live_period": 900}, reply_to=reply_to)
        await user.expect("only as the place where it began")


async def test_an_answer_is_confirmed_only_once_it_is_delivered(desk, api):
    card = await hand_off(desk)
    await desk.ann.expect("passed this chat")
    desk.ann.block()
    for words in "First", "Second":
        desk.olga.say(words, reply_to=card)
        await desk.olga.expect("Not delivered: «Ann».*has blocked the bot")
    assert not any("Sent" in text for text in desk.olga.texts)
    desk.ann.say("I'm back")
    for words in "First", "Second":
        await desk.ann.expect(words)
        await desk.olga.expect("Sent to «Ann»")


async def test_an_admin_hears_that_a_decision_cannot_be_delivered(desk, bench):
    desk.ann.say(f"/refund 1002 {EMAIL}")
    await tap(desk.ann, "Request refund")
    await desk.ann.expect(button="Drop my request")
    desk.ann.block()
    await tap(desk.olga, "Approve")
    await desk.olga.api.until(desk.olga.api.refused)
    await desk.olga.expect("Payment waits")
    clock.offset += timedelta(seconds=15)
    bench.db.hub.publish(TIMERS)
    await desk.olga.expect("decision on request 1 stands, but «Ann»")


async def test_a_refused_file_is_reported_to_its_sender(desk, api):
    card = await hand_off(desk)
    api.fail("sendVoice", 400, "Bad Request: VOICE_MESSAGES_FORBIDDEN", times=9)
    desk.olga.upload("voice", b"ogg", reply_to=card)
    await desk.olga.expect("couldn't send a picture or a file to «Ann».*Voice_messages_forbidden")
    desk.ann.upload("voice", b"ogg")
    await desk.ann.expect("couldn't pass your file on")
    assert not any("Sent" in text for text in desk.olga.texts)


@pytest.mark.parametrize("kind", ["photo", "voice"])
async def test_a_file_answers_the_answer_button(desk, kind):
    desk.olga.tap(await hand_off(desk), "Answer")
    await desk.olga.expect("Write your answer")
    desk.olga.upload(kind, PNG, caption="The label")
    assert (await desk.ann.expect("The label")).kind == kind
    await desk.olga.expect("Sent to «Ann»")


async def test_an_album_answers_the_answer_button(desk):
    desk.olga.tap(await hand_off(desk), "Answer")
    await desk.olga.expect("Write your answer")
    for _ in range(3):
        desk.olga.upload("photo", PNG, media_group_id="7")
    for number in range(3):
        await got(desk.ann, "photo", f"file{number}")


async def test_edits_reach_the_admin(desk, api):
    def edit(update, **fields):
        api.push(edited_message=update["message"] | {"edit_date": 2_000_000_000} | fields)

    before = desk.ann.say("I live at number 12")
    await desk.ann.expect()
    await hand_off(desk)
    edit(before, text="I live at number 21")
    await desk.olga.expect("edited.*number 21")
    photo = desk.ann.upload("photo", PNG)
    api.files["other"] = PNG
    edit(photo, photo=[{"file_id": "other", "width": 9}])
    assert "edited" in (await got(desk.olga, "photo", "other")).text


async def test_a_claims_files_reach_its_card(desk, api):
    await start_claim(desk.ann)
    kinds = "document", "video", "animation", "video_note"
    for kind in kinds:
        desk.ann.upload(kind, b"%PDF", name="receipt.pdf")
        done = await desk.ann.expect("Got it", button="Done")
    desk.ann.say(location=PLACE)
    done = await desk.ann.expect("Got it", button="Done")
    desk.ann.tap(done, "Done")
    await tap(desk.ann, "Request refund")
    await desk.olga.expect("45.46420", button="Approve")
    assert {each.kind for each in desk.olga.messages} >= set(kinds) and not api.refused()


async def test_a_claims_words_and_photos_reach_the_person(desk):
    await start_claim(desk.ann)
    desk.ann.upload("photo", PNG, caption=f"The seam {'is torn, ' * 40}and it smells")
    await desk.ann.expect("Got it")
    for number in range(7):
        desk.ann.say(f"And here is detail {number}")
        await desk.ann.expect("Got it")
    await hand_off(desk)
    await got(desk.olga, "photo")
    for words in "and it smells", *(f"detail {number}" for number in range(7)):
        await desk.olga.api.until(lambda words=words: words in "".join(desk.olga.texts))


async def test_a_burst_is_one_message_and_a_card_goes_first(desk, api, bench, monkeypatch):
    bob = api.user(12, "Bob")
    bob.say(f"/refund 1002 {EMAIL}")
    quote = await bob.expect(button="Request refund")
    await hand_off(desk)
    monkeypatch.setattr("bot.chat.handoff.relay.BURST_GAP", timedelta(seconds=9))
    monkeypatch.setattr(rate_limit, "INTERVAL_SECONDS", 0.1)
    for words in "Hello", "are you", "there?":
        desk.ann.say(words)
        await api.confirmed()
    bob.tap(quote, "Request refund")
    await desk.olga.expect(button="Approve")
    assert "Hello" not in "".join(desk.olga.texts)
    monkeypatch.setattr("bot.chat.handoff.relay.BURST_GAP", timedelta())
    desk.ann.say("Please")
    assert (await desk.olga.expect("Hello")).text.endswith("«Hello»\n«are you»\n«there?»\n«Please»")
