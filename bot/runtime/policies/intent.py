"""The policy of an agent that has intents."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bot.locales import Text, t
from bot.runtime.actions import Ask, Decision, Reply, Route
from bot.runtime.agents.schema import Agent, Caps
from bot.runtime.faq.replies import FaqReplies
from bot.runtime.intents.classifier import MIN_CONFIDENCE, Classifier
from bot.runtime.intents.examples import with_learnt
from bot.runtime.intents.hints import Hint
from bot.runtime.policies.base import ProgressSink
from bot.runtime.policies.model import ModelPolicy
from bot.runtime.steps import RouteStep
from bot.runtime.tools.definition import Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store.database import Database
from bot.store.tables import Run, StepKind

OFFERED_INTENTS = 3
MORE = "/more"
"""This is the key of the button that shows every intent. No intent's id can equal it."""


@dataclass(frozen=True)
class IntentPolicy:
    """This policy finds the user's intent, asking if unsure, and follows the agent's file."""

    agent: Agent
    model_policy: ModelPolicy
    classifier: Classifier
    registry: ToolRegistry
    progress: ProgressSink
    db: Database
    hints: Sequence[Hint]

    @property
    def caps(self) -> Caps:
        return self.model_policy.caps

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self.model_policy.tools

    @property
    def _faq(self) -> FaqReplies:
        return FaqReplies(self.model_policy.retriever.faq, self.agent)

    async def decide(self, run: Run) -> Decision:
        if not run.input_text.strip():  # A file without text gives nothing to classify.
            return await self.model_policy.decide(run)
        if not run.steps:
            return await self._classify(run)
        route = next((step for step in run.steps if step.kind == StepKind.ROUTE), None)
        chosen = RouteStep.of(route).intent if route else run.steps[-1].result
        if chosen == MORE:
            return Decision(self._which([each.id for each in self.agent.intents], more=False))
        intent = next((intent for intent in self.agent.intents if intent.id == chosen), None)
        if intent is None:
            return Decision(Reply(t("run.changed")))
        if route is None:
            is_in_faq = intent.search and await self._faq.reply(run, [intent.id], confident=True)
            return Decision(
                Route(intent.id, None, None) if is_in_faq else self._route(intent.id, None)
            )
        taken = RouteStep.of(route)
        confident = taken.confidence is None or taken.confidence >= MIN_CONFIDENCE
        if (intent.search or taken.confidence) and (
            reply := await self._faq.reply(run, [intent.id, *taken.runners_up], confident=confident)
        ):
            return Decision(reply)
        if intent.workflow:  # The FAQ or the agent has changed since the message was routed.
            return Decision(Reply(t("run.changed")))
        if intent.answer:
            return Decision(Reply(intent.text("answer")))
        return await self.model_policy.decide(run)

    async def _classify(self, run: Run) -> Decision:
        factors = defaultdict[str, float](lambda: 1)
        async with self.db.read() as tx:
            agent = await with_learnt(tx, self.agent)
            for hint in self.hints:
                for intent_id, factor in (await hint(tx, run)).items():
                    factors[intent_id] *= factor
        async with self.progress.watching(run):
            prediction = await self.classifier.predict(
                agent, run.input_text, str(run.chat_id), factors
            )
        likeliest = [intent_id for intent_id, _ in prediction.ranked[:OFFERED_INTENTS]]
        if await self._faq.reply(run, likeliest, confident=prediction.confident):
            # The next step sends the reply. A hand-off's card offers this route's intents.
            route = Route(likeliest[0], None, prediction.ranked[0][1], runners_up=likeliest[1:])
            return Decision(route, prediction.usage)
        if prediction.confident:
            route = replace(self._route(*prediction.ranked[0]), runners_up=likeliest[1:])
            return Decision(route, prediction.usage)
        return Decision(self._which(likeliest, more=True), prediction.usage)

    def _which(self, ids: Sequence[str], *, more: bool) -> Ask:
        names: dict[str, Text] = {each.id: each.text("name") for each in self.agent.intents}
        choices = {intent_id: names[intent_id] for intent_id in ids}
        if more and len(choices) < len(names):
            choices[MORE] = t("run.more_intents")
        return Ask(t("run.which_intent"), choices=choices)

    def _route(self, intent_id: str, confidence: float | None) -> Route:
        name = next(intent.workflow for intent in self.agent.intents if intent.id == intent_id)
        if name is None:
            return Route(intent_id, None, confidence)
        workflow = self.registry.workflows[name]
        return Route(intent_id, name, confidence, workflow.private, workflow.builtin)
