import asyncio
import sqlite3
from datetime import UTC, datetime

import pytest

from bot.channels.telegram.receiver import Receiver
from bot.chat.events import Author
from bot.runtime.actions import Attachment
from bot.store.chat_key import ChatKey
from bot.store.outbox import Button
from tests.support.bot_api_methods import DOWNLOAD_LIMIT

YES = [[Button("Yes", ["yes"])]]


async def test_a_message_sent_during_downtime_arrives_with_its_own_time(closed, api):
    api.user(11, "Ann", language="it", username="ann").say("ciao", date=1_700_000_000)
    async with closed.serving():
        [event] = await closed.events()
    assert event.text == "ciao"
    assert event.at == datetime.fromtimestamp(1_700_000_000, UTC)
    assert event.chat_key == ChatKey("telegram", "11")
    assert event.author == Author(id="11", name="Ann", username="ann", language="it")
    assert (closed.mailbox.link, closed.connections) == ("https://t.me/desk_bot", 1)


async def test_nothing_is_confirmed_before_it_is_committed(office, api, ann, tmp_path, caplog):
    await api.until(lambda: len(api.called("getUpdates")) == 2)
    other = sqlite3.connect(tmp_path / "bot.db")
    other.execute("BEGIN IMMEDIATE")
    ann.say("keep me")
    await api.until(lambda: "database is locked" in caplog.text)
    assert len(api.updates) == 1
    other.close()
    assert await office.said() == ["keep me"]


async def test_a_second_delivery_is_one_event(closed, api, ann):
    ann.say("once")
    confirming = api.hold("getUpdates", when=lambda params: "offset" in params)
    async with closed.serving():
        await confirming.reached.wait()
    assert api.updates
    async with closed.serving():
        assert await closed.said() == ["once"]


async def test_update_ids_may_start_over(office, api, ann):
    for text, update_id in [("a", 5000), ("b", 7), ("c", 5000)]:
        api.next_update_id = update_id
        ann.say(text)
        await api.confirmed()
    assert await office.said() == ["a", "b", "c"]


async def test_a_backlog_keeps_its_order(closed, ann):
    texts = [str(number) for number in range(250)]
    for text in texts:
        ann.say(text)
    async with closed.serving():
        assert await closed.said() == texts


@pytest.mark.parametrize(
    "junk",
    [
        {"message": {"text": "no chat"}},
        {"message": 7},
        {"callback_query": {"id": "1"}},
        {"from_the_future": {}},
        {"message": {"message_id": 1, "date": 1e30, "chat": {"id": 1, "type": "private"}}},
    ],
)
async def test_an_unreadable_update_blocks_nothing(closed, api, ann, junk):
    ann.say("before")
    api.push(**junk)
    ann.say("after")
    api.push(**junk)
    async with closed.serving():
        assert await closed.said() == ["before", "after"]


async def test_nuls_and_lone_surrogates_are_replaced(office, api):
    api.user(11, "A\ud800nn").say("a\0b\udc00c 😀")
    [event] = await office.events()
    assert (event.text, event.author.name) == ("a\ufffdb\ufffdc 😀", "A\ufffdnn")


async def test_an_edit_of_words_is_an_event_and_a_service_message_is_none(office, api, ann):
    message = ann.say("Helo")["message"]
    place = ann.envelope(9, ann.profile) | {"location": {"latitude": 1, "longitude": 2}}
    for edited in message | {"text": "Hello"}, place:
        api.push(edited_message=edited | {"edit_date": message["date"]})
    ann.say(pinned_message=message)
    seen = [(event.text, event.remote_id, event.edited) for event in await office.events()]
    assert seen == [("Helo", "1", False), ("Hello", "1", True)]
    assert "edited_message" in api.allowed_updates


async def test_a_reply_carries_its_quote(office, ann):
    await office.send(ann, "One. Two.")
    mine = await ann.expect()
    own = ann.say("why?", reply_to=mine)["message"]
    ann.say("this", reply_to=mine, quote={"text": "Two.", "position": 5})
    ann.say("I said", reply_to=own)
    ann.say("that", reply_to=own, quote={"text": "why", "position": 0})
    assert [(x.quote, x.reply_to, x.quoted_id) for x in await office.events()] == [
        ("One. Two.", str(mine.id), None),
        ("Two.", str(mine.id), None),
        ("why?", None, str(own["message_id"])),
        ("why", None, None),
    ]


async def test_a_tap_is_answered(office, api, ann):
    await office.send(ann, "Sure?", buttons=YES)
    question = await ann.expect()
    tap = ann.tap(question, "Yes")
    await api.until(lambda: api.taps[tap])
    [event] = await office.events()
    assert event.data == question.buttons["Yes"]["callback_data"]


async def test_a_tap_counts_though_its_answer_fails_or_hangs(office, api, ann):
    await office.send(ann, "Sure?", buttons=YES)
    question = await ann.expect()
    api.fail("answerCallbackQuery", 400, "Bad Request: query is too old")
    api.hold("answerCallbackQuery")
    ann.tap(question, "Yes")
    ann.tap(question, "Yes")
    assert len(await office.events()) == 2


async def test_a_tap_on_an_inaccessible_message_counts(office, api, ann):
    old = {"message_id": 1, "date": 0, "chat": ann.json()}
    query = {"id": "9", "from": ann.profile, "chat_instance": "1", "message": old, "data": "1:ab"}
    api.push(callback_query=query)
    [event] = await office.events()
    assert (event.data, event.chat_key.external_id) == ("1:ab", str(ann.id))


async def test_other_messages_are_attachments(office, ann):
    ann.upload("photo", b"pixels", caption="broken")
    ann.upload("document", b"a,b", name="orders.csv")
    ann.upload("voice", b"ogg")
    ann.say(location={"latitude": 45.0, "longitude": 9.0})
    assert [(event.text, event.attachment) for event in await office.events()] == [
        ("broken", Attachment("photo", "file0", size=6)),
        ("", Attachment("document", "file1", "orders.csv", 3)),
        ("", Attachment("voice", "file2", size=3, seconds=2)),
        ("📍 (45.00000, 9.00000)", None),
    ]


async def test_fetch_outlasts_a_fault_and_says_why_it_fails(office, api):
    api.files |= {"small": b"a,b", "huge": bytes(DOWNLOAD_LIMIT + 1)}
    api.fail("getFile")
    assert await office.channel.fetch("small") == b"a,b"
    with pytest.raises(OSError, match="too big"):
        await office.channel.fetch("huge")


async def test_a_tap_that_arrives_while_the_bot_stops_is_committed(office, api, ann):
    await office.send(ann, "Sure?", buttons=YES)
    message = await ann.expect("Sure?")
    async with asyncio.TaskGroup() as ended:
        pass
    query = {"id": "7", "from": ann.profile, "message": message.json(), "data": "1:yes"}
    receiver = Receiver(office.channel._client, office.mailbox, ended)
    await receiver.take([{"update_id": 1, "callback_query": query}])
    assert [event.data for event in await office.events()] == ["1:yes"]
