"""A report's periods, its groups of questions, and its chart."""

import io
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from PIL import Image

from bot.shop.reports import drawing, periods
from bot.shop.reports.questions import commonest

ROME = ZoneInfo("Europe/Rome")


@pytest.fixture(autouse=True)
def new_years_night(monkeypatch):
    """It is Wednesday 31 December 2025 in London, and already Thursday in Rome."""
    monkeypatch.setattr(periods, "now", lambda: datetime(2025, 12, 31, 23, 30, tzinfo=UTC))


@pytest.mark.parametrize(
    ("spellings", "first", "last"),
    [
        ("week|This  Week|questa settimana|diese Woche|this_week", "2025-12-29", "2026-01-04"),
        ("last week|last-week|la settimana scorsa|letzte Woche", "2025-12-22", "2025-12-28"),
        ("month|mese|Monat|January|gen", "2026-01-01", "2026-01-31"),
        ("previous month|mese scorso|letzten Monat|Dez.|12/2025", "2025-12-01", "2025-12-31"),
        ("2024-02|2024/2|2.2024|Februar 2024|febbraio 2024", "2024-02-01", "2024-02-29"),
        ("last quarter|2025-Q4|2025q4|Q4 2025|Q4", "2025-10-01", "2025-12-31"),
        ("2025|last year|l’anno scorso", "2025-01-01", "2025-12-31"),
        (
            "2025-03-01..2025-03-15|1.3.2025 – 15.3.2025|2025-03-15 2025-03-01",
            "2025-03-01",
            "2025-03-15",
        ),
        ("2025-03-01", "2025-03-01", "2025-03-01"),
    ],
)
def test_a_period_is_read_as_people_write_it(spellings, first, last):
    for written in spellings.split("|"):
        period = periods.parse(written, ROME)
        assert (str(period.first), str(period.last)) == (first, last), written


@pytest.mark.parametrize(
    "written", ["", "next week", "last 2 weeks", "2025-13", "30.2.2025", "03/04/2025", "7", "Q5"]
)
def test_a_doubtful_period_is_refused(written):
    with pytest.raises(periods.UnknownPeriod):
        periods.parse(written, ROME)


def test_a_period_follows_the_shops_clock():
    assert periods.parse("month", ZoneInfo("Europe/London")).first == date(2025, 12, 1)
    march = periods.parse("2025-03", ROME)
    assert march.start == datetime(2025, 2, 28, 23, tzinfo=UTC)
    assert march.end.astimezone(UTC) - march.start == timedelta(days=31, hours=-1)


def test_near_duplicates_are_grouped_and_other_questions_stay_apart():
    asked = [
        ["Do you ship to Norway?", "do you ship to norway"],
        ["Do you ship to Norway?"],
        ["Hi, is shipping to Norway possible please"],
        ["Spedite in Svizzera?"],
        ["Buongiorno, potete spedire anche in svizzera?"],
        *([f"Do you ship to {place}?"] for place in ("the UK", "the US", "Austria", "Australia")),
        ["Gibt es Geschenkverpackung?"],
        ["Gibt es Geschenkgutscheine?"],
        ["???"],
    ]
    found = [(each.text, each.conversations) for each in commonest(asked, 20)]
    assert found[:2] == [("Do you ship to Norway?", 3), ("Spedite in Svizzera?", 2)]
    assert [count for _, count in found[2:]] == [1] * 6


def test_a_long_label_stays_text_and_inside_the_picture():
    label = r"Rückgabe $\frac{ für 5 $ " + "Donaudampfschifffahrtsgesellschaft " * 3
    chart = drawing.Chart(label, label, [(label, "blue")], [drawing.Bar(label, "10.000", [10**4])])
    picture = Image.open(io.BytesIO(drawing.draw(chart))).convert("L")
    assert picture.getextrema()[0] == 0
    assert picture.crop((1040, 0, 1080, picture.height)).getextrema() == (255, 255)
