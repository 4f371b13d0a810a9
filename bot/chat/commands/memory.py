"""/context and /pin: what the model remembers, and a way to insist."""

from sqlalchemy import Select, delete, select, update

from bot.chat import conversations, turns
from bot.chat.context import Visit
from bot.chat.events import Said
from bot.llm.model import Message, Request
from bot.locales import Text, quoted, t
from bot.runtime import effects
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.prompt import history
from bot.runtime.prompt.context_window import Window
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused, tool
from bot.runtime.tools.registry import Toolbox
from bot.runtime.workflows import Failed, Flow, workflow
from bot.store.tables import UNFINISHED, Conversation, Line, Run

COUNT_SECONDS = 2.0
MAX_PINNED = 3000
"""Characters in a conversation: about a tenth of the default context. A small one takes
fewer, or it would have to be pruned at every turn."""


async def context(visit: Visit, _: str) -> None:
    """Counting needs the model, so it is a run's work: no transaction may wait for the model."""
    conversation = await conversations.current(visit)
    shower = visit.house.toolbox.workflows["show_context"]
    await turns.start_workflow(visit, str(conversation.id), workflow=shower)


def context_workflow(agents: AgentFolder, toolbox: Toolbox, window: Window) -> list[object]:
    @tool(read_only=True, timeout=COUNT_SECONDS)
    async def count_context(ctx: Context, conversation: int) -> Text:
        """What each part of a conversation's prompt takes."""
        async with ctx.read() as tx:
            agent = agents.load((await tx.get_one(Conversation, conversation)).agent)
        tools = [toolbox.tools[name].spec for name in agent.tools]
        sizes = await window.sizes(conversation, agent, Request([Message("user", "")], tools=tools))
        return t("context.sizes", used=sizes.prompt + sizes.notes + sizes.turns, **vars(sizes))

    @workflow(private=False)
    def show_context(flow: Flow) -> Text:
        try:
            return flow.call(count_context, conversation=flow.goal)
        except Failed:
            return t("context.loading")

    return [count_context, show_context]


async def pin(visit: Visit, words: str) -> None:
    """Keep these words, or the message replied to, or else the person's last message."""
    assert isinstance(visit.event, Said)
    conversation = await conversations.current(visit)
    message: Line | Run | None
    if words := words or effects.without_note(visit.event.quote) or "":
        message = Line(
            conversation_id=conversation.id, person_id=visit.person.id, role="user", text=words
        )
        history.entitle(conversation, words)
    elif message := await _last_message(visit, conversation):
        words = message.goal if isinstance(message, Run) else message.text
    if not (message and words.strip()):
        raise Refused(t("pin.nothing"))
    message.pinned = conversation.untidy = True
    visit.tx.add(message)
    info = visit.house.queue.loaded
    limit = min(MAX_PINNED, info.context // 2) if info else MAX_PINNED
    if await _pinned_length(visit, conversation) > limit:
        raise Refused(t("pin.full", limit=limit))
    visit.reply(t("pin.done", words=quoted(words, 120)))


async def unpin(visit: Visit, _: str) -> None:
    visit.require_chat_owner()
    conversation = await conversations.current(visit)
    pins = {"conversation_id": conversation.id, "pinned": True}
    await visit.tx.execute(delete(Line).filter_by(**pins, run_id=None))  # It was never a turn.
    await visit.tx.execute(update(Line).filter_by(**pins).values(pinned=False))
    await visit.tx.execute(
        update(Run).filter_by(**pins, chat_id=visit.chat.id).values(pinned=False)
    )
    await history.retitle(visit.tx, conversation)
    visit.reply(t("pin.cleared"))


async def _last_message(visit: Visit, conversation: Conversation) -> Line | Run | None:
    """Until it has been answered, it is only in its run."""
    theirs = {"conversation_id": conversation.id, "person_id": visit.person.id}
    run = _unanswered(visit).filter_by(**theirs).order_by(Run.id.desc())
    line = select(Line).filter_by(**theirs, role="user").order_by(Line.id.desc())
    return await visit.tx.scalar(run.limit(1)) or await visit.tx.scalar(line.limit(1))


async def _pinned_length(visit: Visit, conversation: Conversation) -> int:
    pins = {"conversation_id": conversation.id, "pinned": True}
    said = await visit.tx.scalars(select(Line.text).filter_by(**pins))
    coming = await visit.tx.scalars(_unanswered(visit).filter_by(**pins))
    return sum(map(len, [*said, *(run.goal for run in coming)]))


def _unanswered(visit: Visit) -> Select[Run]:
    return (
        select(Run).filter_by(chat_id=visit.chat.id, workflow=None).where(Run.state.in_(UNFINISHED))
    )
