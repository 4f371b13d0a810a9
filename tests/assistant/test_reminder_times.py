"""Reading a reminder's time from a sentence, and keeping it through changes of the clocks."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bot.assistant.reminders.understanding import understand
from bot.assistant.texts import t
from bot.locales.catalogue import shipped
from tests.support.reminder_cases import NOW, ROME, cases, outcome

SENTENCES = Path(__file__).with_name("reminder_sentences.txt")


@pytest.mark.parametrize(("language", "sentence", "times", "text"), list(cases(SENTENCES)))
def test_a_sentence_gives_its_time_and_its_text(language, sentence, times, text):
    understood = understand(sentence, [], NOW, ROME, language)
    assert outcome(understood) == times
    assert times == "several" or understood.text == text


@pytest.mark.parametrize(
    ("request_", "answers", "times"),
    [
        ("call", ["10 minutes"], "03-10 10:10"),
        ("call", ["tomorrow", "17"], "03-11 17:00"),
        ("call", ["tomorrow 9"], "03-11 09:00"),
        ("call", ["soon"], "no_time"),
        ("call", ["soon", "17:30"], "03-10 17:30"),
        ("tomorrow evening call", ["8"], "03-11 20:00"),
        ("at 5 call", ["pm"], "03-10 17:00"),
        ("today at 9am call", ["tomorrow"], "03-11 09:00"),
        ("next week call", ["Friday", "3pm"], "03-19 15:00"),
        ("every month at 9am rent", ["5"], "04-05 09:00 months"),
        ("every month at 9am rent", ["28"], "03-28 09:00 months"),
        ("every week at 9am call", ["Friday"], "03-12 09:00 weeks 4"),
        ("every day except Sunday run", ["7am"], "? 03-11 07:00 days"),
        ("daily at 8am until June run", ["until 1 June"], "03-11 08:00 days to 06-01 08:00"),
        ("every day for 3 days run", ["7am"], "03-11 07:00 days to 03-13 07:00"),
        ("every minute blink", ["every hour"], "03-10 11:00 hours"),
        ("tomorrow at 25:00 call", ["in 2 hours"], "03-10 12:00"),
    ],
)
def test_an_answer_adds_to_what_was_said(request_, answers, times):
    assert outcome(understand(request_, answers, NOW, ROME, "en")) == times


def test_just_after_midnight_tomorrow_may_mean_today():
    night = NOW.replace(hour=0, minute=30)
    assert (
        outcome(understand("tomorrow at 9am", [], night, ROME, "en")) == "03-10 09:00, 03-11 09:00"
    )
    assert outcome(understand("tonight at 1", [], night, ROME, "en")) == "03-10 01:00"


def coming(sentence, start, count):
    moment = datetime.fromisoformat(start).replace(tzinfo=ROME).astimezone(UTC)
    (option,) = understand(sentence, [], moment, ROME, "en").options
    times = [moment := option.schedule.next_after(moment, ROME) for _ in range(count)]
    return [f"{each.astimezone(ROME):%m-%d %H:%M%z}"[:-2] for each in times]


@pytest.mark.parametrize(
    ("sentence", "start", "times"),
    [
        ("daily at 9am", "2027-03-27", ["03-27 09:00+01", "03-28 09:00+02"]),
        ("daily at 02:30", "2027-03-28", ["03-28 03:30+02", "03-29 02:30+02"]),
        ("daily at 02:30", "2027-10-31", ["10-31 02:30+02", "11-01 02:30+01"]),
        ("every hour", "2027-10-31T01:30", ["10-31 02:30+02", "10-31 02:30+01"]),
        ("in 3 hours", "2027-03-28", ["03-28 04:00+02"]),
        ("in 24 hours", "2027-03-27T12:00", ["03-28 13:00+02"]),
        ("in 2 days", "2027-03-27T12:00", ["03-29 12:00+02"]),
        ("monthly on the 31st at 9am", "2027-02-01", ["02-28 09:00+01", "03-31 09:00+02"]),
        ("every 29 February at 9am", "2028-01-01", ["02-29 09:00+01", "02-28 09:00+01"]),
        ("every other Friday at 9am", "2027-03-13", ["03-19 09:00+01", "04-02 09:00+02"]),
        ("every Monday at midnight", "2027-03-10", ["03-16 00:00+01", "03-23 00:00+01"]),
    ],
)
def test_a_schedule_follows_the_clocks_and_the_calendar(sentence, start, times):
    assert coming(sentence, start, len(times)) == times


@pytest.mark.parametrize("language", shipped())
def test_the_times_that_the_bot_suggests_are_understood(language):
    asked = " ".join(t(f"remind.{key}")[language] for key in ("ask_when", "ask_no_time"))
    examples = re.findall(r"[“„«]\s?(.+?)\s?[”“»]", asked)
    assert len(examples) == 5
    for example in examples:
        understood = understand("tea", [example], NOW, ROME, language)
        assert len(understood.options) == 1 and understood.is_sure, example
