"""The clinic in examples/, as its patients and its staff use it."""

import ast
import asyncio
import runpy
import shutil
from datetime import UTC, date, datetime, time, timedelta
from zipfile import ZipFile

import pytest
from sqlalchemy import text

from bot import clock
from bot.cli.backup import back_up
from bot.cli.settings import Settings
from bot.llm.model import ModelError
from tests.support.manual import ROOT

CLINIC = ROOT / "examples" / "clinic"
SETTINGS = "CLINIC_TIME_ZONE=Europe/Rome\nCLINIC_COUNTRY=it\n"
FRIDAY_NOON = datetime(2036, 3, 28, 12, tzinfo=UTC)
"""Rome's clocks go forward on the Sunday after this."""


@pytest.fixture
async def clinic(bench):
    shutil.copytree(CLINIC, bench.home)
    (bench.home / ".env").write_text(SETTINGS + "CLINIC_CLOSES=11:00\n")
    clock.offset += FRIDAY_NOON - clock.now()
    bench.model.default = "Treatment"
    return await bench.start()


def labels(actor):
    return [button.label for row in actor.messages[-1].buttons for button in row]


async def choose_a_time(patient, name="Ada"):
    assert await patient.say("/book My tooth hurts") == "What is the patient's name?"
    await patient.say(name)
    await patient.tap("Mon 31 Mar")
    return await patient.tap("09:00")


async def book(clinic):
    await choose_a_time(clinic.user)
    await clinic.user.tap("Request it")
    await clinic.admin.tap("Approve")


def test_it_imports_nothing_of_the_bot_but_the_public_api():
    nodes = [n for file in CLINIC.rglob("*.py") for n in ast.walk(ast.parse(file.read_text()))]
    names = {n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}
    names |= {each.name for n in nodes if isinstance(n, ast.Import) for each in n.names}
    assert {name for name in names if name.startswith("bot")} == {"bot.api"}


async def test_a_visit_is_requested_approved_and_recalled_a_day_before(clinic):
    assert await choose_a_time(clinic.user) == (
        "Treatment for «Ada» on Mon 31 Mar 09:00. Is that right?"
    )
    await clinic.user.tap("Request it")
    assert "Treatment for «Ada»" in clinic.admin.messages[-1].text
    await clinic.restart()
    await clinic.admin.tap("Approve")
    assert clinic.user.messages[-1].text.startswith("You are booked for Mon 31 Mar 09:00.")
    await clinic.restart()
    assert await clinic.pass_time(hours=42, minutes=30) == []
    [reminder] = await clinic.pass_time(minutes=31)
    assert reminder.text == "A reminder: Treatment for «Ada» on Mon 31 Mar 09:00. Will you come?"
    assert await clinic.user.say("Yes") == "Thank you. See you then."


async def test_every_question_has_at_most_three_short_buttons(clinic):
    clinic.model.default = ModelError("down")
    await clinic.user.say("/book Something odd")
    asked = [labels(clinic.user)]
    await clinic.user.tap("Check-up")
    await clinic.user.say("Ada")
    for label in "More", "Thu 03 Apr", "More", "More", "09:30", "Other kind", "Cleaning":
        asked.append(labels(clinic.user))
        heard = await clinic.user.tap(label)
    assert heard == "Cleaning for «Ada» on Thu 03 Apr 09:30. Is that right?"
    assert all(0 < len(each) <= 3 and max(map(len, each)) <= 20 for each in asked)
    assert await clinic.user.tap("Never mind") == "Nothing was booked."


async def test_a_day_a_time_and_a_no_can_be_typed(clinic):
    (clinic.home / ".env").write_text(SETTINGS)
    clock.offset += timedelta(days=13)  # This is the Thursday before Easter.
    await clinic.restart()
    await clinic.user.say("/book My tooth hurts")
    await clinic.user.say("Ada")
    assert labels(clinic.user)[:2] == ["Fri 11 Apr", "Tue 15 Apr"]
    assert "that isn't free. We have Fri 11 Apr, Tue 15 Apr" in await clinic.user.say("Sunday")
    assert await clinic.user.say("tomorrow") == "What time?"
    assert "that isn't free" in await clinic.user.say("18:00")
    assert "on Fri 11 Apr 14:00. Is that right?" in await clinic.user.say("14:00")
    assert await clinic.user.say("no") == "Nothing was booked."


def test_typed_days_and_times_are_read():
    words, today = runpy.run_path(str(CLINIC / "plugins/clinic_words.py")), date(2036, 4, 1)
    days = [today + timedelta(ahead) for ahead in range(1, 15)]
    for typed, day in {
        "Tomorrow at 10": 2,
        "the day after tomorrow": 3,
        "thursday 14:00": 3,
        "Thu 10 Apr": 10,
        "the 9th": 9,
        "Friday the 9th": None,
        "today": None,
    }.items():
        assert words["day_in"](typed, days, today) == (day and date(2036, 4, day)), typed
    for typed in "14:30", "14.30", "2:30", "at 2.30 PM please", "2:30pm", "half past 2":
        assert words["time_in"](typed, time(9)) == time(14, 30), typed
    assert words["time_in"]("quarter to 10", time(9)) == time(9, 45)
    assert words["time_in"]("10", time(9)) == time(10)
    assert words["time_in"]("14:75", time(9)) is None


