from collections import defaultdict
from time import monotonic

import pytest

from bot.channels.telegram import client
from bot.channels.telegram.send_queue import SendQueue
from bot.store import people
from bot.store.chat_key import ChatKey
from bot.store.outbox import SHARE_CONTACT, Button, OutgoingFile
from tests.support.bot_api_chats import Message
from tests.support.bot_api_methods import FLOOD_LIMITS

CHOICE = [[Button("Approve", ["yes"], "success"), Button("Reject", ["no"], "danger")]]
LONG = "\n\n".join(f"Paragraph {number}. " + "word " * 150 + "end." for number in range(12))


@pytest.fixture
def picture(tmp_path):
    path = tmp_path / "avatar.png"
    path.write_bytes(b"\x89PNG pixels")
    return OutgoingFile("photo", str(path))


async def test_a_letter_is_sent_edited_and_deleted(office, api, ann):
    await office.send(ann, "**not bold** https://example.com", buttons=CHOICE, tag="card")
    card = await ann.expect()
    assert (card.text, card.entities) == ("**not bold** https://example.com", [])
    assert [button["style"] for button in card.buttons.values()] == ["success", "danger"]
    await office.edit_tagged("card", "Approved")
    await api.until(lambda: card.text == "Approved" and not card.buttons)
    await office.withdraw("card")
    await office.settled()
    assert ann.sent == [card] and card.deleted
    for call in api.called("sendMessage") + api.called("editMessageText"):
        assert call.params["link_preview_options"] == {"is_disabled": True}


async def test_a_button_that_shares_a_contact_is_on_the_phones_keyboard(office, api, ann):
    await office.send(ann, "Your number?", buttons=[[Button("Share", [SHARE_CONTACT])]])
    await ann.expect()
    markup = api.called("sendMessage")[0].params["reply_markup"]
    assert markup["keyboard"] == [[{"text": "Share", "request_contact": True}]]


async def test_markdown_arrives_as_entities(office, ann):
    await office.send(ann, "😀 **bold** and `List<String>`", markdown=True)
    assert (await ann.expect()).styled == [("bold", "bold"), ("code", "List<String>")]


async def test_status_lines_go_last_and_withdrawn_letters_never(closed, ann):
    await closed.send(ann, "status", transient=True)
    await closed.send(ann, "regretted", tag="oops")
    await closed.send(ann, "one", "two", "three")
    await closed.withdraw("oops")
    async with closed.serving():
        await closed.settled()
    assert [message.text for message in ann.sent] == ["one", "two", "three", "status"]
    silent = [call for call in closed.api.calls if call.params.get("disable_notification")]
    assert [call.params["text"] for call in silent] == ["status"]


async def test_a_change_during_the_send_is_not_lost(office, api, ann):
    sending = api.hold("sendMessage")
    await office.send(ann, "old", tag="card")
    await sending.reached.wait()
    await office.edit_tagged("card", "new")
    sending.end()
    await office.settled()
    assert ann.texts == ["new"]


async def test_a_flood_stays_under_the_limits_in_order_and_once(office, api, monkeypatch):
    """Calls are timed as they leave the bot. On a busy machine they arrive in bursts."""
    left_at, start = defaultdict(list), SendQueue._start

    def timed(queue, chat, *more):
        for name in "all", chat.external_id:
            left_at[name].append(monotonic())
        start(queue, chat, *more)

    monkeypatch.setattr(SendQueue, "_start", timed)
    api.flood_control = False
    crowd = [api.user(number) for number in range(100, 120)]
    for person in crowd:
        await office.send(person, "a", "b")
    texts = [str(number) for number in range(7)]
    await office.send(crowd[0], *texts)
    await office.settled()
    assert [person.texts for person in crowd] == [["a", "b", *texts]] + [["a", "b"]] * 19
    assert len(left_at["all"]) == len(api.called("sendMessage")) and not api.refused()
    for name, times in left_at.items():
        for calls, seconds in FLOOD_LIMITS["all" if name == "all" else "chat"]:
            assert all(b - a >= seconds for a, b in zip(times, times[calls:], strict=False))


async def test_retry_after_holds_one_chat_only(office, api, ann, bob):
    api.fail("sendMessage", 429, "Too Many Requests: retry after 600", retry_after=600)
    await office.send(ann, "one", "two")
    await api.until(api.refused)
    await office.send(bob, "hello", "again")
    await bob.expect("again")
    assert len(api.called("sendMessage")) == 3


async def test_sending_resumes_after_retry_after(office, api, ann):
    api.fail("sendMessage", 429, "Too Many Requests: retry after 1", retry_after=1)
    await office.send(ann, "one", "two")
    await office.settled()
    refused, second, _ = api.called("sendMessage")
    assert ann.texts == ["one", "two"] and second.at - refused.at >= 1


async def test_a_hung_chat_delays_no_other(office, api, ann, bob):
    hung = api.hold("sendMessage")
    await office.send(ann, "slow")
    await hung.reached.wait()
    await office.send(bob, "quick")
    await bob.expect("quick")
    assert ann.texts == []
    hung.end()


async def test_errors_and_time_outs_keep_the_order(office, api, ann, monkeypatch, unpaced):
    monkeypatch.setattr(client, "PATIENCE_SECONDS", 1)
    api.fail("sendMessage", 500, "Internal Server Error", times=2)
    api.hold("sendMessage")
    await office.send(ann, "one", "two")
    await office.settled()
    assert list(dict.fromkeys(ann.texts)) == ["one", "two"]


async def test_a_lost_answer_repeats_the_message_rather_than_lose_it(office, api, ann):
    api.fail("sendMessage", after=True)
    await office.send(ann, "one", "two")
    await office.settled()
    assert ann.texts == ["one", "one", "two"]


