"""A report in words, short enough for one message."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal

from babel.dates import format_timedelta
from babel.numbers import format_decimal

from bot.locales import Text, in_each_language, joined, quoted
from bot.locales.catalogue import locale_of
from bot.shop.money import money, percentage
from bot.shop.reports.refunds import Refunds, Sum
from bot.shop.reports.report import Report
from bot.shop.reports.turns import Outcome
from bot.shop.texts import t

SHOWN = 5
"""The text has this many products for each currency, and this many questions."""


def written(report: Report) -> Text:
    erased = t("report.erased", date=report.erased_until) if report.erased_until else None
    sections: list[Sequence[Text | None]] = [
        [t("report.title", period=report.period.title), erased],
        [*_outcomes(report)],
        _headed("topics", [*_topics(report)]),
        _headed("waits", [*_waits(report)]),
        *([*_refunds(currency, each)] for currency, each in report.refunds.items()),
        [] if report.refunds else [t("report.no_refunds")],
        _headed("questions", [*_questions(report)]),
    ]
    return joined((joined(lines) for lines in sections if lines), "\n\n")


def number(count: int) -> Text:
    return in_each_language(lambda language: format_decimal(count, locale=locale_of(language)))


def share(part: int, whole: int) -> Text:
    """Return a whole percentage, which is 0% only for none and 100% only for all."""
    percent = round(100 * part / whole)
    return percentage(Decimal(min(max(percent, 1), 99) if 0 < part < whole else percent))


def _headed(name: str, lines: list[Text]) -> list[Text]:
    return [t(f"report.{name}"), *lines] if lines else []


def _outcomes(report: Report) -> Iterator[Text]:
    outcomes = report.outcomes
    if not outcomes:
        yield t("report.no_conversations")
        return
    yield t("report.conversations", count=number(outcomes.total()))
    for each in Outcome:
        if (count := outcomes[each]) or each == Outcome.RESOLVED:
            part = share(count, outcomes.total())
            yield t("report.outcome", name=t(f"outcome.{each}"), count=number(count), share=part)


def _topics(report: Report) -> Iterator[Text]:
    for topic in report.topics:
        count = topic.outcomes.total()
        resolved = share(topic.outcomes[Outcome.RESOLVED], count)
        yield t("report.topic", name=topic.name, count=number(count), share=resolved)


def _waits(report: Report) -> Iterator[Text]:
    for name, waits in report.waits.items():
        facts = []
        if waits.median_seconds is not None and waits.longest_seconds is not None:
            median, longest = _duration(waits.median_seconds), _duration(waits.longest_seconds)
            facts.append(t("report.waited", median=median, longest=longest))
        if waits.unanswered:
            facts.append(t("report.unanswered", count=number(waits.unanswered)))
        if facts:
            kind, count = t(f"report.wait_{name}"), number(waits.answered + waits.unanswered)
            yield t("report.wait", name=kind, count=count, facts=joined(facts, "; "))


def _duration(seconds: int) -> Text:
    """Return the time in one unit. Hours and days are used from three: 170 minutes, 3 hours."""
    span, threshold = timedelta(seconds=seconds), 1 if seconds < 180 else 3
    return in_each_language(lambda x: format_timedelta(span, threshold=threshold, locale=x))


def _refunds(currency: str, refunds: Refunds) -> Iterator[Text]:
    def line(key: str, found: Sum, name: Text = "") -> Text:
        amount, count = money(found.amount, currency), number(found.count)
        return t(f"report.{key}", name=name, amount=amount, count=count)

    yield line("refunds", refunds.total)
    for reason, found in refunds.by_reason.items():
        yield line("sum", found, t(f"refund_reason.{reason}"))
    if any(refunds.by_product):
        yield t("report.products")
        for product, found in [*refunds.by_product.items()][:SHOWN]:
            yield line("sum", found, quoted(product, 60) if product else t("report.no_items"))


def _questions(report: Report) -> Iterator[Text]:
    for each in report.questions[:SHOWN]:
        yield t("report.question", words=quoted(each.text, 160), count=number(each.conversations))
