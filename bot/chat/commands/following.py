"""A button under a FAQ's reply takes the same message to another intent, such as a person."""

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.locales import t
from bot.runtime import run_log
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.tables import Run


async def tap(ctx: HandlerContext, run_id: int, intent_id: str) -> None:
    run = await ctx.tx.get(Run, run_id)
    if ctx.handoff or not (run and run.conversation):
        raise Refused(t("tap.stale"))
    if run.person_id != ctx.person.id:
        raise Refused(t("tap.not_yours"))
    intents = ctx.services.agents.load(run.conversation.agent).intents
    if not (name := next((each.workflow for each in intents if each.id == intent_id), None)):
        raise Refused(t("run.changed"))
    await outbox.edit_tagged(ctx.tx, f"{run_log.REPLY_TAG}:{run.id}")
    await turns.start_workflow(ctx, run.input_text, workflow=ctx.services.registry.workflows[name])
