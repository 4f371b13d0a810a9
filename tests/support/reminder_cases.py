"""Files of reminder requests, and the notation in which they give a time."""

from datetime import datetime
from zoneinfo import ZoneInfo

from bot.assistant.reminders.schedule import Schedule

ROME = ZoneInfo("Europe/Rome")
NOW = datetime(2027, 3, 10, 10, tzinfo=ROME)


def cases(file):
    for line in file.read_text("utf-8").splitlines():
        if line.startswith("["):
            language = line.strip("[]")
        elif not line.startswith("#"):
            yield language, *(each.strip() for each in line.split("|"))


def written(schedule):
    words = [f"{schedule.first(ROME).astimezone(ROME):%Y-%m-%d %H:%M}".removeprefix("2027-")]
    if repeat := schedule.repeat:
        every = str(repeat.every) if repeat.every > 1 else ""
        words += [every, repeat.unit, "".join(map(str, repeat.weekdays))]
    if schedule.last:
        words += ["to", written(Schedule(schedule.last))]
    return " ".join(filter(None, words))


def outcome(understood):
    times = ", ".join(written(each.schedule) for each in understood.options)
    return understood.gap or (times if understood.is_sure else f"? {times}")
