"""Every message that a person sends becomes an event, and no service message does."""

import pytest

from bot.runtime.actions import Attachment

OTHER = Attachment("other")


def paragraph(text):
    return {"type": "paragraph", "text": text}


def photo(ref):
    return {"type": "photo", "photo": [{"file_id": ref, "width": 9, "height": 9}]}


async def test_a_rich_message_is_read_in_order(office, ann):
    link = {"type": "url", "text": {"type": "bold", "text": "this"}, "url": "https://a.example"}
    emoji = {"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "👍"}
    item = {"label": "1.", "blocks": [paragraph("Scarf")], "has_checkbox": True, "is_checked": True}
    blocks = [
        {"type": "heading", "text": "Order 1002", "size": 1},
        paragraph(["See ", link, " ", emoji, {"type": "anchor", "name": "top"}]),
        {"type": "divider"},
        {"type": "list", "items": [item]},
        {"type": "table", "cells": [[{"text": "a"}, {}, {"text": "c"}]], "caption": "Sizes"},
        {"type": "details", "blocks": [paragraph("Inside")], "summary": "More"},
        {"type": "blockquote", "blocks": [paragraph("Quoted")], "credit": "Bob"},
        {"type": "mathematical_expression", "expression": "x^2"},
        {"type": "from_the_future", "text": "New"},
    ]
    own = ann.say(rich_message={"blocks": blocks})["message"]
    ann.say("why?", reply_to=own)
    event, reply = await office.events()
    assert event.text.split("\n") == [
        *("Order 1002", "See this (https://a.example) 👍", "1. [x] Scarf", "a |  | c", "Sizes"),
        *("More", "Inside", "> Quoted", "> Bob", "x^2", "New"),
    ]
    assert event.attachment is None and reply.quote == event.text


async def test_a_rich_messages_photos_arrive_like_an_album(office, ann):
    collage = {"type": "collage", "blocks": [photo("a"), photo("b")], "caption": {"text": "Torn"}}
    ann.say(rich_message={"blocks": [collage]})
    seen = [(each.text, each.attachment.ref, each.in_album) for each in await office.events()]
    assert seen == [("Torn", "a", True), ("", "b", True)]


async def test_links_keep_their_address_and_quotes_are_marked(office, ann):
    def entity(kind, offset, length, **more):
        return {"type": kind, "offset": offset, "length": length, **more}

    link = {"url": "https://a.example"}
    quote = entity("blockquote", 8, 9), entity("text_link", 12, 5, **link)
    ann.say("😀 Look\nOne\nthere\nWell?", entities=[entity("bold", 3, 4), *quote])
    ann.upload("photo", b"1", caption="here", caption_entities=[entity("text_link", 0, 4, **link)])
    assert await office.said() == [
        "😀 Look\n> One\n> there (https://a.example)\nWell?",
        "here (https://a.example)",
    ]


async def test_a_forward_names_its_writer_unless_that_is_the_sender(office, ann):
    for origin in (
        {"type": "user", "sender_user": {"id": 7, "first_name": "Eve", "last_name": "Li"}},
        {"type": "hidden_user", "sender_user_name": "Eve"},
        {"type": "chat", "sender_chat": {"title": "Club"}},
        {"type": "channel", "chat": {"title": "News"}},
        {"type": "user", "sender_user": ann.profile},
    ):
        ann.say("Hi", forward_origin=origin)
    writers = [each.forwarded_from for each in await office.events()]
    assert writers == ["Eve Li", "Eve", "Club", "News", None]


async def test_a_checklist_is_read(office, ann):
    tasks = [{"id": 1, "text": "Milk", "completion_date": 1_700_000_000}, {"id": 2, "text": "Tea"}]
    ann.say(checklist={"title": "Shopping", "tasks": tasks})
    assert await office.said() == ["Shopping\n[x] Milk\n[ ] Tea"]


async def test_what_cannot_be_read_is_still_an_event(office, ann):
    kinds = ["animation", "contact", "dice", "game", "giveaway", "giveaway_winners", "invoice"]
    kinds += ["paid_media", "passport_data", "poll", "sticker", "story", "video", "hologram"]
    odd = [{}, {"rich_message": {"blocks": []}}, {"photo": [{"new": 1}]}, {"checklist": 7}]
    for fields in [*({kind: {"new": "shape"}} for kind in kinds), *odd]:
        ann.say(**fields)
    events = await office.events()
    assert [(each.text, each.attachment) for each in events] == [("", OTHER)] * (len(kinds) + 4)


async def test_only_the_senders_own_contact_proves_a_number(office, ann):
    contact = {"phone_number": "393331234567", "first_name": "Ann"}
    ann.say(contact=contact | {"user_id": ann.id})
    ann.say(contact=contact | {"user_id": ann.id + 1})
    ann.say(contact=contact)
    ann.say(contact=contact | {"user_id": ann.id}, forward_origin={"type": "hidden_user"})
    own = Attachment("contact", "+393331234567")
    seen = [(each.text, each.attachment) for each in await office.events()]
    assert seen == [("", own), *[("📞 Ann: 393331234567", None)] * 3]


async def test_an_unknown_field_does_not_hide_the_text(office, ann):
    ann.say("hello", gift_wrapped=True, forward_origin={"type": "from_the_future"}, entities=[{}])
    assert await office.said() == ["hello"]


@pytest.mark.parametrize("in_group", [False, True])
async def test_service_messages_are_no_events(office, api, ann, in_group):
    chat = api.group() if in_group else ann
    await office.send(chat, "Hello")
    mine = await chat.expect()
    for name in (
        *("message_auto_delete_timer_changed", "write_access_allowed", "chat_background_set"),
        *("checklist_tasks_done", "forum_topic_created", "gift", "successful_payment"),
    ):
        chat.write(ann, reply_to=mine, **{name: {}})
    assert await office.events() == []
