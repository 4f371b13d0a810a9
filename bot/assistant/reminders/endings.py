"""Finds the phrase that ends a repetition, such as "until Friday", "for 10 days" or "5 times"."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from bot.assistant.reminders.phrases import SPAN, Counts, Phrase, read_delay
from bot.assistant.reminders.schedule import Repeat
from bot.assistant.reminders.when import Clock, Date, End, When
from bot.assistant.reminders.words import UNITS, Vocabulary, taken

_LAST_DAY_OF = {
    "weeks": When(weekdays=(6,)),
    "months": When(nth=-1),
    "years": When(dates=(Date(31, 12),)),
}


def with_endings(
    phrases: Sequence[Phrase], text: str, words: Vocabulary, repeat: Repeat | None
) -> list[Phrase]:
    """Return the phrases, with each ending in place of those that it is made of.

    `repeat` is the repetition that was asked for earlier, if this sentence is an answer.
    """
    if not (repeat := next((x.when.repeat for x in phrases if x.when.repeat), repeat)):
        return list(phrases)
    found: list[Phrase] = []
    for finder in _ranges, _named_days, _bare_days, _lengths:
        for new in finder(phrases, text, words, repeat):
            if not any({*new.span} & {*each.span} for each in found):
                found.append(new)
    found += [x for x in phrases if not any(x.span[-1] in each.span for each in found)]
    return sorted(found, key=lambda each: each.span.start)


def _ranges(
    phrases: Sequence[Phrase], text: str, words: Vocabulary, repeat: Repeat
) -> Iterator[Phrase]:
    """Find "from 5 April to 9 April", and "from 9am to 5pm" in a repetition by the hour."""
    for first, last in pairwise(phrases):
        are_days = first.when.dates and last.when.dates
        if not (are_days or (repeat.is_fixed_interval and first.when.clock and last.when.clock)):
            continue
        between = text[first.span.stop : last.span.start].strip()
        lead = words.pattern(r"<from>\s*$").search(text[: first.span.start])
        lead = lead or words.pattern("<from>").match(text, first.span.start)
        if lead and (not between or words.pattern("<through>|<until>").fullmatch(between)):
            when = replace(first.when, end=End(until=last.when))
            yield Phrase(range(lead.start(), last.span.stop), when, Counts.ANYWHERE)


def _named_days(
    phrases: Sequence[Phrase], text: str, words: Vocabulary, repeat: Repeat
) -> Iterator[Phrase]:
    """Find "until" before phrases such as "Friday", "5 March" or "tomorrow at noon"."""
    for n, phrase in enumerate(phrases):
        lead = words.pattern(r"<until>\s*$").search(text[: phrase.span.start])
        if not lead or phrase.when.repeat or phrase.when.needs_day:
            continue
        when, stop = phrase.when, phrase.span.stop
        for later in phrases[n + 1 :]:
            # In "every day until Friday at 9", the hour is every day's.
            is_its = later.when.dates or (repeat.is_fixed_interval and not later.when.repeat)
            is_next = not text[stop : later.span.start].strip(" ,")
            if not (is_its and is_next) or when.conflicts_with(later.when):
                break
            when, stop = when.plus(later.when), later.span.stop
        if when.has_day or (when.clock and repeat.is_fixed_interval):
            yield _ending(lead.start(), stop, End(until=when))


def _bare_days(
    phrases: Sequence[Phrase], text: str, words: Vocabulary, repeat: Repeat
) -> Iterator[Phrase]:
    """Find "until the end of May" and "until the 20th", which are times only after "until"."""
    period = r"<until> <end_of>\s*(?:(?P<month><month>)|(?P<unit><weeks>|<months>|<years>))"
    for found in words.pattern(period).finditer(text):
        if found["month"]:
            day = When(nth=-1, dates=(Date(1, int(words.value("month", found["month"]))),))
        else:
            day = _LAST_DAY_OF[words.which(UNITS, found["unit"])]
        yield _ending(*found.span(), End(until=day))
    numbered = r"<until>\s*(?P<n>\d\d?)(?:(?P<th><ordinal>)|(?! (?:<measures>|<oclock>|<unit>)\b))"
    for found in words.pattern(f"{numbered}(?: (?P<month><month>))?").finditer(text):
        number, month = int(found["n"]), found["month"] and words.value("month", found["month"])
        if repeat.is_fixed_interval and not (found["th"] or month):
            yield _ending(*found.span(), End(until=When(clock=Clock(number, 0, number > 12))))
        elif found["th"] or month or words.has("until_the", found[0]):
            date = Date(number, int(month) if month else None)
            yield _ending(*found.span(), End(until=When(dates=(date,))))


def _lengths(
    phrases: Sequence[Phrase], text: str, words: Vocabulary, repeat: Repeat
) -> Iterator[Phrase]:
    """Find "for 10 days" and "5 times"."""
    rest = reduce(taken, (x.span for x in phrases if x.when.repeat), text)
    for found in words.pattern(rf"(?P<lead><lasting> )?{SPAN}(?P<tail> <long>)?").finditer(rest):
        said = read_delay(found, words)
        # In "every day at 8 walk for 20 minutes", the minutes are the walk's.
        if (found["lead"] or found["tail"]) and (repeat.is_fixed_interval or not said.is_countdown):
            yield _ending(*found.span(), End(after=said.delay))
    times = r"(?:<lasting> )?(?P<count>[1-9]\d{0,2})\s*(?!<frequencies>)<times>"
    for found in words.pattern(times).finditer(text):
        yield _ending(*found.span(), End(times=int(found["count"])))


def _ending(start: int, stop: int, end: End) -> Phrase:
    return Phrase(range(start, stop), When(end=end), Counts.ANYWHERE)
