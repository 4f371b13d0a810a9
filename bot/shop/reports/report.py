"""Collecting a period's figures. A report is never stored, so it has nothing that was erased."""

import asyncio
from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from bot.clock import now
from bot.locales import Text, localize
from bot.runtime.agents.folder import AgentFolder
from bot.shop.reports import conversations, questions, refunds, waits
from bot.shop.reports.periods import Period
from bot.shop.reports.turns import Outcome
from bot.shop.texts import t
from bot.store.database import Tx

MAX_QUESTIONS = 20


@dataclass(frozen=True)
class Topic:
    id: str | None
    """The intent's id, or None for conversations that ended before they had a topic."""
    name: Text
    outcomes: Counter[Outcome] = field(default_factory=Counter)


@dataclass(frozen=True)
class Report:
    period: Period
    erased_until: date | None
    """The last day whose messages retention has erased, if the period has any such day."""
    topics: list[Topic]
    waits: dict[str, waits.Waits]
    refunds: dict[str, refunds.Refunds]
    questions: list[questions.Question]

    @property
    def outcomes(self) -> Counter[Outcome]:
        return sum((topic.outcomes for topic in self.topics), Counter())

    def as_json(self) -> dict[str, Any]:
        period, outcomes = self.period, self.outcomes
        share = round(outcomes[Outcome.RESOLVED] / outcomes.total(), 4) if outcomes else None
        return {
            "start": period.start.isoformat(),
            "end": period.end.isoformat(),
            "erased_until": self.erased_until and self.erased_until.isoformat(),
            **_counts(outcomes),
            "resolved_share": share,
            "topics": [
                {"id": each.id, "name": localize(each.name, "en"), **_counts(each.outcomes)}
                for each in self.topics
            ],
            "waits": {name: asdict(each) for name, each in self.waits.items()},
            "refunds": {
                currency: {
                    **_sum(each.total),
                    "by_reason": [{"reason": k, **_sum(x)} for k, x in each.by_reason.items()],
                    "by_product": [{"product": k, **_sum(x)} for k, x in each.by_product.items()],
                }
                for currency, each in self.refunds.items()
            },
            "unanswered_questions": [asdict(each) for each in self.questions],
        }


async def collect(tx: Tx, agents: AgentFolder, period: Period, keep_days: float | None) -> Report:
    """Count the conversations of every agent that can pass a customer to a person."""
    desks = [agent for agent in agents.valid(agents.summaries()) if agent.person_intent]
    topics: dict[str | None, Topic] = {None: Topic(None, t("report.no_topic"))}
    asked = []
    # Retention spares open requests. Counting only those of an erased day would skew the shares.
    oldest = now() - timedelta(days=keep_days) if keep_days else None
    async for visit in conversations.begun_in(tx, desks, period, oldest):
        intent = visit.topic
        if intent and intent.id not in topics:
            topics[intent.id] = Topic(intent.id, intent.text("name"))
        topics[intent.id if intent else None].outcomes[visit.outcome] += 1
        if unanswered := [*visit.unanswered_questions()]:
            asked.append(unanswered)
    used = (topic for topic in topics.values() if topic.outcomes)
    return Report(
        period=period,
        erased_until=_erased_until(period, oldest),
        topics=sorted(used, key=lambda topic: (-topic.outcomes.total(), topic.id or "")),
        waits=await waits.begun_in(tx, period),
        refunds=await refunds.approved_in(tx, period),
        questions=await asyncio.to_thread(questions.commonest, asked, MAX_QUESTIONS),
    )


def _erased_until(period: Period, oldest: datetime | None) -> date | None:
    if oldest and oldest > period.start:
        return min(oldest.astimezone(period.zone).date(), period.last)
    return None


def _counts(outcomes: Counter[Outcome]) -> dict[str, int]:
    return {"conversations": outcomes.total(), **{each.value: outcomes[each] for each in Outcome}}


def _sum(found: refunds.Sum) -> dict[str, int | str]:
    return {"count": found.count, "amount": str(found.amount)}
