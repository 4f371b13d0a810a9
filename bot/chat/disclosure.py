"""Telling a person, with the first reply that they get from a desk, that it is automatic."""

from contextlib import suppress

from bot.chat.context import HandlerContext
from bot.runtime.agents.schema import AgentError
from bot.store.tables import Disclosure


def meet_agent(ctx: HandlerContext, agent_id: str) -> None:
    if ctx.chat.disclosure is None and ctx.services.agents.summary(agent_id).discloses:
        ctx.chat.disclosure = Disclosure.DUE


def meet_workflow(ctx: HandlerContext, name: str) -> None:
    """A command can start a desk's workflow from any agent, even while `agents.json` is broken."""
    with suppress(AgentError):
        for summary in ctx.services.agents.summaries() if ctx.chat.disclosure is None else ():
            if name in summary.workflows:
                meet_agent(ctx, summary.id)