async def test_two_patients_cannot_get_one_time(clinic):
    await choose_a_time(clinic.user)
    await choose_a_time(clinic.other, "Bo")
    await clinic.user.tap("Request it")
    assert await clinic.other.tap("Request it") == "Sorry, that time is no longer free.\nWhich day?"
    await clinic.other.tap("Mon 31 Mar")
    assert labels(clinic.other) == ["09:30", "10:00", "10:30"]


@pytest.mark.parametrize("ending", ["Reject", "withdrawal", "/forget"])
async def test_a_request_that_ends_frees_its_time(clinic, ending):
    await choose_a_time(clinic.user)
    await clinic.user.tap("Request it")
    if ending == "/forget":
        await clinic.user.say("/forget")
        await clinic.user.tap("Erase")
        await clinic.sees(clinic.user, "Erased.")
    elif ending == "Reject":
        await clinic.admin.tap("Reject")
    else:
        await clinic.user.tap(labels(clinic.user)[0])
    assert "Mon 31 Mar 09:00" in await choose_a_time(clinic.other, "Bo")


async def test_an_approval_after_the_time_books_nothing(clinic):
    await choose_a_time(clinic.user)
    await clinic.user.tap("Request it")
    await clinic.pass_time(hours=68)
    await clinic.admin.tap("Approve")
    assert "That time has passed." in clinic.user.messages[-1].text
    assert await clinic.admin.say("/diary") == "There are no appointments."


async def test_a_patient_cancels_at_the_reminder_and_the_staff_hear_of_it(clinic):
    await book(clinic)
    await clinic.pass_time(hours=44)
    assert await clinic.user.say("No") == "It is cancelled. /book finds a new time."
    assert clinic.admin.messages[-1].text == "«Ada» has cancelled Mon 31 Mar 09:00."
    assert await clinic.user.say("/appointments") == "There are no appointments."


async def test_the_clinic_cancels_and_the_patient_gets_no_reminder(clinic):
    await book(clinic)
    assert await clinic.other.say("/appointments") == "There are no appointments."
    assert "Ada" not in await clinic.other.say("/diary")
    assert await clinic.admin.say("/diary") == "Treatment for «Ada» on Mon 31 Mar 09:00"
    await clinic.admin.tap("Cancel one")
    await clinic.admin.tap("Mon 31 Mar")
    assert clinic.user.messages[-1].text.startswith("Sorry, we had to cancel Mon 31 Mar 09:00.")
    assert await clinic.pass_time(hours=44) == []


async def write(patient, words, topic):
    """Without the sentence encoder, the bot may have to ask for the topic."""
    if "Which of these" in await patient.say(words):
        await patient.tap(topic)


async def test_a_typed_wish_is_booked_with_its_words_on_the_card(clinic):
    assert list(clinic.app.services.agents.problems()) == []
    await write(clinic.user, "my tooth has been hurting since Friday", "Book a visit")
    await clinic.user.say("Ada")
    for label in "Mon 31 Mar", "09:00", "Request it":
        assert len(labels(clinic.user)) <= 3
        await clinic.user.tap(label)
    assert "hurting since Friday" in clinic.admin.messages[-1].text
    await clinic.admin.tap("Approve")
    [reminder] = await clinic.pass_time(hours=44)
    assert reminder.text.startswith("A reminder") and len(labels(clinic.user)) <= 3


async def test_a_greeting_or_thanks_is_answered_and_calls_nobody(clinic):
    for words in "hello", "thanks!":
        assert "Which of these" not in await clinic.user.say(words)
    assert not clinic.admin.messages


async def test_a_patient_can_reach_the_staff(clinic):
    await write(clinic.user, "Can I speak to someone?", "Talk to a person")
    assert "Can I speak to someone?" in clinic.admin.messages[-1].text


@pytest.mark.sqlite
async def test_retention_erases_a_past_visit_from_the_database_and_a_backup(clinic):
    await choose_a_time(clinic.user, "Zqxjv")
    await clinic.user.tap("Request it")
    await clinic.admin.tap("Approve")
    backup = clinic.home / "backups/format-copy.zip"
    backup.parent.mkdir(exist_ok=True)
    await asyncio.to_thread(back_up, Settings(home=clinic.home), backup)

    def is_in_backup():
        with ZipFile(backup) as zip:
            return b"Zqxjv" in zip.read("sportello.db")

    assert is_in_backup()
    await clinic.stop()
    clock.offset += timedelta(days=40)
    await clinic.start(keep_days=30)
    await clinic.until(lambda: not is_in_backup())
    async with clinic.db.read() as tx:
        assert await tx.scalar(text("SELECT count(*) FROM plugin_appointments")) == 0
