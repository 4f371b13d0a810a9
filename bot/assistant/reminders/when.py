"""What a person has said about a time, before it is placed in the calendar."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

from dateutil.relativedelta import relativedelta

from bot.assistant.reminders.schedule import Repeat


class Clock(NamedTuple):
    hour: int
    minutes: int = 0
    """These are added to the hour, so a quarter to eight has -15."""
    is_exact: bool = True
    """The hour cannot also mean twelve hours later."""
    suggests_morning: bool = False


class Date(NamedTuple):
    day: int
    month: int | None = None
    year: int | None = None


class End(NamedTuple):
    """The end of a repetition. It has one of these."""

    until: "When | None" = None
    """The last day, which is included. With `nth`, a date names only the month."""
    after: relativedelta | None = None
    times: int | None = None


@dataclass(frozen=True)
class When:
    delay: relativedelta | None = None
    is_countdown: bool = False
    """The delay is in hours or minutes, which leaves nothing more to say."""
    needs_day: bool = False
    """The delay gives only the week or the month, as "next week" does."""
    days_ahead: int | None = None
    weekdays: tuple[int, ...] = ()
    says_next: bool = False
    dates: tuple[Date, ...] = ()
    """The dates that can be meant. 03/04 has two in English."""
    nth: int | None = None
    """The place of the weekday, or else of the day, in its month. The last one is -1."""
    repeat: Repeat | None = None
    end: End | None = None
    clock: Clock | None = None
    part: str | None = None
    """The part of the day, such as "evening"."""

    @property
    def has_day(self) -> bool:
        named = self.days_ahead is not None or self.nth is not None
        return named or bool(self.weekdays or self.dates) or self.delay is not None

    @property
    def is_on_the_clock(self) -> bool:
        is_daily = self.repeat is not None and not self.repeat.is_fixed_interval
        rest = replace(self, delay=None, is_countdown=False, repeat=None, end=None)
        return is_daily or rest != When()

    @property
    def needs_zone(self) -> bool:
        return self.is_on_the_clock or bool(self.end and self.end.until)

    def conflicts_with(self, other: Self) -> bool:
        both = self._said.keys() & other._said
        if self._is_weekly and other._is_weekly:  # "Every two weeks on Tuesdays"
            both.remove("repeat")
        pairs = (self, other), (other, self)
        names_two_days = any(a.days_ahead is not None and b.weekdays for a, b in pairs)
        return self.is_countdown or other.is_countdown or names_two_days or bool(both)

    def plus(self, other: Self) -> Self:
        said = other._said
        if self._is_weekly and other.repeat == Repeat("weeks"):
            del said["repeat"]
        return replace(self, **said)  # type: ignore[arg-type]

    def corrected_by(self, answer: "When") -> "When":
        """Return this time with the day, hour, repetition or end that the answer gives."""
        corrected = self._corrected_by(replace(answer, end=None))
        return replace(corrected, end=(answer.end or self.end) if corrected.repeat else None)

    def _corrected_by(self, answer: "When") -> "When":
        if answer.is_countdown or self.is_countdown or not (answer.needs_zone or answer.delay):
            return answer if answer != When() else self
        if self.needs_day and (answer.weekdays or answer.dates):
            return self.plus(answer)
        if answer.has_day or answer.repeat:
            lacks_day = self.repeat and not self.has_day and self.repeat.unit != "days"
            kept = When(repeat=self.repeat if lacks_day else None, clock=self.clock, part=self.part)
            return kept.plus(answer)
        return self.plus(answer)

    @property
    def _is_weekly(self) -> bool:
        return self.repeat is not None and self.repeat.unit == "weeks"

    @property
    def _said(self) -> dict[str, object]:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in values if value != field.default}
