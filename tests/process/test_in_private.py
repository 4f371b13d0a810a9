"""What a person sees in a private chat while the bot works, and after an unusual message."""

import asyncio

from tests.support.openai_server import Reply


async def test_a_draft_can_be_stopped_and_the_shop_only_types(bot, api, model, ann):
    await bot.start()
    model.replies.append(Reply("Once upon a time", hold=asyncio.Event()))
    ann.say(rich_message={"blocks": [{"type": "paragraph", "text": "Tell a story"}]})
    await api.until(lambda: ann.draft and "Once upon" in ann.draft)
    assert model.requests[-1]["messages"][-1]["content"] == "Tell a story"
    stranger = api.user(12, "Bob")
    stranger.stoppable_draft = ann.stoppable_draft
    stranger.stop_draft()
    await stranger.expect("no longer active")
    ann.stop_draft()
    await ann.expect("Once upon")
    await ann.expect("Stopped")
    await model.abandoned.wait()

    ann.say(hologram={"depth": 3})
    await ann.expect("can't open that kind of message")

    ann.say("/agent shop")
    await bot.quiet()
    drafts = len(api.called("sendMessageDraft"))
    model.default = Reply("order", hold=asyncio.Event())
    ann.say("Where is my parcel?")
    await api.until(lambda: api.called("sendChatAction"))
    assert len(api.called("sendMessageDraft")) == drafts
