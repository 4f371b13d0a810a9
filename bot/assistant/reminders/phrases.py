"""Finds the phrases that speak of a time, such as "next Friday" or "at half past seven"."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from dateutil.relativedelta import relativedelta

from bot.assistant.reminders.schedule import Repeat, length
from bot.assistant.reminders.when import Clock, Date, When
from bot.assistant.reminders.words import PARTS_OF_DAY, UNITS, Vocabulary, taken

Match = re.Match[str]


class Counts(Enum):
    """Says where a phrase is taken for a time. "1/2" and "10 minutes" often are none."""

    ANYWHERE = auto()
    AT_AN_EDGE = auto()
    """It counts beside another phrase, or at either end of the sentence."""
    ALONE = auto()
    """It counts only at the start, and not if another phrase stands further on."""


@dataclass(frozen=True)
class Phrase:
    span: range
    when: When
    counts: Counts


def find_phrases(text: str, words: Vocabulary) -> Iterator[Phrase]:
    """Yield the phrases of a sentence's `text`. An earlier rule has the first claim to a word."""
    for counts, read, template in _RULES:
        for found in words.pattern(template).finditer(text):
            when = read(found, words)
            if part := found.groupdict().get("part"):
                when = replace(when, part=words.which(PARTS_OF_DAY, part))
            yield Phrase(span := range(*found.span()), when, counts)
            text = taken(text, span)


def read_delay(found: Match, words: Vocabulary) -> When:
    delay, unit = relativedelta(), ""
    amounts = words.pattern(f"({_NUMBER})(<unit>)")
    for number, word in amounts.findall(re.sub(r"(?<=[a-z])(?=\d)", " ", found["span"])):
        unit, digits = words.which(UNITS, word), re.sub(r"[^\d.]", "", number.replace(",", "."))
        delay += length(float(digits or 1), unit)
    delay += length(0.5 if found["half"] else 0, unit)
    delay += length(int(found["minutes"] or 0), "minutes")  # The "30" of "in 1h30"
    return When(delay=delay, is_countdown=Repeat(unit).is_fixed_interval or bool(delay.hours))


def _next_period(found: Match, words: Vocabulary) -> When:
    unit = words.which(UNITS, found["before"] or found["after"])
    return When(delay=length(1, unit), needs_day=True)


def _repeat(found: Match, words: Vocabulary) -> When:
    return When(repeat=Repeat(words.which(UNITS, found["unit"]), int(found["every"] or 1)))


def _weekdays(found: Match, words: Vocabulary) -> When:
    said = found.groupdict()
    names = words.pattern("(<any_weekday>)<plural>?").findall(re.sub("[-/]", " ", found["days"]))
    days = [int(words.value("any_weekday", name)) for name in names]
    if is_range := bool(said.get("through")):
        days = [(days[0] + n) % 7 for n in range((days[1] - days[0]) % 7 + 1)]
    is_plural = bool(words.pattern("<weekday><plural>").search(found["days"]))
    repeats = is_range or is_plural or words.has("every", found[0])
    return When(
        weekdays=tuple(sorted(set(days))),
        says_next=words.has("next", found[0]),
        repeat=Repeat("weeks", int(said.get("every") or 1)) if repeats else None,
    )


def _day_of_month(found: Match, words: Vocabulary) -> When:
    said = found.groupdict()
    monthly = When(repeat=Repeat("months") if words.has("every", found[0]) else None)
    number = int(said["day"] or -1)
    if said.get("weekday"):
        return replace(
            monthly, nth=number, weekdays=(int(words.value("weekday", said["weekday"])),)
        )
    return replace(monthly, nth=-1) if number < 0 else replace(monthly, dates=(Date(number),))


def _date(found: Match, words: Vocabulary) -> When:
    month = found["month"] if found["month"].isdigit() else words.value("month", found["month"])
    date = Date(int(found["day"]), int(month), _year(found["year"]))
    return When(dates=(date,), repeat=Repeat("years") if words.has("every", found[0]) else None)


def _date_in_digits(found: Match, words: Vocabulary) -> When:
    first, second, year = int(found["day"]), int(found["month"]), _year(found["year"])
    dates = [Date(first, second, year)]
    if words.may_put_month_first and first != second and first <= 12:
        dates = [*(dates if second <= 12 else []), Date(second, first, year)]
    return When(dates=tuple(dates))


