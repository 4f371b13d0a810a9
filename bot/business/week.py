"""A week's opening hours, and how they are written."""

from dataclasses import dataclass
from itertools import groupby

from babel.dates import get_day_names

from bot.locales import in_each_language, t

DAY = 24 * 60
HOLIDAY = 7
"""Days are numbered from 0 for Monday, and a public holiday counts as an eighth day."""

Span = tuple[int, int]
"""Opening and closing, in minutes after midnight. A closing beyond `DAY` is on the next day."""


@dataclass(frozen=True)
class Week:
    days: tuple[tuple[Span, ...], ...]

    def written(self) -> dict[str, str]:
        """Return the hours as in "Mon-Fri 09:00-18:00; Sat 09:00-13:00". They can be read back."""
        return in_each_language(self._written_in)

    def _written_in(self, language: str) -> str:
        names = get_day_names("abbreviated", "stand-alone", language)
        rules = []
        for spans, group in groupby(range(HOLIDAY), self.days.__getitem__):
            first, *others = (names[day] for day in group)
            rules.append(("–".join([first, *others[-1:]]), spans))
        rules.append((t("hours.holidays")[language], self.days[HOLIDAY]))
        return "; ".join(f"{days} {', '.join(map(_span, spans))}" for days, spans in rules if spans)


ALWAYS = Week((((0, DAY),),) * (HOLIDAY + 1))


def _span(span: Span) -> str:
    clock = (divmod(each - DAY if each > DAY else each, 60) for each in span)
    return "–".join(f"{hour:02}:{minute:02}" for hour, minute in clock)
