"""What Telegram refuses arrives in a simpler form, or the person and the admins are told."""

import pytest

from bot.channels.telegram import delivery, parts, send_queue
from bot.store.outbox import SHARE_CONTACT, Button, OutgoingFile

pytestmark = pytest.mark.usefixtures("unpaced")

CHOICE = [[Button("Approve", ["yes"], "success"), Button("Reject", ["no"], "danger")]]
CARD = "Request 1\n" + "detail " * 200 + "\nThe end"
REPORT = OutgoingFile("document", "report.csv", content="a,b")


def refuse(api, *methods, when=None):
    for method in methods:
        api.fail(method, 400, "Bad Request: NEW_RULE", times=999, when=when)


async def test_a_refused_style_keeps_the_buttons(office, api, admin):
    refuse(api, "sendMessage", when=lambda params: "style" in str(params))
    await office.send(admin, "card", buttons=CHOICE)
    await office.settled()
    [card] = admin.messages
    assert (card.kind, card.text, list(card.buttons)) == ("text", "card", ["Approve", "Reject"])


async def test_a_simpler_form_keeps_the_button_that_shares_a_number(office, api, ann):
    refuse(api, "sendMessage", when=lambda params: "entities" in params)
    await office.send(
        ann, "**Yours?**", buttons=[[Button("Share", [SHARE_CONTACT])]], markdown=True
    )
    await office.settled()
    *_, accepted = (call for call in api.calls if call.method == "sendMessage")
    assert ann.texts == ["Yours?"] and "request_contact" in str(accepted.params)


async def test_a_refused_card_comes_as_a_file_and_can_still_be_closed(office, api, admin):
    refuse(api, "sendMessage")
    await office.send(admin, CARD, buttons=CHOICE, tag="card")
    card = await admin.expect("Request 1", button="Approve")
    assert card.file == ("message.txt", CARD.encode())
    await office.edit_tagged("card", f"{CARD}\nApproved")
    await office.settled()
    assert admin.messages == [card] and card.text.endswith("Approved") and not card.buttons


async def test_a_shortened_card_keeps_its_buttons_and_says_so(office, api, admin):
    refuse(api, "sendDocument")
    refuse(api, "sendMessage", when=lambda params: len(params["text"]) > 1000)
    await office.send(admin, CARD, buttons=CHOICE)
    await admin.expect(r"(?s)Request 1.*\[…\].*The end", button="Approve")
    await admin.expect("part of a message to this chat: «New_rule»")


async def test_a_card_whose_buttons_are_refused_still_shows_its_text(office, api, admin):
    refuse(api, "sendMessage", "sendDocument", when=lambda params: "reply_markup" in params)
    await office.send(admin, CARD, buttons=CHOICE)
    await office.settled()
    assert admin.texts[0] == CARD and "the buttons of a message" in admin.texts[1]


async def test_a_card_that_cannot_be_edited_is_sent_anew(office, api, admin):
    await office.send(admin, "card", buttons=CHOICE, tag="card")
    await office.settled()
    refuse(api, "editMessageText")
    await office.edit_tagged("card", "changed", CHOICE)
    await admin.expect("changed", button="Approve")


async def test_a_refused_photo_comes_as_a_document(office, api, ann, tmp_path):
    (path := tmp_path / "tall.png").write_bytes(b"\x89PNG pixels")
    refuse(api, "sendPhoto")
    await office.send(ann, "caption", file=OutgoingFile("photo", str(path)))
    await office.settled()
    assert [(each.kind, each.text) for each in ann.messages] == [("document", "caption")]


async def test_a_lost_file_is_told_to_the_person_each_time_and_the_admins_once(
    office, api, ann, admin
):
    refuse(api, "sendDocument")
    for _ in range(2):
        await office.send(ann, "Your report", file=REPORT)
        await ann.expect("Your report")
        await ann.expect("couldn't send you a picture or a file")
        await office.settled()
    assert admin.texts == ["⚠️ I couldn't send a picture or a file to chat 11: «New_rule»"]


async def test_a_file_over_the_limit_is_not_uploaded(office, api, ann, admin, monkeypatch):
    monkeypatch.setattr(delivery, "SELF_HOSTED_UPLOAD_LIMIT", 10)
    await office.send(ann, "", file=OutgoingFile("document", __file__))
    await admin.expect("The file is over")
    assert not api.called("sendDocument")


async def test_an_upload_that_always_fails_does_not_block_its_chat(office, api, ann, monkeypatch):
    monkeypatch.setattr(send_queue, "UPLOAD_ATTEMPTS", 3)
    api.fail("sendDocument", times=999)
    await office.send(ann, "Your report", file=REPORT)
    await office.send(ann, "next")
    await office.settled()
    assert ann.texts[:2] == ["Your report", "next"] and "couldn't send" in ann.texts[2]
    assert len(api.called("sendDocument")) == 3


async def test_a_file_outlasts_an_outage(closed, api, ann, monkeypatch):
    monkeypatch.setattr(send_queue, "UPLOAD_ATTEMPTS", 2)
    api.fail("getUpdates", times=999)
    api.fail("sendDocument", times=4)
    async with closed.serving():
        await api.until(lambda: closed.db.outages.failing)
        await closed.send(ann, "Your report", file=REPORT)
        assert (await ann.expect()).kind == "document"


async def test_one_refused_part_loses_no_other_and_the_text_is_rendered_once(
    office, api, ann, monkeypatch
):
    rendered, render = [], parts.render
    monkeypatch.setattr(parts, "render", lambda text: rendered.append(text) or render(text))
    refuse(api, "sendMessage", "sendDocument", when=lambda params: "bbb" in str(params))
    await office.send(ann, "\n\n".join(letter * 4000 for letter in "abc"), markdown=True)
    await office.settled()
    assert [text[:5] for text in ann.texts] == ["aaaaa", "ccccc", "Sorry"] and len(rendered) == 1


async def test_a_refused_report_causes_no_further_report(office, api, ann, admin):
    refuse(api, "sendMessage", "sendDocument")
    await office.send(ann, "hello")
    await office.settled()
    assert len(api.called("sendMessage")) == 3


async def test_a_refused_status_line_is_just_dropped(office, api, ann, admin):
    api.fail("sendMessage", 400, "Bad Request: NEW_RULE")
    await office.send(ann, "Working on it…", transient=True)
    await office.settled()
    assert ann.texts == admin.texts == []
