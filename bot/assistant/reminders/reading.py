"""Divides a sentence into the time of a reminder and its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from bot.assistant.reminders import doubts
from bot.assistant.reminders.endings import with_endings
from bot.assistant.reminders.phrases import SPAN, Counts, Phrase, find_phrases, read_delay
from bot.assistant.reminders.schedule import Repeat
from bot.assistant.reminders.when import When
from bot.assistant.reminders.words import TAKEN, Sentence, Vocabulary, folded, taken
from bot.locales import languages
from bot.locales.catalogue import ENGLISH

_ADDRESS = re.compile(r"\S+://\S+|\S+@\w\S*|www\.\S+")
_PUNCTUATION = " \t\n,;:–—-¿¡"
_BEFORE_NOUN = r"(?:(?:<articles>|<please>|\0+) ){0,4}"
_MAKE = f"<make> {_BEFORE_NOUN}"
_TELL_ME = (
    rf"<give_me> {_BEFORE_NOUN}<signal>|<remind_me>|(?<=[,.]\s)<call_out>(?=\W*$| <when_done>| \0)"
)
_LEAD = (
    rf"(?:<polite>,? )*(?:{_TELL_ME}|(?P<wake><wake_me>|{_MAKE}<alarm>)"
    rf"|(?P<timer>{_MAKE}<timer>)|{_MAKE}<reminder>(?: <for>)?)(?:,? <please>)?"
    r"(?:,? <when_done>(?=\W*$))?"
)
_NOUN_ALONE = r"(?:(?P<wake><alarm>)|(?P<timer><timer>))(?=(?:\W|<please>)*$)"
"""This is the whole of "timer 5 min", once the time is taken out."""
_IN_ADVANCE = rf"{SPAN} <earlier>(?=(?:\W|<polite>|<last_words>)*$)"
_FIRST_WORDS = r"^\s*(?:<polite>,? )*<first_words>"


@dataclass(frozen=True)
class Reading:
    when: When
    text: str
    is_sure: bool = True
    """No word that may be about the time was left over."""
    has_several_times: bool = False
    kind: str | None = None
    """This is "wake" or "timer" for a request that needs no text."""


@dataclass
class _Group:
    """A group holds phrases that stand side by side, and so speak of one time."""

    phrases: list[Phrase] = field(default_factory=list)

    @property
    def when(self) -> When:
        return reduce(When.plus, (each.when for each in self.phrases), When())

    @property
    def span(self) -> range:
        return range(self.phrases[0].span.start, self.phrases[-1].span.stop)


def read(source: str, language: str, repeat: Repeat | None = None) -> list[Reading]:
    """Return each way to read the sentence, in the language that explains most of it.

    An answer such as "until Friday" ends the `repeat` that was asked for earlier.
    """
    codes = dict.fromkeys([language, *languages()])
    readers = {each: _Reader(source, Vocabulary(each), repeat) for each in codes}
    fitting = (x for code, x in readers.items() if code in (language, ENGLISH) or x.has_own_words)
    return max(fitting, key=lambda each: each.explained).readings()


class _Reader:
    """This reads one sentence in one language.

    The lead is the words that make the request, such as "please remind me".
    """

    def __init__(self, source: str, words: Vocabulary, repeat: Repeat | None) -> None:
        self._words, self._sentence = words, Sentence(source, words)
        text = _ADDRESS.sub(lambda found: "_" * len(found[0]), self._sentence.text)
        phrases = sorted(find_phrases(text, words), key=lambda each: each.span.start)
        self._phrases = with_endings(phrases, text, words, repeat)
        lead = self._find_lead(text)
        self._kind, self._lead = (lead.lastgroup, [self._whole(lead)]) if lead else (None, [])
        self._text = taken(text, self._lead[0]).replace(TAKEN, " ") if lead else text
        self._groups = self._grouped()

    @property
    def explained(self) -> int:
        """Return how much of the sentence this language's words account for."""
        spans = [*self._lead, *(x.span for x in self._phrases if x.counts is not Counts.ALONE)]
        spans += [group.span for group in self._groups]
        return sum(len(self._sentence.source_of(span)) for span in spans)

    @property
    def has_own_words(self) -> bool:
        """Return whether the match is no accident, as the French times "2h" and "a 6" may be."""
        spans = [*self._lead, *(group.span for group in self._groups)]
        return sum(x.isalpha() for span in spans for x in self._sentence.source_of(span)) > 3

    def readings(self) -> list[Reading]:
        ends = [x for x in self._groups if x.when.end and x.when == When(end=x.when.end)]
        if not (ends and (times := [x for x in self._groups if x not in ends])):
            return [self._reading(*each) for each in self._choices(self._groups)]
        # In "every Monday at 9 plan the meals for 7 days", the days may belong to the text.
        endings = [ends[-1:]] if self._is_at_start(ends[-1].span) else [ends[-1:], []]
        choices = self._choices(times)
        return [self._reading([*x, *end], sure) for x, sure in choices for end in endings]

    def _choices(self, groups: list[_Group]) -> list[tuple[list[_Group], bool]]:
        """Return each set of groups that can be the time, and whether that is sure."""
        if len(groups) < 2:
            return [(groups, True)]
        first, *later = groups
        is_complete = first.when.clock and (first.when.has_day or first.when.repeat)
        if (is_complete or first.when.is_countdown) and self._is_at_start(first.span):
            return [([first], True)]
        if asked := next((x for x in later if self._follows_lead(x.span)), None):
            # In "the match is on Friday at 9pm, remind me at 8pm", the first time is the match's.
            is_sure = asked.when.has_day or not first.when.has_day
            return [([asked], is_sure) if first.when.clock or is_sure else ([first, asked], True)]
        whens = [group.when for group in groups]
        conflict = any(a.conflicts_with(b) for n, a in enumerate(whens) for b in whens[:n])
        if conflict or sum(each.has_day for each in whens) > 1:
            timed = [x for x in groups if x.when.clock or x.when.delay]
            days = [] if first in timed or first.when.part else [first]
            if len(timed) > 1 or not timed:
                return [([*days, x], True) for x in timed] or [([first], True)]
            is_dated = timed[0].when.has_day or timed[0].when.repeat
            return [(timed if is_dated else [*days, *timed], True)]
        # In "at 6pm that the rent is due tomorrow", the day may belong to the text.
        may_end_early = first.when.clock and not any(each.when.repeat for each in later)
        return [(groups, True), *([([first], True)] if may_end_early else [])]

    def _find_lead(self, text: str) -> re.Match[str] | None:
        """Return the words that make the request. In "tell Bob to ping me", they are its text."""
        rest = reduce(taken, (each.span for each in self._phrases), text)
        if lead := self._words.pattern(_LEAD).search(rest):
            before, after = rest[: lead.start()].rstrip(), rest[lead.end() :].lstrip()
            # After a time, as in "at 9 set the alarm", a verb and its noun are the text.
            is_task = before.endswith(TAKEN) and self._words.has("make", lead[0])
            if not is_task and (not before[-1:].isalnum() or after.startswith(TAKEN)):
                return lead
        noun = self._words.pattern(_NOUN_ALONE).match(rest, len(rest) - len(rest.lstrip("\0 ")))
        return noun or self._words.pattern(_FIRST_WORDS).match(rest)

    def _whole(self, lead: re.Match[str]) -> range:
        """In "would you be able to ping me at 5 about the rent", the lead starts at "would"."""
        then_text = self._words.pattern(r"[\0\s]*\0 <links>").match(lead.string, lead.end() + 1)
        clause = re.search(r"[^\0,;:.!?]*$", lead.string[: lead.start()])
        return range(clause.start() if clause and then_text else lead.start(), lead.end())

    def _grouped(self) -> list[_Group]:
        groups: list[_Group] = []
        for phrase in self._phrases:
            last = groups[-1] if groups else None
            joins = last and self._is_blank(last.span.stop, phrase.span.start)
            if self._is_adjective(phrase, last if joins else None):
                continue
            if phrase.counts is Counts.ALONE and not self._may_stand_alone(phrase):
                continue
            if last and joins and not last.when.conflicts_with(phrase.when):
                last.phrases.append(phrase)
            else:
                groups.append(_Group([phrase]))
        return [group for group in groups if self._counts(group)]

    def _may_stand_alone(self, phrase: Phrase) -> bool:
        rest = reduce(taken, (each.span for each in self._phrases), self._text)
        is_only_times = not re.search(r"\w", rest)
        return is_only_times or (self._phrases == [phrase] and self._is_at_start(phrase.span))

    def _is_adjective(self, phrase: Phrase, before: _Group | None) -> bool:
        """Return whether the phrase describes the text, as in "send the weekly report"."""
        if not self._is_one_word_for_repeating(phrase) or self._is_at_edge(phrase.span):
            return False
        follows = any(
            x.span.start > phrase.span.start and self._touch(phrase, x) for x in self._phrases
        )
        return not follows and (before is None or before.when.has_day)

    def _is_one_word_for_repeating(self, phrase: Phrase) -> bool:
        return bool(phrase.when.repeat) and self._sentence.source_of(phrase.span).isalpha()

    def _follows_lead(self, span: range) -> bool:
        return any(x.stop <= span.start and self._is_blank(x.stop, span.start) for x in self._lead)

    def _touch(self, first: Phrase, second: Phrase) -> bool:
        return self._is_blank(first.span.stop, second.span.start)

    def _counts(self, group: _Group) -> bool:
        if self._is_at_start(group.span):
            return True
        if self._words.pattern(r"<not_when>\s*$").search(self._text[: group.span.start]):
            return False  # In "pack for tomorrow", the day belongs to the text.
        is_plain = any(each.counts is Counts.ANYWHERE for each in group.phrases)
        return is_plain or self._is_at_edge(group.span)

    def _is_blank(self, start: int, stop: int) -> bool:
        return not self._text[start:stop].strip(_PUNCTUATION)

    def _is_at_start(self, span: range) -> bool:
        before = self._words.pattern("<links>|<polite>").sub("", self._text[: span.start])
        return not re.search(r"\w", before)

    def _is_at_edge(self, span: range) -> bool:
        after = self._words.pattern("<last_words>|<polite>").sub("", self._text[span.stop :])
        return self._is_at_start(span) or not re.search(r"\w", after)

    def _reading(self, groups: Sequence[_Group], is_sure: bool) -> Reading:
        when = reduce(When.plus, (group.when for group in groups), When())
        spans = [group.span for group in groups]
        rest = reduce(taken, spans, self._text)
        if in_advance := self._in_advance(when):
            when, span = in_advance
            rest, spans = taken(rest, span), [span]  # The event's own time stays in the text.
        unused = [x for x in self._phrases if TAKEN not in rest[x.span.start : x.span.stop]]
        text_starts = self._lead[0].stop if self._lead else 0
        text = self._leftover([*self._lead, *spans])
        is_sure = is_sure and not (
            (text and doubts.may_change_the_time(when, rest, self._words))
            or doubts.starts_with_unread_time(when, rest[text_starts:], self._words)
            or any(x.when.repeat and not self._is_one_word_for_repeating(x) for x in unused)
            or any(
                doubts.may_be_no_time(self._sentence.source_of(x.span).lower(), x.when)
                for x in groups
                if not self._is_at_start(x.span)
            )
        )
        several = doubts.names_several_times(when, rest, unused, self._words)
        return Reading(when, text, is_sure, several, self._kind)

    def _in_advance(self, when: When) -> tuple[When, range] | None:
        """Return the time and the last words of "yoga is at 18:00, tell me 10 minutes before"."""
        found = self._words.pattern(_IN_ADVANCE).search(self._text)
        if not (found and when.clock and self._follows_lead(span := range(*found.span()))):
            return None
        delay = read_delay(found, self._words).delay
        if not delay or delay.years or delay.months or delay.days or delay.seconds:
            return None
        clock = when.clock._replace(minutes=when.clock.minutes - delay.hours * 60 - delay.minutes)
        is_same_day = clock.hour * 60 + clock.minutes >= 0
        return (replace(when, clock=clock), span) if is_same_day else None

    def _leftover(self, spans: list[range]) -> str:
        """Return the reminder's text, without the words that only join it to the request."""
        pieces = [x.removeprefix(". ").strip(_PUNCTUATION) for x in self._sentence.without(spans)]
        pieces = [piece for piece in pieces if piece.strip(".!?")]
        if pieces[1:] and self._words.pattern(r"<polite>\W*").fullmatch(folded(pieces[-1])):
            pieces.pop()
        text = " ".join(pieces)
        start = self._words.pattern(r"(?:<please>,? )?<links>(?=[\s,:]|(?<='))").match(folded(text))
        text = text[start.end() if start else 0 :]
        last_words = "|<last_words>" if self._lead or start else ""
        ending = rf"(?:(?:(?<=[,.]\s)<polite>|<please>{last_words})\W*){{1,3}}$"
        end = self._words.pattern(ending).search(folded(text))
        text = text[: end.start() if end else None].strip(_PUNCTUATION)
        if self._words.pattern(r"<it>\W*").fullmatch(folded(text)):
            return ""
        return text.removesuffix("?").rstrip() if self._lead else text
