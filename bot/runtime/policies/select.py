"""Chooses the policy for a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.runtime.agents.folder import AgentFolder
from bot.runtime.intents.classifier import Classifier
from bot.runtime.intents.hints import Hint
from bot.runtime.plugins.runner import PluginRunner
from bot.runtime.policies.base import Policy, ProgressSink
from bot.runtime.policies.intent import IntentPolicy
from bot.runtime.policies.model import ModelPolicy
from bot.runtime.policies.workflow import WorkflowPolicy
from bot.runtime.prompt.context_window import ContextWindow
from bot.runtime.prompt.retrieval import Retriever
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
        if run.workflow:
            workflow = self.registry.workflow(run.workflow, builtin=run.builtin_workflow)
            return WorkflowPolicy(
                workflow, self.registry, self.db, self.plugins, self.window.model, self.progress
            )
        assert run.conversation
        agent = self.agents.load(run.conversation.agent)
        tools = {name: self.registry.tools[name] for name in agent.tools}
        model_policy = ModelPolicy(agent, tools, self.window, self.progress, self.retriever)
        if agent.has_intents and not run.continues:
            return IntentPolicy(
                agent,
                model_policy,
                self.classifier,
                self.registry,
                self.progress,
                self.db,
                self.hints,
            )
        return model_policy