def _year(digits: str | None) -> int | None:
    return (int(digits) + 2000 * (len(digits) == 2)) if digits else None


def _days_ahead(found: Match, words: Vocabulary) -> When:
    return When(days_ahead=int(words.value("relative_days", found["day"])))


def _clock(found: Match, words: Vocabulary) -> When:
    hour, minutes = int(found["hour"]), int(found["minutes"] or found["more"] or 0)
    minutes -= int(found["less"] or 0)
    for number, to in words.pattern(r"(\d+)(?: <minutes>)? (?:(<to>)|<past>)").findall(found[0]):
        minutes += -int(number) if to else int(number)
    if (found["am"] or found["pm"]) and hour <= 12:
        return When(clock=Clock(hour % 12 + (12 if found["pm"] else 0), minutes))
    is_formal = bool(found["minutes"] or found["oclock"]) and not words.has_am_and_pm
    is_exact = hour > 12 or found["hour"].startswith("0")
    return When(clock=Clock(hour, minutes, is_exact, hour >= (7 if is_formal else 9)))


_NUMBER = r"(?:\d{1,6}(?:[.,]\d\d?)?[\s-]*|<one> |<one>(?<='))"
_AMOUNT = f"{_NUMBER}<unit>"
_LARGER_AMOUNT = f"{_NUMBER}(?:<hours>|<days>|<weeks>|<months>|<years>)"
SPAN = rf"(?P<span>(?:{_LARGER_AMOUNT},?(?: <and>)?\s*){{0,2}}{_AMOUNT})"
SPAN += r"(?P<half> <and_a_half>)?(?P<minutes>(?<=\dh)[0-5]\d)?"
_ON = r"(?:<on>\s*)?"
_PART = r"(?:\s*(?P<part><part>))?"
_EVERY = r"<every>\s*(?:(?P<every>[1-9]\d{0,3})<ordinal>?\s*)?"
_LIST = r"(?:\s*[,/&]\s*|,? <and> (?:<on> |<every> )?)"
_WEEKDAYS = rf"(?P<days><any_weekday><plural>?(?:\.?{_LIST}<any_weekday><plural>?){{0,6}})"
_RANGE = r"(?P<days><any_weekday><plural>?(?P<through> <through> |\s*-\s*)<any_weekday><plural>?)"
_DAY = r"(?P<day>\d\d?)<ordinal>?"
_YEAR = r"(?:,? (?P<year>20\d\d))?"
_THE = r"(?:(?:<on>|<every>|<the>)\s*)?"
_PERIOD = "(?:<weeks>|<months>|<years>)"
_NO_MEASURE = r"(?!\s*(?:<measures>|<unit>)\b)"
_MINUTES_TO = r"(?:5|10|15|20|25|30)(?: <minutes>)? (?:<past>|<to>) "
_CLOCK = (
    rf"(?:{_MINUTES_TO}){{0,2}}(?P<hour>[01]?\d|2[0-4]|\d\d(?=:))(?:[:.,h](?P<minutes>\d\d)(?::00)?)?"
    r"(?P<oclock>\s*<oclock>)?"
    r"(?:(?: <plus> | (?(oclock)(?=[0-5][05])|(?=15|30|45)))"
    rf"(?P<more>[0-5]?\d)\b{_NO_MEASURE}| <minus> (?P<less>\d\d?))?"
    r"(?:\s*(?:(?P<am><am>)|(?P<pm><pm>)))?"
)
_IS_CLOCK = r"(?=\d\d?(?::|<oclock>)\d\d|\d\d?(?:[.\s]\d\d)?\s*(?:<oclock>|<am>|<pm>)(?!\w))"
_IN_DIGITS = r"(?P<day>\d\d?)[./-](?P<month>\d\d?)"

_THEN_TELL_ME = r"(?=\W+(?:<polite> )*(?:<remind_me>|<call_out>|<give_me> <articles> <signal>)"
_THEN_TELL_ME += r"(?:,? (?:<when_done>|<polite>))*\W*$)"

