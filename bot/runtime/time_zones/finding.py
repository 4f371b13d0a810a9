"""Finds the time zones that a place, an offset or a present time can mean."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from babel import Locale
from babel.core import get_global
from babel.dates import get_timezone_location

from bot.clock import now
from bot.locales import Text, folded, in_each_language, languages
from bot.runtime.time_zones.places import COUNTRIES, PLACES
from bot.store.tables import Person

MAX_WORDS = 8
"""A longer text is not an answer, even if it mentions a place."""
CLOCK_ERROR_MINUTES = 12
"""A present time may be this far off. Zones are at least 15 minutes apart."""

_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+−]) ?(\d\d?)(?::?(\d\d))?|gmt")
_CLOCK = re.compile(r"(?<![\d+-])([01]?\d|2[0-3])(?:[:.h ]([0-5]\d))? ?(?:([ap])\.?m\b)?(?!\d)")


def local_time(person: Person) -> datetime:
    """Return the time in the person's zone or, while that is unknown, in this machine's."""
    return now().astimezone(ZoneInfo(person.time_zone) if person.time_zone else None)


def zone_name(zone: ZoneInfo) -> Text:
    if zone.key not in _inhabited():
        return zone.key
    return in_each_language(lambda each: get_timezone_location(zone, each, return_city=True))


def find_zones(written: str, at: datetime, language: str = "en") -> list[ZoneInfo]:
    """Return the zones that the text can mean at this moment, likeliest first.

    Zones whose clocks agree throughout the coming year count as one. The first call reads every
    zone's file, so call this in a thread.
    """
    text = " ".join(written.casefold().split()).strip(".!")
    if len(text.split()) > MAX_WORDS:
        return []
    if offset := _OFFSET.fullmatch(text):
        ahead = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        ahead = ahead if offset[1] == "+" else -ahead
        keys = {x for x in _inhabited() if at.astimezone(ZoneInfo(x)).utcoffset() == ahead}
    elif "/" in text or text == "utc":
        keys = {x for x in available_timezones() if x.casefold() == text.replace(" ", "_")}
    elif re.fullmatch("[A-Z]{2}", code := written.strip()) and code != "UK":
        keys = set(get_global("territory_zones").get(code, ())) & _inhabited()
    else:
        keys = _at_place(text) or _with_clock(text, at)
    return _distinct(keys, at, language)


def _at_place(text: str) -> set[str]:
    """Return the zones of the places in the text. In "London, Canada", the last one counts."""
    names, words = _names(languages()), _words(text)
    found: set[str] = set()
    while words:
        length = next((n for n in range(len(words), 0, -1) if words[:n] in names), 1)
        if zones := names.get(words[:length]):
            found = found & zones or zones
        words = words[length:]
    return found


def _with_clock(text: str, at: datetime) -> set[str]:
    if not (clock := _CLOCK.search(text)):
        return set()
    hour, minute, half = clock.groups()
    if half:
        hours = [int(hour) % 12 + (12 if half == "p" else 0)]
    else:
        may_be_pm = not hour.startswith("0") and int(hour) < 12
        hours = [int(hour), int(hour) + 12] if may_be_pm else [int(hour)]

    def shows(key: str, hour: int) -> bool:
        local = at.astimezone(ZoneInfo(key))
        if minute is None:
            return local.hour == hour
        apart = ((local.hour - hour) * 60 + local.minute - int(minute)) % (24 * 60)
        return min(apart, 24 * 60 - apart) <= CLOCK_ERROR_MINUTES

    return {key for key in _inhabited() if any(shows(key, each) for each in hours)}


def _distinct(keys: Iterable[str], at: datetime, language: str) -> list[ZoneInfo]:
    home = get_global("likely_subtags").get(language, "").rpartition("_")[2]
    at_home, known = get_global("territory_zones").get(home, ()), [*PLACES]

    def rank(key: str) -> tuple[bool, int, str]:
        is_known = key in known
        return not (is_known and key in at_home), known.index(key) if is_known else len(known), key

    days = [at + timedelta(days=n) for n in range(0, 366, 3)]
    by_offsets: dict[tuple[timedelta | None, ...], ZoneInfo] = {}
    for zone in map(ZoneInfo, sorted(keys, key=rank)):
        by_offsets.setdefault(tuple(day.astimezone(zone).utcoffset() for day in days), zone)
    return list(by_offsets.values())


@cache
def _inhabited() -> frozenset[str]:
    """Return the zones that belong to a country. Babel may know one that this system lacks."""
    zones = {key for key, country in get_global("zone_territories").items() if country != "AQ"}
    return frozenset(key for key in zones & available_timezones() if not key.startswith("Etc/"))


@cache
def _names(codes: tuple[str, ...]) -> Mapping[tuple[str, ...], set[str]]:
    """Return the zones of each city and country, by the words of its name in these languages."""
    names: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for key in _inhabited():
        country = get_global("zone_territories")[key]
        spellings = [key.rpartition("/")[2], *PLACES.get(key, "").split(",")]
        spellings += [name for name, each in COUNTRIES.items() if each == country]
        for locale in map(Locale, codes):
            spellings.append(locale.time_zones.get(key, {}).get("city", ""))
            spellings.append(locale.territories.get(country, ""))
        for name in filter(None, spellings):
            names[_words(name)].add(key)
    return dict(names)


def _words(name: str) -> tuple[str, ...]:
    """Return a name's words, so that Zürich, Zuerich and ZURICH are equal."""
    return tuple(re.findall(r"[^\W_]+", re.sub("(?<=[aou])e", "", folded(name))))
