"""The policy of a run that follows a workflow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.locales import t
from bot.runtime.actions import Decision, Reply
from bot.runtime.agents.schema import Caps
from bot.runtime.tools.definition import Tool
from bot.runtime.workflows import Workflow
from bot.store.database import Database
from bot.store.tables import Run, Step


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
