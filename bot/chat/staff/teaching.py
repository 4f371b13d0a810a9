"""Admins teach an agent its intents: by a tap on a hand-off, or by reviewing users' taps."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Literal

from sqlalchemy import select

from bot.chat.context import HandlerContext
from bot.clock import now
from bot.locales import Text, quoted, t
from bot.runtime import steps
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import HUMAN, Agent, AgentError, Intent
from bot.runtime.intents import examples
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard
from bot.store.tables import Chat, Example, Run

TEACH, TOPICS, DISCARD = "teach", "topics", "discard_example"
RECENT = timedelta(hours=1)
RUNS_SEARCHED = 6
OFFERED_TOPICS = 3
QUOTED_LENGTH = 120

Source = Literal["run", "example"]
"""A button names the text to learn by the id of a run or of an example."""


async def unresolved_run(tx: Tx, chat: Chat) -> Run | None:
    """Return the run of the recent message that the bot could not help with, if there is one."""
    recent = select(Run).where(Run.chat_id == chat.id, Run.created_at > now() - RECENT)
    for run in await tx.scalars(recent.order_by(Run.id.desc()).limit(RUNS_SEARCHED)):
        route = steps.route_of(run)
        asks_for_person = route and route.intent == HUMAN and route.confidence
        if run.conversation and run.input_text.strip() and run.steps and not asks_for_person:
            return run
    return None


def offer(agents: AgentFolder, run: Run | None) -> tuple[Text | None, Keyboard]:
    """Return a hand-off's question about the topic of this run's message, and its buttons."""
    if run and run.conversation:
        with suppress(AgentError):
            known = {each.id: each for each in agents.load(run.conversation.agent).intents}
            if likely := [known[each] for each in steps.guesses(run) if each in known]:
                more = Button(t("examples.another_topic"), (TOPICS, "run", run.id))
                question = t("examples.which", words=quoted(run.input_text, QUOTED_LENGTH))
                return question, [*_buttons(likely[:OFFERED_TOPICS], "run", run.id), [more]]
    return None, ()


async def show_topics(ctx: HandlerContext, source: Source, number: int) -> None:
    agent, text, person_id = await _find(ctx, source, number)
    question = t("examples.which", words=quoted(text, QUOTED_LENGTH))
    await _show(ctx, source, number, person_id, question, _buttons(agent.intents, source, number))


async def teach(ctx: HandlerContext, source: Source, number: int, intent_id: str) -> None:
    agent, text, person_id = await _find(ctx, source, number)
    if (intent := next((each for each in agent.intents if each.id == intent_id), None)) is None:
        raise Refused(t("examples.gone"))
    await examples.teach(ctx.tx, agent.id, intent.id, text, person_id)
    learnt = t("examples.learnt", words=quoted(text, QUOTED_LENGTH), topic=intent.text("name"))
    await _show(ctx, source, number, person_id, learnt)
    if source == "example":
        await _show_next(ctx)


async def command(ctx: HandlerContext, _: str) -> None:
    """/examples shows the newest message whose intent a user chose by button."""
    ctx.require_admin_chat()
    await _show_next(ctx)


async def discard(ctx: HandlerContext, number: int) -> None:
    ctx.require_admin_chat()
    if (example := await ctx.tx.get(Example, number)) and not example.accepted:
        await ctx.tx.delete(example)
    await outbox.delete_tagged(ctx.tx, _tag(ctx, "example", number))
    await _show_next(ctx)


async def _show_next(ctx: HandlerContext) -> None:
    await ctx.tx.flush()
    waiting = select(Example).where(~Example.accepted).order_by(Example.id.desc())
    for example in await ctx.tx.scalars(waiting):
        with suppress(AgentError):
            intents = ctx.services.agents.load(example.agent).intents
            if intent := next((each for each in intents if each.id == example.intent), None):
                await outbox.delete_tagged(ctx.tx, tag := _tag(ctx, "example", example.id))
                text = t("examples.tapped", words=quoted(example.text), topic=intent.text("name"))
                accept = Button(t("examples.accept"), (TEACH, "example", example.id, intent.id))
                buttons = [
                    [accept, Button(t("examples.discard"), (DISCARD, example.id))],
                    [Button(t("examples.another_topic"), (TOPICS, "example", example.id))],
                ]
                await _send(ctx, tag, example.person_id, text, buttons)
                return
    ctx.reply(t("examples.none"))


async def _find(ctx: HandlerContext, source: Source, number: int) -> tuple[Agent, str, int | None]:
    """Return the agent, the text and the author of the message that a button names."""
    ctx.require_admin_chat()
    if source == "example":
        if example := await ctx.tx.get(Example, number):
            return ctx.services.agents.load(example.agent), example.text, example.person_id
    elif (run := await ctx.tx.get(Run, number)) and run.conversation and run.input_text:
        return ctx.services.agents.load(run.conversation.agent), run.input_text, run.person_id
    raise Refused(t("examples.gone"))


def _buttons(intents: Sequence[Intent], source: Source, number: int) -> Keyboard:
    # The prefix keeps a label such as "Cancel my order" from looking like an action.
    return [
        [Button(t("examples.topic", name=each.text("name")), (TEACH, source, number, each.id))]
        for each in intents
    ]


async def _show(
    ctx: HandlerContext,
    source: Source,
    number: int,
    person_id: int | None,
    text: Text,
    buttons: Keyboard = (),
) -> None:
    """Edit this chat's message about the text to learn, or send the first one."""
    if await outbox.tagged(ctx.tx, tag := _tag(ctx, source, number)):
        await outbox.edit_tagged(ctx.tx, tag, text, buttons)
    else:
        await _send(ctx, tag, person_id, text, buttons)


async def _send(
    ctx: HandlerContext, tag: str, person_id: int | None, text: Text, buttons: Keyboard
) -> None:
    await people.tell_admins(ctx.tx, text, buttons, tag=tag, chat=ctx.chat, data_subject=person_id)


def _tag(ctx: HandlerContext, source: Source, number: int) -> str:
    return f"teach:{ctx.chat.id}:{source}:{number}"
