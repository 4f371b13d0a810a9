import asyncio
from itertools import pairwise

from bot.channels.telegram import rate_limit, send_queue
from bot.chat.transport.channel import Draft
from bot.store.chat_key import ChatKey


def write(office, to, text):
    office.mailbox.set_draft(1, Draft(1, ChatKey("telegram", str(to.id)), text))


async def finish(office, to, text):
    del office.mailbox.drafts[1]
    await office.send(to, text)


async def test_drafts_are_paced_and_end_with_the_final_text(office, api, ann):
    write(office, ann, "")
    await api.until(lambda: ann.draft == "")
    for count in range(1, 100):
        write(office, ann, "**word** " * count)
        await asyncio.sleep(0)
    await api.until(lambda: ann.draft == ("word " * 99).strip())
    write(office, ann, "never shown")
    await finish(office, ann, "final")
    await office.settled()
    assert len(api.called("sendMessageDraft")) < 10
    assert (ann.texts, ann.draft, api.refused()) == (["final"], None, [])


async def test_the_first_words_do_not_wait_behind_an_empty_draft(office, api, ann, monkeypatch):
    monkeypatch.setattr(send_queue, "DRAFT_SECONDS", 3600)
    slow = api.hold("sendMessageDraft")
    write(office, ann, "")
    await slow.reached.wait()
    write(office, ann, "Once")
    slow.end()
    await api.until(lambda: ann.draft == "Once")
    write(office, ann, "Once upon")
    await finish(office, ann, "final")
    await office.settled()
    assert len(api.called("sendMessageDraft")) == 2


async def test_the_final_text_waits_for_a_draft_under_way(office, api, ann):
    slow = api.hold("sendMessageDraft")
    write(office, ann, "draft")
    await slow.reached.wait()
    await finish(office, ann, "final")
    slow.end()
    await office.settled()
    assert (ann.texts, ann.draft) == (["final"], None)


async def test_a_draft_is_refreshed_before_it_vanishes(office, api, ann, monkeypatch):
    monkeypatch.setattr(send_queue, "REFRESH_SECONDS", 0.1)
    write(office, ann, "thinking")
    await api.until(lambda: len(api.called("sendMessageDraft")) == 3)


async def test_typing_is_refreshed_before_it_vanishes(office, api, ann, monkeypatch):
    monkeypatch.setattr(send_queue, "TYPING_SECONDS", 0.1)
    write(office, ann, None)
    await api.until(lambda: len(api.called("sendChatAction")) == 2)
    assert not api.called("sendMessageDraft") and not api.refused()


async def test_a_draft_returns_after_another_message(office, api, ann):
    write(office, ann, "so far")
    await api.until(lambda: ann.draft)
    await office.send(ann, "help")
    await ann.expect("help")
    await api.until(lambda: ann.draft == "so far", seconds=send_queue.REFRESH_SECONDS - 1)


async def test_an_overlong_draft_shows_its_end(office, api, ann):
    write(office, ann, "word " * 1000 + "end")
    assert (await api.until(lambda: ann.draft)).endswith("end")


async def test_a_server_without_drafts_still_gets_the_reply(office, api, ann):
    api.fail("sendMessageDraft", 404, "Not Found", times=99)
    write(office, ann, "draft")
    await api.until(api.refused)
    await finish(office, ann, "final")
    await ann.expect("final")


async def test_a_status_line_skips_to_its_newest_text(office, api, monkeypatch):
    monkeypatch.setattr(rate_limit, "STATUS_EDIT_SECONDS", 1)
    group = api.group()
    await office.send(group, "0", transient=True, tag="stream")
    line = await group.expect()
    for count in range(1, 31):
        await office.edit_tagged("stream", str(count))
    await api.until(lambda: line.text == "30")
    assert len(api.called("editMessageText")) < 15


def moments(chat, count, **kind):
    """When each of `count` calls goes, if each is made as soon as it may be."""
    now = 0.0
    for _ in range(count):
        now = max(now, chat.free_at(**kind))
        chat.count(now, edit=kind["edit"])
        yield now


def test_a_burst_goes_at_once_and_then_one_a_second():
    chat = rate_limit.ChatLimiter(private=True)
    assert list(moments(chat, 9, edit=False, transient=False)) == [0, 0, 0, 0, 0, 0, 1, 2, 3]


def test_a_group_gets_twenty_a_minute():
    times = list(moments(rate_limit.ChatLimiter(private=False), 100, edit=False, transient=False))
    assert all(later - earlier > 60 for earlier, later in zip(times, times[20:], strict=False))


def test_streaming_in_a_group_leaves_room_for_the_final_text():
    group = rate_limit.ChatLimiter(private=False)
    times = []
    for now in moments(group, 100, edit=True, transient=True):
        assert group.free_at(edit=False, transient=False) <= now
        times.append(now)
    assert all(4 <= later - earlier <= 5 for earlier, later in pairwise(times))
