import asyncio

import pytest

from bot.channels.whatsapp.receiver import RESEND_WAITS
from bot.chat.transport.channel import Draft
from bot.runtime.actions import Attachment
from bot.shop.orders.samples import EMAIL
from bot.store.chat_key import ChatKey
from tests.support.cloud_api import GraphError
from tests.support.files import picture
from tests.support.shop import ledger


def kinds(messages):
    return [each.kind for each in messages]


async def test_a_verdict_on_the_next_day_waits_for_the_customer(stopped):
    bench, ann = stopped.bench, stopped.ann
    async with stopped.serving(template="order_news", template_languages="en_US,it") as desk:
        await desk.after(ann.say("Ciao"))
        [quote] = await desk.after(ann.say(f"/refund 1002 {EMAIL}"))
        assert quote.kind == "button"
        await desk.after(ann.tap("Richiedi"))
        await bench.pass_time(hours=24)
        [template] = await desk.after(desk.admin.tap("Approve"))
        assert template.text == "order_news it"
        await bench.pass_time(minutes=1)
        assert "request 1 stands, but my message" in desk.told and "your template" in desk.told
        assert [status for *_, status in await ledger(bench)] == ["approved"]
    await bench.restart()
    async with stopped.serving(template="order_news") as desk:
        assert await desk.after(desk.meta.deliver(ann.last_webhook)) == []
        [verdict] = await desk.after(ann.send("button", {"payload": "Show me"}))
        assert "60,00" in verdict.text and not verdict.choices
        assert await desk.after(ann.repeat()) == []
    assert desk.meta.refusals == []


@pytest.mark.parametrize("who_notices", ["the bot", "a response", "a status"])
async def test_answers_outside_the_window_wait_in_order(desk, who_notices):
    await desk.hand_off()
    if who_notices == "the bot":
        await desk.bench.pass_time(hours=25)
    else:
        desk.ann.wrote_at, desk.meta.fails_late = None, who_notices == "a status"
    assert kinds(await desk.answer("First")) == ["template"]
    assert "is waiting" in desk.admin.messages[-1].text
    assert await desk.after(desk.ann.repeat()) == []
    assert await desk.answer("Second") == []
    assert "is waiting" in desk.admin.messages[-1].text

    texts = [each.text for each in await desk.after(desk.ann.say("Yes?"))]
    assert texts == ["👤 First", "👤 Second"]
    assert "«Yes?»" in desk.told and "Sent to" in desk.told and "couldn't" not in desk.told


async def test_each_answer_that_comes_back_late_is_shown_as_waiting(desk):
    await desk.hand_off()
    answers = [*await desk.answer("First"), *await desk.answer("Second")]
    closed = GraphError(131047, "More than 24 hours passed")
    sent = [kinds(await desk.after(desk.ann.fail(each, closed))) for each in answers]
    assert sent == [["template"], []] and desk.told.count("is waiting") == 2
    texts = [each.text for each in await desk.after(desk.ann.say("Yes?"))]
    assert texts == ["👤 First", "👤 Second"]


@pytest.mark.parametrize("template", ["", "misspelt"])
async def test_without_a_working_template_the_admin_is_told_so(stopped, template):
    async with stopped.serving(template=template) as desk:
        await desk.hand_off()
        await desk.bench.pass_time(hours=25)
        assert await desk.answer("Hello") == []
        assert "no working template" in desk.told
        assert ("misspelt does not exist in en" in desk.told) == bool(template)
        assert (await desk.after(desk.ann.say("Any news?")))[0].text == "👤 Hello"


async def test_the_end_of_a_quiet_hand_off_sends_no_template(desk):
    await desk.hand_off()
    await desk.answer("Solved")
    assert await desk.after(desk.bench.pass_time(days=2)) == []


@pytest.mark.parametrize(("days", "is_open"), [(3, True), (15, False)])
async def test_a_hand_off_waits_for_the_reply_to_a_held_answer(desk, days, is_open):
    await desk.hand_off()
    await desk.after(desk.bench.pass_time(days=2))
    await desk.answer("Is it unused?")
    await desk.after(desk.bench.pass_time(days=days))
    await desk.after(desk.bench.pass_time(hours=23))
    [answer] = await desk.after(desk.ann.send("button", {"payload": "Show me"}))
    assert "Is it unused?" in answer.text
    await desk.after(desk.bench.pass_time(hours=2))
    await desk.after(desk.ann.say("/help"))
    assert ("already with a person" in desk.ann.messages[-1].text) == is_open


async def test_a_late_failure_is_reported_once(desk):
    await desk.hand_off()
    [answer] = await desk.answer("Hello")
    await desk.after(desk.ann.fail(answer, GraphError(131026, "Message undeliverable")))
    await desk.bench.pass_time(hours=2)
    assert await desk.after(desk.ann.repeat()) == []
    assert desk.told.count("Message undeliverable (error 131026)") == 1

    await desk.bench.pass_time(hours=23)
    await desk.after(desk.ann.say("/human"))
    await desk.bench.pass_time(hours=25)
    [template] = await desk.answer("Hello again")
    await desk.after(desk.ann.fail(template, GraphError(131042, "Payment issue")))
    assert "Payment issue" in desk.admin.messages[-1].text


