"""Which policy steers a run, and the two that are not the model."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.llm.model import ModelError
from bot.locales import t
from bot.runtime.actions import Ask, Decision, Reply, Route
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import Agent, Caps
from bot.runtime.intents.classifier import Classifier
from bot.runtime.policies.base import Audience, Policy
from bot.runtime.policies.model import ModelPolicy, mute
from bot.runtime.prompt.context_window import Window
from bot.runtime.prompt.retrieval import Reading
from bot.runtime.tools.definition import Tool
from bot.runtime.tools.registry import Toolbox
from bot.runtime.workflows import Workflow
from bot.store.database import Database
from bot.store.tables import Run, Step

log = logging.getLogger(__name__)

OFFERED_INTENTS = 3


@dataclass(frozen=True)
class Policies:
    db: Database
    agents: AgentFolder
    toolbox: Toolbox
    window: Window
    classifier: Classifier
    audience: Audience
    reading: Reading

    def of(self, run: Run) -> Policy:
        """Raises `AgentError` before the model is touched."""
        if run.workflow:
            workflow = self.toolbox.workflows.get(run.workflow)
            return WorkflowPolicy(workflow, self.toolbox.tools, self.db)
        assert run.conversation
        agent = self.agents.load(run.conversation.agent)
        tools = {name: self.toolbox.tools[name] for name in agent.tools}
        speaker = ModelPolicy(agent, tools, self.window, self.audience, self.reading)
        if agent.routes:
            return IntentPolicy(agent, speaker, self.classifier, self.toolbox, self.audience)
        return speaker


def own_steps(run: Run) -> list[Step]:
    """The steps since the run found its intent: the ones that its present policy took."""
    routes = [n + 1 for n, step in enumerate(run.steps) if step.kind == "route"]
    return run.steps[max(routes, default=0) :]


@dataclass(frozen=True)
class WorkflowPolicy:
    workflow: Workflow | None
    """None if the owner removed it while the run waited."""
    tools: Mapping[str, Tool[Any]]
    db: Database

    @property
    def caps(self) -> Caps:
        return Caps.model_construct(steps=self.workflow.steps) if self.workflow else Caps()

    async def decide(self, run: Run) -> Decision:
        if self.workflow is None:
            return Decision(Reply(t("run.changed")))
        if self.workflow.admins_only and not run.person.is_admin:
            return Decision(Reply(t("access.admins_only")))
        steps = own_steps(run)
        async with self.db.read() as tx:
            if not steps and not await self.workflow.is_open(tx):
                return Decision(Reply(t("run.not_open")))
        return Decision(self.workflow.next_action(run, steps))


@dataclass(frozen=True)
class IntentPolicy:
    """Finds out what the user wants, asking if unsure, and does as the owner wrote for that."""

    agent: Agent
    speaker: ModelPolicy
    classifier: Classifier
    toolbox: Toolbox
    audience: Audience

    @property
    def caps(self) -> Caps:
        return self.speaker.caps

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self.speaker.tools

    async def decide(self, run: Run) -> Decision:
        if not run.goal.strip():  # Only a file, which says nothing of an intent.
            return await self.speaker.decide(run)
        if not run.steps:
            return await self._guess(run)
        route = next((step for step in run.steps if step.kind == "route"), None)
        chosen = route.choice["intent"] if route else run.steps[-1].result
        intent = next((intent for intent in self.agent.intents if intent.id == chosen), None)
        if intent is None:
            return Decision(Reply(t("run.changed")))
        if route is None:
            return Decision(self._route(intent.id, None))
        if intent.search and (words := await self.speaker.reading.quote(self.agent, run.goal)):
            return Decision(Reply(t("files.quoted", words=words), markdown=True))
        if intent.answer:
            return Decision(Reply(intent.text("answer")))
        return await self.speaker.decide(run)

    async def _guess(self, run: Run) -> Decision:
        intents = self.agent.intents
        names = {intent.id: intent.text("name") for intent in intents}
        try:
            async with self.audience.watching(run) as listen:
                guess = await self.classifier.guess(
                    intents, run.goal, str(run.chat_id), mute(listen)
                )
        except ModelError as error:  # Workflows and fixed answers need no model.
            log.error("%s", error)
            return Decision(Ask(t("run.which_intent"), choices=names))
        if guess.sure:
            return Decision(self._route(*guess.ranked[0]), guess.usage)
        likeliest = {name: names[name] for name, _ in guess.ranked[:OFFERED_INTENTS]}
        return Decision(Ask(t("run.which_intent"), choices=likeliest), guess.usage)

    def _route(self, intent_id: str, confidence: float | None) -> Route:
        name = next(intent.workflow for intent in self.agent.intents if intent.id == intent_id)
        private = name is not None and self.toolbox.workflows[name].private
        return Route(intent_id, name, confidence, private)
