"""Reading a day or a time that a patient has typed."""

import re
from collections.abc import Iterable
from datetime import date, time, timedelta

_WEEKDAY = r"\b(mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|day|sday|nesday|rsday|urday)?\b"
_DAY_OF_MONTH = r"(?<!at )(?<![:./])\b(\d{1,2})(?:st|nd|rd|th)?\b(?![:.]\d|\s*[ap]m)"
DAY = rf"(?i)\btoday\b|\btomorrow\b|{_WEEKDAY}|{_DAY_OF_MONTH}"
TIME = r"(?i)(?<![:.])\b([01]?\d|2[0-3])(?:[:.]([0-5]\d))?\s*([ap]m)?\b(?![:.]\d)"


def day_in(words: str, days: Iterable[date], today: date) -> date | None:
    """Return the first of these days that agrees with all that the words say."""
    words = words.lower()
    weekday, number = re.search(_WEEKDAY, words), re.search(_DAY_OF_MONTH, words)
    ahead = 2 if "after tomorrow" in words else 1 if "tomorrow" in words else 0
    for day in days:
        agrees = [
            day == today + timedelta(ahead) if ahead or "today" in words else None,
            f"{day:%a}".lower() == weekday[1] if weekday else None,
            day.day == int(number[1]) if number else None,
        ]
        if True in agrees and False not in agrees:
            return day
    return None


def time_in(words: str, opens: time) -> time | None:
    """Return the time that the words name. A bare "2" is in the afternoon."""
    if (found := re.search(TIME, words.lower())) is None:
        return None
    hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
    if spoken := re.search(r"(half|quarter)(?: (past|to))? \d", words.lower()):
        minute = 30 if spoken[1] == "half" else 15
        if spoken[2] == "to":
            hour, minute = (hour - 1) % 24, 60 - minute
    if hour < 12 and (half == "pm" or (half is None and hour < opens.hour)):
        hour += 12
    return time(hour, minute)