_ANYWHERE, _AT_AN_EDGE, _ALONE = Counts
_RULES: list[tuple[Counts, Callable[[Match, Vocabulary], When], str]] = [
    # "On the last Friday of every month"
    (
        _ANYWHERE,
        _day_of_month,
        rf"{_THE}(?:{_DAY}|<last>)(?: (?P<weekday><weekday>)| <days>)? <of_the_month>",
    ),
    # "2027-03-05", "5 March", "March 5th" and "5/3/27"
    (_ANYWHERE, _date, rf"{_ON}(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)"),
    (_ANYWHERE, _date, rf"{_THE}{_DAY}\s*(?:<of> )?(?P<month><month>)\.?{_YEAR}{_PART}"),
    (
        _ANYWHERE,
        _date,
        rf"{_THE}(?P<month><month>)\.? (?:<the> )?(?!{_IS_CLOCK}){_DAY}{_YEAR}{_NO_MEASURE}",
    ),
    (_ANYWHERE, _date_in_digits, rf"{_ON}{_IN_DIGITS}[./-](?P<year>(?:20)?\d\d)"),
    # "Monday to Friday", "every other Tuesday", "every 2 hours" and "next week"
    (_ANYWHERE, _weekdays, rf"(?:(?:<every>|<on>|<from>) )?{_RANGE}{_PART}"),
    (_ANYWHERE, _weekdays, rf"{_EVERY}{_WEEKDAYS}{_PART}"),
    (_ANYWHERE, _repeat, rf"{_EVERY}(?P<unit><unit>){_PART}"),
    (
        _ANYWHERE,
        _next_period,
        rf"(?:<of> )?{_THE}"
        rf"(?:<next> (?P<before>{_PERIOD})|(?P<after>{_PERIOD}) <next_after>)",
    ),
    # A short name such as "Sun" is a day only after "on" or before a number.
    (
        _ANYWHERE,
        _weekdays,
        r"(?:<on> (?:<next> )?|<next> |(?=<weekday>|<any_weekday>[.,]? (?:<at> )?\d))"
        rf"{_WEEKDAYS}(?:\.(?= ))?(?: <next_after>)?{_PART}",
    ),
    (_ANYWHERE, _days_ahead, rf"(?:<starting> )?(?P<day><relative_days>){_PART}"),
    (_ANYWHERE, read_delay, rf"<in> {SPAN}(?: <from_now>)?"),
    (_ANYWHERE, read_delay, rf"{SPAN} <from_now>"),
    # "The rice needs 10 minutes, tell me"
    (_ANYWHERE, read_delay, rf"<takes> (?:<another> )*{SPAN}(?: <another>)?{_THEN_TELL_ME}"),
    # "At 5" and "5pm"
    (_ANYWHERE, _clock, rf"<at>\s*{_CLOCK}{_NO_MEASURE}"),
    (_ANYWHERE, _clock, rf"{_IS_CLOCK}{_CLOCK}"),
    (_ANYWHERE, lambda *_: When(), r"<in_the> (?P<part><part>)"),
    # "5.3.", "5/3", "half past 5", "9.30" and "on the 5th"
    (_AT_AN_EDGE, _date_in_digits, rf"{_ON}(?=\d+\.\d+\.){_IN_DIGITS}\.(?P<year>)"),
    (
        _AT_AN_EDGE,
        _date_in_digits,
        rf"(?:<on>\s*|(?=\d+/)(?!1/[234]\b|3/4\b)){_IN_DIGITS}(?P<year>)",
    ),
    (_AT_AN_EDGE, _clock, rf"(?={_MINUTES_TO}|\d\d?\.\d\d){_CLOCK}{_NO_MEASURE}"),
    (
        _AT_AN_EDGE,
        _day_of_month,
        rf"(?:<on>\s*|<every> (?=\d+<ordinal>)|<the> (?=\w+\W*(?:\0|$))){_DAY}{_NO_MEASURE}",
    ),
    # These are whole answers to "When?", or the first words of "/remind 10m tea".
    (_ALONE, read_delay, SPAN),
    (_ALONE, _clock, rf"{_CLOCK}(?=\W*(?:\0|$))"),
    (_ALONE, _day_of_month, rf"{_DAY}(?=\W*(?:\0|$))"),
    (_ALONE, lambda *_: When(), r"(?P<part><part>)(?=\W*$)"),
]
