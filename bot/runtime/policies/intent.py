"""The policy of an agent that has intents."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.llm.model import ModelError
from bot.locales import t
from bot.runtime.actions import Ask, Decision, Reply, Route
from bot.runtime.agents.schema import Agent, Caps
from bot.runtime.intents.classifier import Classifier
from bot.runtime.policies.base import ProgressSink
from bot.runtime.policies.model import ModelPolicy, mute
from bot.runtime.steps import RouteStep
from bot.runtime.tools.definition import Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.store.tables import Run, StepKind

log = logging.getLogger(__name__)

OFFERED_INTENTS = 3
PATIENCE_SECONDS = 10.0
"""Once the model has answered nobody for this long, the user gets every intent as a button."""


@dataclass(frozen=True)
class IntentPolicy:
    """This policy finds the user's intent, asking if unsure, and follows the agent's file."""

    agent: Agent
    model_policy: ModelPolicy
    classifier: Classifier
    registry: ToolRegistry
    progress: ProgressSink

    @property
    def caps(self) -> Caps:
        return self.model_policy.caps

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self.model_policy.tools

    async def decide(self, run: Run) -> Decision:
        if not run.input_text.strip():  # A file without text gives nothing to classify.
            return await self.model_policy.decide(run)
        if not run.steps:
            return await self._classify(run)
        route = next((step for step in run.steps if step.kind == StepKind.ROUTE), None)
        chosen = RouteStep.of(route).intent if route else run.steps[-1].result
        intent = next((intent for intent in self.agent.intents if intent.id == chosen), None)
        if intent is None:
            return Decision(Reply(t("run.changed")))
        if route is None:
            return Decision(self._route(intent.id, None))
        if intent.search and (
            text := await self.model_policy.retriever.quote(self.agent, run.input_text)
        ):
            return Decision(Reply(t("files.quoted", words=text), markdown=True))
        if intent.answer:
            return Decision(Reply(intent.text("answer")))
        return await self.model_policy.decide(run)

    async def _classify(self, run: Run) -> Decision:
        intents = self.agent.intents
        names = {intent.id: intent.text("name") for intent in intents}
        try:
            async with self.progress.watching(run) as listen:
                prediction = await self.classifier.predict(
                    intents, run.input_text, str(run.chat_id), mute(listen), PATIENCE_SECONDS
                )
        except ModelError as error:  # Workflows and fixed answers need no model.
            log.error("%s", error)
            return Decision(Ask(t("run.which_intent"), choices=names))
        if prediction.confident:
            return Decision(self._route(*prediction.ranked[0]), prediction.usage)
        likeliest = {name: names[name] for name, _ in prediction.ranked[:OFFERED_INTENTS]}
        return Decision(Ask(t("run.which_intent"), choices=likeliest), prediction.usage)

    def _route(self, intent_id: str, confidence: float | None) -> Route:
        name = next(intent.workflow for intent in self.agent.intents if intent.id == intent_id)
        if name is None:
            return Route(intent_id, None, confidence)
        workflow = self.registry.workflows[name]
        return Route(intent_id, name, confidence, workflow.private, workflow.builtin)
