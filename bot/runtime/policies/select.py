"""Chooses the policy for a run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import Agent, AgentError
from bot.runtime.dialogue.said import ADD_REMARK, NEVER_MIND
from bot.runtime.intents.classifier import Classifier
from bot.runtime.intents.hints import Hint
from bot.runtime.plugins.runner import PluginRunner
from bot.runtime.policies.base import Policy, ProgressSink
from bot.runtime.policies.intent import IntentPolicy
from bot.runtime.policies.model import ModelPolicy
from bot.runtime.policies.sums import SumPolicy, may_ask_for_sum
from bot.runtime.policies.trigger import TriggerPolicy
from bot.runtime.policies.ways_out import WaysOut
from bot.runtime.policies.workflow import WorkflowPolicy
from bot.runtime.prompt.context_window import ContextWindow
from bot.runtime.prompt.retrieval import Retriever
from bot.runtime.recognition import Recognition
from bot.runtime.tools.registry import ToolRegistry
from bot.store.database import Database
from bot.store.tables import Run


@dataclass(frozen=True)
class PolicySelector:
    db: Database
    agents: AgentFolder
    registry: ToolRegistry
    window: ContextWindow
    classifier: Classifier
    progress: ProgressSink
    retriever: Retriever
    plugins: PluginRunner
    hints: Sequence[Hint]

    def of(self, run: Run) -> Policy:
        """Return the run's policy. A broken agent raises `AgentError` before the model is used."""
        policy = self._plain(run)
        if run.conversation and run.workflow not in (NEVER_MIND, ADD_REMARK):
            with suppress(AgentError):  # A workflow that has started does not need its agent.
                agent = self.agents.load(run.conversation.agent)
                if (person := agent.person_intent) and not run.continues:
                    return WaysOut(policy, agent, person, self.db)
        return policy

    def _plain(self, run: Run) -> Policy:
        if run.workflow:
            workflow = self.registry.workflow(run.workflow, builtin=run.builtin_workflow)
            return WorkflowPolicy(
                workflow, self.registry, self.db, self.plugins, self.window.model, self.progress
            )
        assert run.conversation
        agent = self.agents.load(run.conversation.agent)
        tools = {name: self.registry.tools[name] for name in agent.tools}
        workflows = {name: self.registry.workflows[name] for name in agent.all_triggers}
        recognition = Recognition(agent, self.registry.recognisers, self.classifier)
        model_policy = ModelPolicy(
            agent, tools, workflows, recognition, self.window, self.progress, self.retriever
        )
        usual = self._for_message(run, agent, model_policy)
        if run.steps or run.continues or not workflows:
            return usual
        return TriggerPolicy(usual, recognition, workflows, self.db)

    def _for_message(self, run: Run, agent: Agent, model_policy: ModelPolicy) -> Policy:
        if agent.sums and not agent.has_intents and may_ask_for_sum(run):
            return SumPolicy(model_policy)
        if agent.has_intents and not run.continues:
            return IntentPolicy(
                model_policy,
                agent,
                self.classifier,
                self.registry,
                self.progress,
                self.db,
                self.hints,
            )
        return model_policy
