"""A button under an answer takes the same message to another intent, such as a person."""

from bot.chat import turns
from bot.chat.context import HandlerContext
from bot.locales import t
from bot.runtime import lifecycle, run_log, steps
from bot.runtime.actions import Action, Decision
from bot.runtime.agents.schema import HUMAN, Agent
from bot.runtime.dialogue import said
from bot.runtime.dialogue.said import Said
from bot.runtime.policies.intent import route_to, which_intent
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.tables import Run, RunState


async def tap(ctx: HandlerContext, run_id: int, intent_id: str) -> None:
    run, agent = await _find(ctx, run_id)
    if not any(each.id == intent_id and each.workflow for each in agent.intents):
        raise Refused(t("run.changed"))
    await _start_again(ctx, run, route_to(agent, ctx.services.registry, intent_id, 1.0))


async def other_topic(ctx: HandlerContext, run_id: int, with_person: bool) -> None:
    """Offer the intents that were the next likeliest."""
    run, agent = await _find(ctx, run_id)
    taken, *others = steps.guesses(run) or [""]
    known = [each.id for each in agent.intents if each.id != taken]
    likeliest = [each for each in others if each in known and each != HUMAN]
    offered = [*likeliest[:1], HUMAN] if with_person and HUMAN in known else likeliest
    await _start_again(ctx, run, which_intent(agent, offered))


async def _find(ctx: HandlerContext, run_id: int) -> tuple[Run, Agent]:
    run = await ctx.tx.get(Run, run_id)
    if ctx.handoff or not (run and run.conversation):
        raise Refused(t("tap.stale"))
    if run.person_id != ctx.person.id:
        raise Refused(t("tap.not_yours"))
    return run, ctx.services.agents.load(run.conversation.agent)


async def _start_again(ctx: HandlerContext, old: Run, first_step: Action) -> None:
    await outbox.edit_tagged(ctx.tx, f"{lifecycle.REPLY_TAG}:{old.id}")
    run = await turns.new_run(ctx, RunState.READY, old.input_text)
    run.conversation = old.conversation
    said.store(run, opening=Said.at_start(old).opening, files=Said.so_far(old).files)
    await lifecycle.hand_on(ctx.tx, old, run)
    await ctx.tx.flush()
    await run_log.record(ctx.tx, run, Decision(first_step), {})
