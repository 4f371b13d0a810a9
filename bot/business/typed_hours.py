"""Reads opening hours as people type them, in any of the bot's languages.

The text becomes a string with one letter for each token, such as `D-DT-T` for "Mon-Fri 9 to 5", and
patterns over those letters are the grammar. A word that is not understood is an error, because
passing over it could give wrong hours.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from babel.dates import get_day_names

from bot.business.week import ALWAYS, DAY, HOLIDAY, Span, Week
from bot.locales import Text, languages, quoted, t
from bot.locales.catalogue import unaccented

MAX_LENGTH = 500
NOON = DAY // 2

_GROUPS = {"weekdays": range(5), "weekend": (5, 6), "daily": range(7), "holidays": (HOLIDAY,)}
_KINDS = {"until": "-", "closed": "C", "except": "X", "all_day": "A", "filler": ""}
_MARKS = {"-": "-", "–": "-", "—": "-", "−": "-", ",": ",", ";": ",", "\n": ","}
# "9,30" is a time in Italy, but "13,15" is two hours. The "a" of "9 a 13" is not "am".
_TIME = re.compile(
    r"(\d\d?)(?:(?:[:.h]|,(?=00|30|45))?([0-5]\d))?(?!\d)(?:(?! a \d) ?([ap])(?:\.?m)?\b)?"
)
_DAY = r"D(?:-D)?"
_DAYS = rf"{_DAY}(?:,?{_DAY})*"
_EXCEPT = rf"(?:,?X{_DAYS})?"
_TIMES = r"(?:T-T(?:,*T-T)*|A|C)"
_RULE = re.compile(rf",*(?:{_DAYS}{_EXCEPT}[,-]?{_TIMES}|{_TIMES}[,-]?{_DAYS}){_EXCEPT},*")


class UnclearHours(ValueError):
    def __init__(self, text: dict[str, str]) -> None:
        super().__init__(text["en"].removesuffix("."))
        self.text: Text = text


@dataclass(frozen=True)
class _Token:
    kind: str
    written: str
    days: Sequence[int] = ()
    minutes: int = 0
    is_exact: bool = True
    """If false, the time may be before or after noon, as "5" may."""


def read(written: str) -> Week:
    """Return the week, or raise `UnclearHours`. Days that are not named are closed."""
    if len(written) > MAX_LENGTH:
        raise UnclearHours(t("hours.too_long", limit=MAX_LENGTH))
    text = written.lower().replace("’", "'").strip()
    if re.fullmatch(rf"{t.any_word('hours_always')}\W*", text):
        return ALWAYS
    days: list[tuple[Span, ...]] = [()] * (HOLIDAY + 1)
    for rule in _rules(list(_tokens(text))):
        spans = _spans(rule)
        for day in _days(rule):
            # "Mon-Fri 9-12, Thu 14-18" adds to Thursday, and "Mon-Fri 9-18, Thu 9-12" replaces it.
            overlaps = any(a < d and c < b for a, b in days[day] for c, d in spans)
            days[day] = spans if overlaps or not spans else tuple(sorted(days[day] + spans))
    if not any(days[:HOLIDAY]):
        raise UnclearHours(t("hours.never_open"))
    return Week(tuple(days))


def _tokens(text: str) -> Iterator[_Token]:
    while text:
        token = _token_at(text)
        text = text[len(token.written) :]
        if token.kind:
            yield token


def _token_at(text: str) -> _Token:
    def listed(name: str) -> str:
        found = re.match(rf"{t.any_word(f'hours_{name}')}(?![^\W\d])", text)
        return found[0] if found else ""

    known = [
        *(_Token("D", listed(name), days) for name, days in _GROUPS.items()),
        *(_Token(kind, listed(name)) for name, kind in _KINDS.items()),
        _Token("T", listed("noon"), minutes=NOON),
        _Token("T", listed("midnight")),
    ]
    if (longest := max(known, key=lambda token: len(token.written))).written:
        return longest
    if clock := _TIME.match(text):
        return _time(clock)
    if word := re.match(r"[^\W\d]+|\d+", text):
        return _Token("D", word[0], [_weekday(word[0])])
    return _Token(_MARKS.get(text[0], ""), text[0])


def _time(clock: re.Match[str]) -> _Token:
    hour, minute, half = int(clock[1]), int(clock[2] or 0), clock[3]
    if hour * 60 + minute > DAY:
        raise UnclearHours(t("hours.unknown", words=quoted(clock[0])))
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    is_exact = bool(half) or hour > 12 or clock[1].startswith("0")
    return _Token("T", clock[0], minutes=hour * 60 + minute, is_exact=is_exact)


def _weekday(word: str) -> int:
    """Return the day whose name starts with this word, which may have a plural's "s"."""
    stem = unaccented(re.sub(r"(?<=...)s$", "", word))
    for language in languages():  # German comes before Italian, so "Do" is not domenica.
        for day, name in get_day_names("wide", locale=language).items():
            if len(stem) > 1 and unaccented(name.lower()).startswith(stem):
                return int(day)
    raise UnclearHours(t("hours.unknown", words=quoted(word, 40)))


def _rules(tokens: list[_Token]) -> Iterator[list[_Token]]:
    """Divide the tokens into rules. Each has days and their times, in either order."""
    kinds = "".join(token.kind for token in tokens)
    # Working from the end finds where each rule must stop for the rest to be rules too.
    ends = {len(kinds): len(kinds)}
    for start in reversed(range(len(kinds))):
        if fitting := [end for end in ends if _RULE.fullmatch(kinds, start, end)]:
            ends[start] = min(fitting)
    if 0 not in ends:
        raise UnclearHours(t("hours.incomplete"))
    start = 0
    while start < len(kinds):
        yield tokens[start : ends[start]]
        start = ends[start]


def _days(rule: list[_Token]) -> set[int]:
    days: set[int] = set()
    kinds = "".join(token.kind for token in rule)
    for found in re.finditer(_DAY, kinds):
        named = rule[found.start()].days
        if found[0] != "D":
            first, last = named[0], rule[found.end() - 1].days[-1]
            between = [(first + n) % 7 for n in range((last - first) % 7 + 1)]
            # The dash in "Sonn- und Feiertage" is no range.
            named = [first, last] if HOLIDAY in (first, last) else between
        days = days - {*named} if "X" in kinds[: found.start()] else days | {*named}
    return days


def _spans(rule: list[_Token]) -> tuple[Span, ...]:
    if any(token.kind == "A" for token in rule):
        return ((0, DAY),)
    times = [token for token in rule if token.kind == "T"]
    spans: list[Span] = []
    for opening, closing in zip(times[::2], times[1::2], strict=True):
        start, end = opening.minutes % DAY, closing.minutes
        # "2-6" and "2-6pm" start in the afternoon, as does "7-9" after "9-12", but "5-13" does not.
        is_early = start < (spans[-1][1] if spans else 6 * 60)
        fits = not closing.is_exact or ("p" in closing.written and start + NOON < end)
        if is_early and fits and not opening.is_exact:
            start += NOON
        if end <= start < end + NOON and not closing.is_exact:
            end += NOON
        spans.append((start, end if end > start else end + DAY))
    return tuple(sorted(spans))