async def test_letters_wait_for_someone_who_blocked_the_bot(office, api, ann):
    ann.block()
    await office.send(ann, "one", "two")
    await office.settled()
    assert len(api.called("sendMessage")) == 1
    ann.say("back")
    async with office.db.write() as tx:
        chat = await people.find_chat(tx, ChatKey("telegram", str(ann.id)))
        assert "blocked" in chat.unreachable
        chat.unreachable = None
    await office.settled()
    assert ann.texts == ["one", "two"]


async def test_the_owner_learns_of_an_admin_who_never_wrote(office, api, ann, caplog):
    del api.chats[ann.id]
    async with office.db.write() as tx:
        await people.configure_admins(tx, [("telegram", ann.id)])
    await office.send(ann, "card")
    await office.settled()
    assert "Admin 11 cannot be reached (Chat not found)" in caplog.text


async def test_a_group_that_kicked_the_bot_is_left_alone(office, api):
    group = api.group()
    group.kick()
    await office.send(group, "one", "two")
    await office.settled()
    assert len(api.called("sendMessage")) == 1


@pytest.mark.parametrize(("code", "text"), [(400, "Bad Request: NEW_RULE"), (413, "<h1>Big</h1>")])
async def test_a_refused_or_empty_letter_blocks_nothing(office, api, ann, code, text):
    api.fail("sendMessage", code, text, times=99, when=lambda params: params["text"] == "bad")
    await office.send(ann, "bad", " \n", "good")
    await office.settled()
    assert [(message.kind, message.text) for message in ann.messages] == [
        ("document", "bad"),
        ("text", "good"),
    ]


async def test_an_unreadable_answer_does_not_repeat_the_message(office, ann, monkeypatch):
    monkeypatch.setattr(Message, "json", lambda _: {"surprise": True})
    await office.send(ann, "one", "two")
    await office.settled()
    assert ann.texts == ["one", "two"]


async def test_refused_formatting_loses_no_words(office, api, ann):
    api.fail("sendMessage", 400, "Bad Request: can't parse entities")
    await office.send(ann, "**bold** words", markdown=True)
    assert (await ann.expect()).text == "bold words"


async def test_a_deleted_message_returns_only_if_it_offers_a_choice(office, ann, unpaced):
    await office.send(ann, "card", buttons=CHOICE, tag="card")
    (await ann.expect()).deleted = True
    await office.edit_tagged("card", "still open", CHOICE)
    (await ann.expect("still open", button="Approve")).deleted = True
    await office.edit_tagged("card", "closed")
    await office.settled()
    await office.withdraw("card")
    await office.settled()
    assert len(ann.sent) == 2


async def test_an_edit_that_changes_nothing_is_done(office, api, ann, caplog):
    await office.send(ann, "same", tag="card")
    await office.settled()
    await office.edit_tagged("card", "same\n")
    await office.settled()
    assert "not modified" in api.refused()[0].refusal.text
    assert ann.texts == ["same"] and not caplog.records


async def test_a_restart_repeats_no_part_of_a_long_letter(closed, api, ann):
    second = api.fail("sendMessage", times=999, when=lambda _: len(ann.sent) == 1)
    async with closed.serving():
        await closed.send(ann, LONG, buttons=CHOICE)
        await second.reached.wait()
    second.end()
    async with closed.serving():
        await closed.settled()
    assert "\n\n".join(ann.texts) == LONG
    assert [bool(message.buttons) for message in ann.messages] == [False, False, True]


async def test_a_letter_can_outgrow_its_message_and_still_be_edited(office, ann, unpaced):
    await office.send(ann, "short", tag="card")
    await office.settled()
    for text, buttons in [(LONG, CHOICE), (LONG + " Approved.", ())]:
        await office.edit_tagged("card", text, buttons)
        await office.settled()
        assert "\n\n".join(ann.texts) == text
        assert bool(ann.messages[-1].buttons) == bool(buttons)


async def test_enclosures_go_by_path_or_by_ref(office, api, ann, picture):
    api.files["theirs"] = b"%PDF"
    await office.send(ann, "avatar", file=picture, buttons=CHOICE, tag="card")
    await office.send(ann, "", file=OutgoingFile("document", ref="theirs"))
    await office.settled()
    await office.edit_tagged("card", "decided")
    await office.settled()
    assert [(message.kind, message.text, message.file) for message in ann.messages] == [
        ("photo", "decided", ("avatar.png", b"\x89PNG pixels")),
        ("document", "", "theirs"),
    ]


async def test_text_too_long_for_a_caption_follows_its_picture(office, ann, picture):
    await office.send(ann, "x" * 1025, file=picture, buttons=CHOICE)
    await office.settled()
    shown = [(message.kind, len(message.text), len(message.buttons)) for message in ann.messages]
    assert shown == [("photo", 0, 0), ("text", 1025, 2)]


@pytest.mark.parametrize("damage", ["missing", "corrupt", "unknown"])
async def test_a_bad_picture_does_not_lose_the_text(office, ann, tmp_path, damage):
    (tmp_path / "corrupt").write_text("no picture")
    source = {"ref": "gone"} if damage == "unknown" else {"path": str(tmp_path / damage)}
    await office.send(ann, "card", file=OutgoingFile("photo", **source), buttons=CHOICE, tag="c")
    await ann.expect("card", button="Approve")
    await office.edit_tagged("c", "decided")
    await office.settled()
    notice = "Sorry, I couldn't send you a picture or a file. I've told the admins."
    assert ann.texts == (["decided"] if damage == "corrupt" else ["decided", notice])
