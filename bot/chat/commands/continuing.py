"""Continue asks for the rest of a reply that a cap has cut."""

from bot.chat import conversations, turns
from bot.chat.context import HandlerContext
from bot.chat.events import MessageReceived
from bot.locales import localize, t
from bot.runtime import lifecycle
from bot.runtime.tools.definition import Refused
from bot.store import outbox
from bot.store.tables import Run, RunState


async def tap(ctx: HandlerContext, run_id: int) -> None:
    cut = await _cut_turn(ctx)
    if ctx.handoff or not cut or cut.id != run_id:
        raise Refused(t("cap.moved_on"))
    if cut.person_id != ctx.person.id:
        raise Refused(t("tap.not_yours"))
    await _go_on(ctx, cut)


async def typed(ctx: HandlerContext, message: MessageReceived) -> bool:
    """Treat the button's label as a tap, if a reply was just cut. Return whether it was one."""
    labels = map(str.casefold, t("cap.continue").values())
    if message.attachment or message.text.casefold().strip(" .!") not in labels:
        return False
    if await turns.is_awaited(ctx, message) or not (cut := await _cut_turn(ctx)):
        return False
    await _go_on(ctx, cut)
    return True


async def _cut_turn(ctx: HandlerContext) -> Run | None:
    """Return the conversation's last turn, if its reply can be continued."""
    last = await conversations.last_turn(ctx.tx, ctx.conversation) if ctx.conversation else None
    return last if last and lifecycle.can_continue(last) else None


async def _go_on(ctx: HandlerContext, cut: Run) -> None:
    run = await turns.new_run(ctx, RunState.QUEUED, localize(t("cap.continue"), ctx.chat.language))
    run.conversation, run.continues = cut.conversation, True
    await outbox.edit_tagged(ctx.tx, lifecycle.cut_tag(cut.id))