async def test_a_failure_that_overtakes_the_response_is_not_missed(desk):
    await desk.hand_off()
    desk.meta.fails_late, desk.meta.failures = True, [GraphError(131026, "Message undeliverable")]
    [apology] = await desk.answer("Hello")
    assert "couldn't send you" in apology.text
    assert desk.told.count("Message undeliverable") == 1


async def test_temporary_errors_are_retried_and_a_refusal_is_reported(desk, monkeypatch):
    monkeypatch.setattr("bot.channels.whatsapp.delivery.ONE_PERSON_SECONDS", 0.01)
    await desk.hand_off()
    desk.meta.failures = [GraphError(131056, "Pair"), GraphError(130429, "Rate")]
    desk.meta.failures += [GraphError(131000, "Oops", 500)]
    assert [each.text for each in await desk.answer("Hello")] == ["👤 Hello"]
    assert "⚠️" not in desk.told and desk.bench.db.outages.failing == {}

    desk.meta.failures = [GraphError(131026, "Message undeliverable")] * 2
    await desk.answer("Lost")
    assert "Message undeliverable" in desk.admin.messages[-1].text


async def test_refused_buttons_become_numbers(desk):
    desk.meta.failures = [GraphError(131009, "Invalid title")]
    [quote] = await desk.after(desk.ann.say(f"/refund 1002 {EMAIL}"))
    assert "1. Request refund" in quote.text
    await desk.after(desk.ann.say("1"))
    assert desk.admin.button("Approve")


async def test_an_expired_token_is_an_outage_and_loses_nothing(desk, caplog):
    token, desk.meta.token = desk.meta.token, "a new one"
    await desk.ann.say("/help")
    await desk.bench.sees(desk.admin, "WhatsApp is not working")
    assert "error 190" in desk.told and token not in desk.told + caplog.text
    desk.meta.token = token
    await desk.settle()
    assert len(desk.ann.messages) == 1 and desk.bench.db.outages.failing == {}


async def test_an_admins_files_arrive_or_the_admin_is_told(desk):
    await desk.hand_off()
    sent = [
        ("photo", picture("red"), "image"),
        ("voice", b"OggS" + bytes(40), "audio"),
        ("video", b"\0\0\0\x18ftypmp42" + bytes(40), "video"),
        ("document", b"%PDF-1.7", "document"),
    ]
    for kind, data, expected in sent:
        desk.bench.channel.files[kind] = data
        [file, *_] = await desk.answer("Look", attachment=Attachment(kind, kind, "label.pdf"))
        assert (file.kind, file.file) == (expected, data)
    assert file.filename == "label.pdf" and desk.meta.refusals == []

    desk.bench.channel.files["zip"] = b"PK\3\4" + bytes(40)
    messages = await desk.answer("All of it", attachment=Attachment("document", "zip", "a.zip"))
    assert "All of it" in messages[0].text
    assert "Unsupported type application/zip" in desk.told


async def test_typing_is_shown_once_for_a_message(desk):
    await desk.hand_off()
    assert await desk.after(desk.ann.say("Hello?")) == []
    for _ in range(2):
        draft = Draft(99, ChatKey("whatsapp", desk.ann.user_id), None)
        desk.bench.app.mailbox.set_draft(99, draft)
        await asyncio.sleep(0)
    await desk.bench.until(lambda: desk.ann.sent[-1] in desk.meta.typing)
    assert desk.meta.typing.count(desk.ann.sent[-1]) == 1


async def test_only_the_desk_is_offered(desk):
    [agents] = await desk.after(desk.ann.say("/agent"))
    assert len(agents.labels) <= 1
    [reply] = await desk.after(desk.ann.say("/remind in 10 minutes tea"))
    assert "tea" not in reply.text


async def test_a_late_rate_limit_is_retried_a_few_times_and_then_reported(desk):
    await desk.hand_off()
    [answer] = await desk.answer("Hello")
    for wait in RESEND_WAITS:
        assert await desk.after(desk.ann.fail(answer, GraphError(131056, "Pair rate"))) == []
        assert await desk.after(desk.ann.repeat()) == []
        [answer] = await desk.after(desk.bench.pass_time(seconds=wait.total_seconds()))
        assert answer.text == "👤 Hello" and "Pair rate" not in desk.told
    [apology] = await desk.after(desk.ann.fail(answer, GraphError(131056, "Pair rate")))
    assert "couldn't send you" in apology.text and "Pair rate" in desk.told
    assert desk.told.count("Sent to") == 1


async def test_a_correction_does_not_overtake_a_returned_message(desk):
    await desk.hand_off()
    [first] = await desk.answer("Via Roma 1")
    await desk.after(desk.ann.fail(first, GraphError(131056, "Pair rate")))
    texts = [each.text for each in await desk.answer("Sorry, Via Roma 2")]
    assert texts == ["👤 Via Roma 1", "👤 Sorry, Via Roma 2"]
    assert await desk.after(desk.bench.pass_time(minutes=1)) == []
    assert desk.told.count("Sent to") == 2
