"""Reminders, as a person sets, gets, snoozes and cancels them."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from bot import clock
from bot.assistant.reminders import tools
from bot.assistant.reminders.table import Reminder
from bot.chat.privacy.purge import purge
from bot.store.notifications import TIMERS
from bot.store.tables import Person, Role, Timer
from bot.store.user_data import ErasureScope
from tests.store.test_replaced import go_back, save
from tests.support import shop
from tests.support.bench import USER
from tests.support.on_telegram import on_telegram

WEDNESDAY_AT_TEN_IN_ROME = datetime(2027, 3, 24, 9, tzinfo=UTC)


@pytest.fixture
async def user(bench):
    clock.offset += WEDNESDAY_AT_TEN_IN_ROME - clock.now()
    return (await bench.start()).user


@pytest.fixture
async def roman(user):
    await user.say("/timezone Rome")
    return user


async def after(bench, **duration):
    return [message.text for message in await bench.pass_time(**duration)]


async def test_a_countdown_needs_no_zone_and_comes_once(bench, user):
    assert await user.say("/remind in 10 minutes Take the *pizza* out {now}") == (
        "I'll remind you: «Take the *pizza* out {now}»\n"
        "When: Wednesday 24 March 2027 at 09:10 (UTC), in 10 minutes"
    )
    await bench.restart()
    assert await after(bench, minutes=9) == []
    assert await after(bench, minutes=1) == ["⏰ Reminder: Take the *pizza* out {now}"]
    assert "no reminders" in await user.say("/reminders")
    assert await after(bench, days=8) == []
    assert await bench.rows(Reminder) == []
    assert user.button("Snooze") is None


async def test_the_zone_is_asked_once_and_a_doubtful_hour_each_time(bench, user):
    assert "Which time zone" in await user.say("/remind at 5 call mum")
    assert "Which of these places" in await user.say("10:00")
    assert "Which time do you mean" in await user.tap("Berlin")
    assert "Wednesday 24 March 2027 at 17:00 (Berlin time)" in await user.tap("17:00")
    assert "25 March 2027 at 09:00" in await user.say("/remind tomorrow at 9 dentist")
    assert await after(bench, hours=7) == ["⏰ Reminder: call mum"]


async def test_a_missing_text_and_a_missing_time_are_asked_for(roman):
    assert "What shall I remind you of" in await roman.say("/remind")
    assert "When shall I" in await roman.say("call Anna")
    assert "At what time" in await roman.say("tomorrow evening")
    assert "«call Anna»\nWhen: Thursday 25 March 2027 at 19:00" in await roman.tap("19:00")
    await roman.say("/remind ping me in 5 minutes")
    assert "«Time is up»" in await roman.tap("Just ping me")
    assert "«Time to get up»" in await roman.say("/remind wake me at 7")
    await roman.say("/remind")
    assert "«eat»\nWhen: Wednesday 24 March 2027 at 12:00" in await roman.say("eat at noon")
    await roman.say("/remind stretch")
    assert "at 11:00" in await roman.tap("In an hour")


async def test_nothing_is_set_until_the_time_is_clear(bench, roman):
    assert "already passed" in await roman.say("/remind today at 8am call")
    assert "no time in that" in await roman.say("whenever")
    assert "set and changed nothing" in await roman.say("you choose")
    await roman.say("/remind call")
    assert "dropped" in await roman.say("never mind")
    assert "more than one time" in await roman.say("/remind daily at 8am and 8pm pills")
    assert "at most 600" in await roman.say("/remind in 5 minutes " + "word " * 200)
    assert "Is that right?" in await roman.say("/remind an hour before the match at 9pm")
    await roman.tap("Another time")
    assert await bench.rows(Reminder) == []
    assert "at 20:00" in await roman.say("8pm")


async def test_a_time_that_passes_before_the_tap_is_asked_again(bench, roman):
    await roman.say("/remind at 5 call mum")
    await bench.pass_time(hours=8)
    assert "already passed" in await roman.tap("17:00")


async def test_a_daily_reminder_keeps_its_hour_when_the_clocks_change(bench, roman):
    await bench.pass_time(days=3)
    assert "every day, until you cancel it" in await roman.say("/remind every day at 11am pills")
    assert await after(bench, hours=1) == ["⏰ Reminder: pills"]
    assert await after(bench, hours=22, minutes=58) == []
    assert await after(bench, minutes=2) == ["⏰ Reminder: pills"]
    await roman.tap("Snooze 10")
    assert await after(bench, minutes=10) == ["⏰ Reminder: pills"]
    await roman.tap("Snooze 1 hour")
    assert "cancelled" in await roman.tap("Stop repeating")
    assert await after(bench, days=2) == []


async def test_times_missed_while_the_bot_was_off_come_once_and_say_so(bench, roman):
    await roman.say("/remind every hour drink")
    await bench.stop()
    clock.offset += timedelta(hours=5, minutes=30)
    await bench.restart()
    assert await roman.hear() == (
        "⏰ Reminder: drink\n\nSorry, this comes late, because I was offline. "
        "It was due on Wednesday 24 March 2027 at 11:00 (Rome time)."
    )
    assert await after(bench, minutes=30) == ["⏰ Reminder: drink"]


async def test_a_countdown_starts_when_its_message_was_sent(bench, user):
    answer = await user.say("/remind in 10 minutes tea", at=clock.now() - timedelta(hours=1))
    assert "comes late" in answer + await user.hear()


async def test_only_the_latest_time_waits_for_a_channel_that_is_down(bench, roman):
    await roman.say("/remind every hour drink")
    for minutes in 60, 60, 5:
        clock.offset += timedelta(minutes=minutes)
        bench.db.hub.publish(TIMERS)
        with bench.app.mailbox.watch_activity() as activity:
            while any(each.due_at <= clock.now() for each in await bench.rows(Timer)):
                await activity.wait(0.05)
    (text,) = await after(bench, seconds=0)
    assert "It was due on Wednesday 24 March 2027 at 12:00" in text


async def test_a_change_keeps_what_it_does_not_name(bench, roman):
    await roman.say("/remind on Friday at 3pm invoice")
    await roman.tap("Change")
    assert "Friday 26 March 2027 at 16:30" in await roman.say("16:30")
    await roman.tap("Change")
    assert "Thursday 25 March 2027 at 16:30" in await roman.say("tomorrow")
    await roman.say("/remind on weekdays at 9am stand-up")
    await roman.tap("Change")
    assert "Thu, Fri), until you cancel it\nNext: Thursday 25" in await roman.say("9:45")
    assert len(await bench.rows(Reminder)) == 2


async def test_the_list_has_pages_and_a_person_has_a_limit(bench, user, monkeypatch):
    monkeypatch.setattr(tools, "MAX_REMINDERS", 11)
    for n in range(1, 12):
        await user.say(f"/remind in {n} hours task {n}")
        await bench.pass_time(seconds=10)
    assert "already have 11" in await user.say("/remind in 5 minutes one more")
    assert "10. «task 10»\nWed 24 Mar, 19:01 UTC" in await user.say("/reminders")
    assert "«task 2»" in await user.tap("Cancel 2")
    assert "10. «task 11»" in await user.tap("More")
    assert "I'll remind you" in await user.say("/remind in 5 minutes one more")


async def test_a_new_zone_moves_times_of_day_and_not_countdowns(bench, roman):
    await roman.say("/remind every day at 6pm walk")
    await roman.say("/remind in 2 hours tea")
    assert "10:00 (Rome time)" in await roman.say("/timezone")
    await roman.tap("Change the time zone")
    assert "1 reminder keeps its time of day" in await roman.say("New York")
    listed = await roman.say("/reminders")
    assert "«tea»\nWed 24 Mar, 07:00" in listed
    assert "«walk»\nWed 24 Mar, 18:00 · every day" in listed


async def test_a_topics_reminder_comes_there_and_is_its_authors(bench, user):
    await user.say("/remind in 3 hours a private matter")
    anna, other = bench.in_group(user, topic=7), bench.in_group(bench.other, topic=7)
    assert "reply to this message" in await anna.say("/remind at 11am stand-up")
    await anna.say("Rome")
    assert "someone else's" in await other.tap("Cancel the reminder")
    assert "private matter" not in await anna.say("/reminders")
    assert "no reminders here" in await other.say("/reminders")
    assert "in a group" in await user.say("/reminders")
    (message,) = await bench.pass_time(hours=1)
    assert message.chat_key == anna.chat_key
    assert message.text == "⏰ Reminder from «User 10»: «stand-up»"


async def test_a_groups_reminder_is_in_its_authors_language(bench, user):
    author, other = bench.in_group(user), bench.in_group(bench.other)
    assert "Te lo ricorderò" in await author.say("/remind tra 10 minuti devo chiamare la nonna")
    assert "no reminders here" in await other.say("/reminders")
    (text,) = await after(bench, minutes=10)
    assert text.startswith("⏰ Promemoria di")


@pytest.mark.parametrize(
    ("language", "request_", "confirmation"),
    [
        ("it", "domani alle 8 di sera medicina", "giovedì 25 marzo 2027 alle 20:00 (ora di Roma)"),
        ("de", "morgen um 20 Uhr Tabletten", "Donnerstag, 25. März 2027 um 20:00 (Ortszeit Rom)"),
    ],
)
async def test_a_reminder_is_in_the_chats_language(bench, user, language, request_, confirmation):
    person = bench.channel.actor(30, language)
    await person.say("/timezone Italia")
    assert confirmation in await person.say(f"/remind {request_}")


async def test_a_blocked_person_gets_no_reminder_until_they_are_let_in_again(bench, user):
    await user.say("/remind every hour drink")
    await bench.execute(update(Person).filter_by(id=USER).values(role=Role.BLOCKED))
    assert await after(bench, hours=1) == []
    await bench.execute(update(Person).filter_by(id=USER).values(role=Role.MEMBER))
    assert await after(bench, hours=1) == ["⏰ Reminder: drink"]


async def test_export_shows_reminders_and_the_zone_and_forget_erases_them(bench, roman):
    await roman.say("/remind every day at 6pm see the therapist")
    await bench.other.say("/remind in 1 hour tea")
    await roman.say("/export")
    data = json.loads(roman.messages[-1].file.content)
    assert data["person"]["time_zone"] == "Europe/Rome"
    assert [each["text"] for each in data["reminders"]] == ["see the therapist"]
    await roman.say("/forget")
    await roman.tap("Erase")
    assert [each.text for each in await bench.rows(Reminder)] == ["tea"]
    assert {each.time_zone for each in await bench.rows(Person)} == {None}
    assert not any("therapist" in text for text in await after(bench, days=1))


async def test_retention_spares_a_reminder_that_is_still_to_come(bench, user):
    await user.say("/remind in 1 hour tea")
    await user.say("/remind in 30 days rent")
    await bench.pass_time(days=3)
    async with bench.db.write() as tx:
        await purge(tx, ErasureScope(before=clock.now()))
    assert [each.text for each in await bench.rows(Reminder)] == ["rent"]


@pytest.mark.sqlite
async def test_a_restore_keeps_what_was_set_and_cancelled_since_the_backup(bench, user):
    await user.say("/remind in 1 hour done since")
    await user.say("/remind in 3 hours cancelled since")
    await save(bench)
    await user.tap("Cancel the reminder")
    await bench.in_group(bench.other, topic=7).say("/remind in 4 hours set since")
    await bench.pass_time(hours=1)
    await go_back(bench)
    assert user.messages == []
    (message,) = await bench.pass_time(hours=3)
    assert (message.chat_key.topic, "set since" in message.text) == (7, True)


async def test_a_customers_reminder_is_no_clue_to_their_order(bench):
    await shop.open_shop(bench)
    assert "I'll remind you" in await bench.user.say("/remind in 2 hours ask about order 1002")
    assert "order number" in await bench.user.say("/refund")


async def test_assistant_takes_plain_words(roman):
    await roman.say("/agent assistant")
    answer = await roman.say("Can you remind me to call Anna tomorrow at 9?")
    assert "«call Anna»\nWhen: Thursday 25 March 2027 at 09:00 (Rome time)" in answer
    assert "«call Anna»" in await roman.say("what reminders do I have?")


@pytest.fixture
async def assisted(roman):
    await roman.say("/agent assistant")
    return roman


async def test_a_repetition_ends_on_its_last_day_and_keeps_its_end_when_changed(bench, roman):
    assert "Last: Monday 29 March 2027 at 09:00" in await roman.say(
        "/remind every day at 9am for 5 days pill"
    )
    await roman.tap("Change")
    assert "Last: Monday 29 March 2027 at 08:00" in await roman.say("8am")
    assert "every day · until Mon 29 Mar, 08:00" in await roman.say("/reminders")
    assert [len(await after(bench, days=1)) for _ in range(7)] == [1, 1, 1, 1, 1, 0, 0]
    assert roman.button("Stop repeating") is None
    assert "no reminders" in await roman.say("/reminders")


async def test_an_end_that_may_belong_to_the_text_is_asked_about(roman):
    assert "For how long" in await roman.say("/remind every Monday at 9am plan meals for 14 days")
    assert "«plan meals for 14 days»" in await roman.tap("until I cancel")


@pytest.mark.parametrize(
    ("change", "cancel"),
    [
        ("actually make it 20 minutes", "no, cancel that"),
        ("anzi, tra 20 minuti", "lascia stare"),
        ("lieber in 20 Minuten", "doch nicht"),
    ],
)
async def test_the_next_words_change_or_cancel_a_reminder(bench, assisted, change, cancel):
    await assisted.say("remind me in 10 minutes to call Anna")
    assert "10:20" in await assisted.say(change)
    assert "«call Anna»" in await assisted.say(cancel)
    assert await bench.rows(Reminder) == []
    assert bench.model.requests == []


async def test_such_words_are_the_models_once_the_subject_has_changed(bench, assisted):
    await assisted.say("remind me in 10 minutes to call Anna")
    for words in "How long do I boil an egg?", "make it 20 minutes", "never mind", "snooze":
        assert await assisted.say(words) == "Fine."
    assert await after(bench, minutes=10) == ["⏰ Reminder: call Anna"]
    assert await assisted.say("again") == "Fine."


@pytest.mark.parametrize(
    ("words", "time"),
    [
        ("snooze", "10:20"),
        ("remind me again in 5 minutes", "10:15"),
        ("posticipa di un'ora", "11:10"),
        ("erinnere mich um 15 Uhr nochmal", "15:00"),
    ],
)
async def test_words_snooze_the_reminder_that_has_come(bench, assisted, words, time):
    await assisted.say("remind me in 10 minutes to call Anna")
    await after(bench, minutes=10)
    confirmation = await assisted.say(words)
    assert "«call Anna»" in confirmation
    assert time in confirmation


@pytest.mark.parametrize(
    "words", ["/remind in 2 hours", "remind me about this tomorrow at 9", "remember this"]
)
async def test_a_request_without_a_text_takes_the_message_that_it_replies_to(assisted, words):
    assert "«Parcel 47 waits until 5pm»" in await assisted.say(
        words, quote="Parcel 47 waits until 5pm"
    )


async def test_on_telegram_a_groups_reminder_outlives_downtime_and_the_clocks(bench, api, ann):
    clock.offset += WEDNESDAY_AT_TEN_IN_ROME - clock.now()
    api.flood_control, group = False, api.group(kind="group")
    async with on_telegram(await bench.start(), api):
        for words in "/timezone Rome", "/remind every day at 18:00 until Sunday stand-up":
            group.write(ann, words, date=int(clock.now().timestamp()))
            await group.expect("time zone|Last: Sunday 28 March 2027 at 18:00")
    await bench.stop()
    clock.offset += timedelta(days=4)
    supergroup = group.migrate(-1009)
    async with on_telegram(await bench.start(), api):
        late = await supergroup.expect("(?s)from «Ann»: «stand-up».*comes late.*24 March")
        ann.tap(late, "Snooze 1 hour")
        ann.tap(await supergroup.expect(r"28 March 2027 at 12:\d\d"), "Cancel")
        await supergroup.expect("cancelled")
        clock.offset += timedelta(hours=7)  # Summer time has begun, so it is 18:00.
        bench.db.hub.publish(TIMERS)
        await supergroup.expect("«stand-up»", button="Snooze 1 day")
    assert sum("⏰" in text for text in supergroup.texts) == 2
