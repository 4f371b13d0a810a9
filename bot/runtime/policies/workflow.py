"""The policy of a run that follows a workflow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bot.llm.model import Message, Model, ModelError, Request, Sampling
from bot.locales import t
from bot.runtime.actions import Call, Classify, Decision, Reply, Restart
from bot.runtime.agents.schema import Caps
from bot.runtime.intents.texts import shortened
from bot.runtime.plugins.runner import PluginRunner
from bot.runtime.policies.base import ProgressSink
from bot.runtime.steps import may_have_woken_before, needed_approval, own_steps, told_someone
from bot.runtime.tools import effects
from bot.runtime.tools.definition import Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.runtime.workflows.definition import Workflow
from bot.store.database import Database
from bot.store.tables import Run, StepKind

CLASSIFIED_BYTES = 2000
"""For `flow.classify`, the model reads this much of the text: its start and its end."""
PATIENCE_SECONDS = 60.0


@dataclass(frozen=True)
class WorkflowPolicy:
    workflow: Workflow | None
    """The workflow is None if the owner removed it while the run waited."""
    registry: ToolRegistry
    db: Database
    plugins: PluginRunner
    queue: Model
    progress: ProgressSink

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self.registry.tools

    @property
    def caps(self) -> Caps:
        return Caps.model_construct(steps=self.workflow.steps) if self.workflow else Caps()

    async def decide(self, run: Run) -> Decision:
        if self.workflow is None:
            return Decision(Reply(t("run.changed")))
        if not self.workflow.allows(run.person.acting_role):
            return Decision(Reply(t("access.admins_only")))
        steps = own_steps(run)
        if not steps and self.workflow.available:
            async with self.db.read() as tx:
                if not await self.workflow.is_open(tx, self.plugins):
                    return Decision(Reply(t("run.not_open")))
        action = await self.workflow.next_action(run, steps, self.plugins)
        if isinstance(action, Classify):
            return await self._classify(run, action)
        acts = isinstance(action, Call) and action.tool and not action.tool.read_only
        if acts and may_have_woken_before(run):
            return Decision(Reply(t("run.restored_midway")))
        return Decision(self._restart_or_stop(run) if isinstance(action, Restart) else action)

    async def _classify(self, run: Run, asked: Classify) -> Decision:
        """Return the question with its answer, which is None if the model gave none in time."""
        # The question comes before the text, so that the model's cache is reused for the next text.
        instructions = [
            f"Read the message, which may be in any language. {asked.question} The answers are:",
            *(f"- {key}: {description}" for key, description in asked.choices.items()),
            "Reply with the answer's name alone.",
        ]
        text = shortened(asked.text, CLASSIFIED_BYTES)
        request = Request(
            [Message("system", "\n".join(instructions)), Message("user", text)],
            str(run.chat_id),
            choices=[*asked.choices],
            patience=PATIENCE_SECONDS,
            sampling=Sampling(0),
        )
        async with self.progress.watching(run) as listen:
            try:
                reply = await self.queue.complete(request, listen)
            except ModelError:  # The queue has reported the failure.
                return Decision(asked)
        key = reply.text if reply.text in asked.choices else None
        return Decision(replace(asked, answer=key), reply.usage)

    def _restart_or_stop(self, run: Run) -> Restart | Reply:
        """Restart only if that can do nothing twice. Built-in lookups are safe to redo."""
        calls = effects.acting_calls(run, self.registry)
        has_slept = any(step.kind == StepKind.SLEEP for step in run.steps)
        is_harmless = all(call.builtin and not call.needed_approval for call in calls)
        if is_harmless and not (has_slept or told_someone(run)):
            return Restart()
        if run.builtin_workflow and needed_approval(run.steps[-1]):
            return Reply(None)  # The request was the last thing to do, and its outcome is reported.
        return Reply(t("run.changed_midway"))
