"""Decides what a user is told when their run fails."""

import logging

from bot.llm.model import ModelCrashed, ModelError, PromptTooLong, QueueFull
from bot.locales import Text, quoted, t
from bot.runtime.agents.schema import AgentError, NoSuchAgent
from bot.runtime.plugins.code import PluginFault
from bot.runtime.prompt.context_window import DoesNotFit
from bot.runtime.recovery import error_alerts
from bot.store.database import Database

log = logging.getLogger(__name__)


async def explain(db: Database, error: Exception) -> Text:
    """Return what the user is told of an error, and tell the admins of an unexpected one."""
    match error:
        case DoesNotFit():
            return error.text
        case NoSuchAgent():
            return t("agent.missing", id=quoted(error.agent_id, 64))
        case AgentError():  # The admins have been told the file and line.
            return t("agent.out_of_order")
        case PluginFault():  # The admins have been told of this too.
            return t("run.failed")
        case PromptTooLong():
            return t("context.too_long")
        case QueueFull():
            return t("limit.queue")
        case ModelError():
            log.error("%s", error)
            return t("run.crashed" if isinstance(error, ModelCrashed) else "run.model_down")
    log.error("Something went wrong.", exc_info=error)
    await error_alerts.report(db, error)
    return t("run.failed")
