"""Opening hours as people type them, and the times that follow from them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot.business.opening_hours import OpeningHours
from bot.business.typed_hours import UnclearHours, read

ROME = ZoneInfo("Europe/Rome")
OFFICE = "Mon–Fri 09:00–17:00"
SPLIT = "Mon–Fri 09:00–13:00, 15:30–19:30; Sat 09:00–13:00"
TYPED = {
    "Mon-Fri 9-5": OFFICE,
    "9am to 5pm, Monday to Friday": OFFICE,
    "We're open weekdays from 9 a.m. until 5 p.m. Closed on weekends and bank holidays.": OFFICE,
    "Mo-Fr 0900-1700": OFFICE,
    "every day except Sat and Sun 9–17": OFFICE,
    "dal lunedì al venerdì dalle 9 alle 17": OFFICE,
    "da lunedi' a venerdi' 9.00-17.00, sabato e domenica chiuso": OFFICE,
    "Montag bis Freitag von 9 bis 17 Uhr": OFFICE,
    "Mo.–Fr.: 9–17h; Sa, So und Feiertage geschlossen": OFFICE,
    "montags bis freitags 9-17": OFFICE,
    "Mo-Fr 9-17, an Sonn- und Feiertagen geschlossen": OFFICE,
    "lun-ven 9-13,15,30-19,30 sab 9-13": SPLIT,
    "LUN-VEN 9:00-13:00 / 15:30-19:30\nSAB 9:00-13:00": SPLIT,
    "Mon-Fri 9-1 and 3:30-7:30, Sat 9-1": SPLIT,
    "Mon-Sat 9-13, Mon-Fri 15.30-19.30": SPLIT,
    "9-13 15:30-19:30 Mon-Fri, 9-13 Sat": SPLIT,
    "Mon-Fri 9-18, Thurs 9-noon": "Mon–Wed 09:00–18:00; Thu 09:00–12:00; Fri 09:00–18:00",
    "Mon-Wed 9-5, closed Tues, Sat 2-6pm": "Mon 09:00–17:00; Wed 09:00–17:00; Sat 14:00–18:00",
    "Sat-Mon 5-13": "Mon 05:00–13:00; Sat–Sun 05:00–13:00",
    "Fri 22-2": "Fri 22:00–02:00",
    "Fri 6pm-midnight": "Fri 18:00–24:00",
    "Di, Do 8-8": "Tue 08:00–20:00; Thu 08:00–20:00",
    "tutti i giorni 10-19, festivi 10-13": "Mon–Sun 10:00–19:00; holidays 10:00–13:00",
    "Mon-Fri all day": "Mon–Fri 00:00–24:00",
    "24/7": "Mon–Sun 00:00–24:00; holidays 00:00–24:00",
}


@pytest.mark.parametrize(("typed", "meant"), TYPED.items())
def test_hours_are_read_as_they_are_meant_and_can_be_read_back(typed, meant):
    week = read(typed)
    assert week.written()["en"] == meant
    assert {read(each) for each in week.written().values()} == {week}


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("9-18", "need days"),
        ("Mon-Fri", "need days"),
        ("Mon-Fri from 9", "need days"),
        ("Mon-Fri 9-25", "«25»"),
        ("Mon-Sat 9-18, Wed afternoon closed", "«afternoon»"),
        ("Sunday closed", "no open day"),
        ("Mon, " * 99, "need days"),
        ("Mon 9-5 " * 100, "500 characters"),
    ],
)
def test_unclear_hours_are_refused_with_the_cause(typed, cause):
    with pytest.raises(UnclearHours, match=cause):
        read(typed)


def at(written):
    return datetime.fromisoformat(written).replace(tzinfo=ROME)


@pytest.mark.parametrize(
    ("typed", "country", "moment", "opening", "deadline"),
    [
        (SPLIT, "IT", "2027-03-02 10:00", "2027-03-02 10:00", "2027-03-02 10:00"),
        (SPLIT, "IT", "2027-03-02 13:00", "2027-03-02 15:30", "2027-03-02 19:30"),
        # The clocks go forward on Easter Sunday, and the Monday is a holiday.
        (SPLIT, "IT", "2027-03-27 14:00", "2027-03-30 09:00", "2027-03-30 13:00"),
        (SPLIT, None, "2027-03-27 14:00", "2027-03-29 09:00", "2027-03-29 13:00"),
        ("Sun 9-12", "DE", "2027-10-30 14:00", "2027-10-31 09:00", "2027-10-31 12:00"),
        ("Sun 9-12", "SE", "2027-03-06 14:00", "2027-03-07 09:00", "2027-03-07 12:00"),
        ("Fri 22-2", "IT", "2027-03-06 01:00", "2027-03-06 01:00", "2027-03-06 01:00"),
        ("Mon-Fri 0-24", "IT", "2027-03-06 01:00", "2027-03-08 00:00", "2027-03-13 00:00"),
    ],
)
def test_the_next_opening_follows_the_clock_and_the_holidays(
    typed, country, moment, opening, deadline
):
    hours = OpeningHours(read(typed), ROME, country)
    assert (hours.next_open(at(moment)), hours.deadline(at(moment))) == (at(opening), at(deadline))
