import pytest

from bot.store.outbox import Button
from tests.support.bot_api_chats import ME


@pytest.fixture
def group(api, ann):
    return api.group(admins=[ann])


@pytest.mark.parametrize(
    ("text", "heard"),
    [
        ("lunch?", []),
        ("/help", ["/help"]),
        ("/agent@Desk_Bot shop", ["/agent shop"]),
        ("/help@other_bot", []),
        ("/help@other_bot @desk_bot", []),
        ("@desk_bot, hello", ["hello"]),
        ("@desk_bot /new", ["/new"]),
        ("what does @DESK_BOT think?", ["what does @DESK_BOT think?"]),
        ("ask @desk_bot_two or me@desk_bot.example", []),
        ("/usr/bin is a folder", []),
    ],
)
async def test_the_bot_hears_only_what_is_addressed_to_it(office, group, ann, text, heard):
    group.write(ann, text)
    assert await office.said() == heard


async def test_only_a_reply_to_the_bot_addresses_it(office, group, ann, bob):
    await office.send(group, "Hello")
    group.write(bob, "to the bot", reply_to=await group.expect())
    group.write(bob, "to Ann", reply_to=group.write(ann, "hi")["message"])
    [event] = await office.events()
    assert (event.text, event.author.name, event.private) == ("to the bot", "Bob", False)


async def test_commands_and_taps_know_who_runs_the_group(office, group, ann, bob):
    await office.send(group, "Choose", buttons=[[Button("A", ["a"])]])
    menu = await group.expect()
    for person in (ann, bob):
        group.write(person, "/agent")
        person.tap(menu, "A")
    assert [event.is_group_admin for event in await office.events()] == [True, True, False, False]


async def test_in_doubt_nobody_runs_the_group(office, api, group, ann):
    api.fail("getChatMember")
    group.write(ann, "/agent")
    assert [event.is_group_admin for event in await office.events()] == [False]


async def test_anonymous_admins_of_different_groups_are_different_people(office, api, group):
    other = api.group(-1002)
    group.write(None, "/agent")
    other.write(None, "/agent")
    events = await office.events()
    assert [(int(e.author.id), e.is_group_admin) for e in events] == [
        (group.id, True),
        (other.id, True),
    ]


async def test_someone_writing_as_their_channel_does_not_run_the_group(office, api, group):
    api.user(-1009)
    group.write(None, "/agent", sender_chat={"id": -1009, "type": "channel", "title": "News"})
    [event] = await office.events()
    assert (event.author.name, event.is_group_admin) == ("News", False)


async def test_topics_are_places_and_reply_threads_are_not(office, group, ann):
    group.write(ann, "chatter in a topic that the bot made", topic=7)
    group.write(ann, "/a", topic=7)
    group.write(ann, "/b")
    group.write(ann, "/c", message_thread_id=3)
    events = await office.events()
    assert [(event.chat_key.topic, event.quote) for event in events] == [
        (7, None),
        (0, None),
        (0, None),
    ]
    await office.send(group, "seven", topic=7)
    await office.send(group, "general")
    await office.settled()
    assert [(m.text, m.topic) for m in group.messages] == [("seven", 7), ("general", 0)]


async def test_a_deleted_topic_blocks_no_other(office, group):
    await office.send(group, "lost", topic=99)
    await office.send(group, "general")
    await office.settled()
    assert group.texts == ["general"]


async def test_letters_follow_a_group_that_became_a_supergroup(office, api):
    old = api.group(-5, kind="group")
    new = old.migrate(-1005)
    await office.send(old, "one", "two")
    await office.settled()
    assert new.texts == ["one", "two"]


async def test_the_service_message_moves_a_group(office, api, ann):
    old = api.group(-5, kind="group")
    await office.send(old, "card", tag="card")
    await office.settled()
    new = old.migrate(-1005)
    old.write(ann, migrate_to_chat_id=new.id)
    new.write(ann, migrate_from_chat_id=old.id)
    assert await office.events() == []
    await office.edit_tagged("card", "decided")
    await new.expect("decided")
    assert not api.refused()


async def test_an_addressed_album_comes_whole_and_a_reply_brings_its_picture(office, api, ann):
    def photo(ref):
        return [{"file_id": ref, "file_unique_id": ref, "width": 9, "height": 9}]

    group, mention = api.group(), f"@{ME['username']}"
    group.write(ann, photo=photo("a"), caption=f"{mention} compare", media_group_id="1")
    group.write(ann, photo=photo("b"), media_group_id="1")
    theirs = group.write(ann, photo=photo("c"), media_group_id="2")["message"]
    group.write(ann, f"{mention} what is this?", reply_to=theirs)
    seen = [(event.text, event.attachment.ref) for event in await office.events()]
    assert seen == [("compare", "a"), ("", "b"), ("what is this?", "c")]
