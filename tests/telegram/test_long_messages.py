"""Long messages, edits and saved conversations, between the bot and a loopback Bot API."""

from datetime import timedelta

import pytest

from tests.telegram.conftest import ChannelHarness

FIRST, SECOND = "a" * 4000, "b" * 4000


@pytest.fixture
async def served(bench, api, unpaced, monkeypatch):
    monkeypatch.setattr("bot.chat.turns.DEBOUNCE", timedelta(seconds=0.5))
    await bench.start()
    harness = ChannelHarness(api, bench.db)
    harness.mailbox = bench.app.mailbox
    async with harness.serving():
        yield harness


@pytest.mark.parametrize(
    "parts", [(f"@desk_bot {FIRST}", SECOND, "end"), (FIRST, SECOND, "@desk_bot end")]
)
async def test_a_groups_paste_is_whole_whichever_part_mentions_the_bot(
    bench, served, api, ann, bob, parts
):
    group = api.group(-100)
    for part in parts:
        group.write(ann, part)
        group.write(bob, "Not for the bot")
    group.write(ann, "Nor is this")
    await group.expect("Fine.")
    assert bench.model.last == [("user", f"Ann: {FIRST}\n{SECOND}\nend")]


async def test_a_later_message_is_no_part_of_a_paste(office, api, ann):
    group = api.group(-100)
    sent = group.write(ann, f"@desk_bot {FIRST}")["message"]["date"]
    group.write(ann, SECOND, date=sent + 5)
    group.write(ann, "@desk_bot hello", date=sent + 10)
    assert await office.said() == [FIRST, "hello"]


async def test_an_edit_on_telegram_is_answered(bench, served, api, ann):
    bench.model.replies = ["Four.", "Five."]
    message = ann.say("2 + 2")["message"]
    await ann.expect("Four.")
    api.push(edited_message=message | {"text": "2 + 3", "edit_date": message["date"] + 9})
    await ann.expect("Five.")
    assert bench.model.last == [("user", "2 + 3")]


async def test_a_long_prompt_is_shown_whole_and_its_buttons_work(bench, served, api):
    prompt, olga = " ".join(f"rule{n}" for n in range(1200)), api.user(1, "Olga")
    bench.agent(prompt=prompt)
    olga.say("/edit_agent tester")
    olga.tap(await olga.expect(button="Instructions"), "Instructions")
    olga.tap(await olga.expect("Send its instructions", button="Cancel"), "Cancel")
    await olga.expect("Nothing was changed")
    assert [x for x in " ".join(olga.texts).split() if x.startswith("rule")] == prompt.split()


async def test_a_conversation_arrives_as_a_file(served, ann):
    ann.say("Caffè / tè")
    await ann.expect("Fine.")
    ann.say("/chats")
    ann.tap(listing := await ann.expect(button="Save"), "Save")
    assert await served.api.until(lambda: "as a file" in listing.text)
    ann.tap(listing, "Caffè")
    name, content = (await ann.expect("Here is")).file
    assert name.endswith(".md") and content.decode().startswith("# Caffè / tè\n")
