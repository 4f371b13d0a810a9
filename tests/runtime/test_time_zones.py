"""Finding a time zone from what a person types, and asking for it in a workflow."""

from datetime import UTC, datetime

import pytest

from bot.api import Button, Flow, Offer, user_zone, workflow
from bot.runtime.time_zones import find_zones
from bot.runtime.time_zones.places import PLACES

WINTER = datetime(2027, 1, 13, 14, 40, tzinfo=UTC)


def found(written, language="en"):
    return [zone.key for zone in find_zones(written, WINTER, language)]


@pytest.mark.parametrize(
    ("written", "zone"),
    [
        ("Europe/Rome", "Europe/Rome"),
        ("america/new york", "America/New_York"),
        ("UTC", "UTC"),
        ("rome", "Europe/Rome"),
        ("Sono a Milano", "Europe/Rome"),
        ("Italia", "Europe/Rome"),
        ("IT", "Europe/Rome"),
        ("UK", "Europe/London"),
        ("Ich wohne in Muenchen.", "Europe/Berlin"),
        ("Deutschland", "Europe/Berlin"),
        ("Wien", "Europe/Vienna"),
        ("ZURICH", "Europe/Zurich"),
        ("São Paulo, Brazil", "America/Sao_Paulo"),
        ("I'm in New York, USA", "America/New_York"),
        ("Paris, Texas", "America/Chicago"),
        ("India", "Asia/Kolkata"),
        ("UTC+5:30", "Asia/Kolkata"),
        ("+09:00", "Asia/Tokyo"),
        ("it's 20:10", "Asia/Kolkata"),
    ],
)
def test_an_answer_that_fits_one_zone(written, zone):
    assert found(written) == [zone]


def test_places_that_change_their_clocks_differently_are_told_apart():
    assert found("15:41", "it")[:2] == ["Europe/Rome", "Africa/Lagos"]
    assert found("utc+1", "de")[:2] == ["Europe/Berlin", "Africa/Lagos"]
    assert found("9:40 am")[0] == found("GMT-5")[0] == "America/New_York"
    assert found("USA")[:3] == ["America/New_York", "America/Chicago", "America/Los_Angeles"]
    assert found("London, Canada")[0] == "America/Toronto"


@pytest.mark.parametrize("written", ["", "no", "in", "Atlantis", "../../etc/passwd", "UTC+25"])
def test_other_words_fit_no_zone(written):
    assert found(written) == []


def test_every_listed_place_is_found():
    for zone, names in PLACES.items():
        assert [found(name) for name in names.split(",")] == [[zone]] * len(names.split(","))


@workflow(command="Where am I?")
def where(flow: Flow):
    return Offer(user_zone(flow).key, [Button("Echo", echo, "one"), Button("Again", where)])


@workflow()
def echo(flow: Flow):
    return flow.goal


async def test_a_workflow_asks_once_and_its_buttons_start_others(bench):
    user = (await bench.start(where, echo)).user
    assert "Which time zone" in await user.say("/where")
    assert "can't tell a time zone" in await user.say("Atlantis")
    assert "Which of these" in await user.say("United States")
    assert await user.tap("Chicago") == "America/Chicago"
    assert await user.tap("Echo") == "one"
    assert user.button("Echo") is None
    assert await user.tap("Again") == "America/Chicago"


async def test_the_question_ends_after_three_answers(bench):
    user = (await bench.start(where)).user
    for words in "/where", "Atlantis", "Mordor":
        await user.say(words)
    assert "changed nothing" in await user.say("Narnia")
