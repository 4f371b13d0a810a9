"""The report's chart: a bar for each topic, divided by how its conversations ended."""

from collections import Counter
from functools import partial

from bot.locales import Text, localize
from bot.media import isolation
from bot.shop.reports import drawing, text
from bot.shop.reports.report import Report, Topic
from bot.shop.reports.turns import Outcome
from bot.shop.texts import t

MAX_BARS = 8
COLOURS = {
    Outcome.RESOLVED: "#0072b2",
    Outcome.PASSED_ON: "#e69f00",
    Outcome.ABANDONED: "#4d4d4d",
    Outcome.OPEN: "#c9c9c9",
}
"""These differ in lightness too, so a colour-blind reader can tell them apart."""


async def png(report: Report, language: str) -> bytes:
    """Draw the chart in a child process, which takes Matplotlib's memory with it when it ends.

    Raise `Unreadable` if the child fails.
    """

    def local(words: Text) -> str:
        return localize(words, language)

    outcomes, total = report.outcomes, report.outcomes.total()
    shown = [each for each in Outcome if outcomes[each]]
    chart = drawing.Chart(
        title=local(t("report.conversations", count=text.number(total))),
        subtitle=local(report.period.title),
        legend=[
            (f"{local(t(f'outcome.{x}'))}: {local(text.share(outcomes[x], total))}", COLOURS[x])
            for x in shown
        ],
        bars=[
            drawing.Bar(
                label=local(topic.name),
                total=local(text.number(topic.outcomes.total())),
                parts=[topic.outcomes[each] for each in shown],
            )
            for topic in _largest(report.topics)
        ],
    )
    return await isolation.parse(partial(drawing.draw, chart), isolation.Limits(), None)


def _largest(topics: list[Topic]) -> list[Topic]:
    if len(topics) <= MAX_BARS:
        return topics
    rest = sum((topic.outcomes for topic in topics[MAX_BARS - 1 :]), Counter[Outcome]())
    return [*topics[: MAX_BARS - 1], Topic(None, t("report.other_topics"), rest)]
