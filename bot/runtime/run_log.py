"""Writing a run down. Each function is one transaction's worth: a step with what it says."""

import re
import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select, update

from bot.clock import now
from bot.llm.model import ToolCall, Usage
from bot.locales import Text, clipped, joined, localize, t
from bot.runtime import effects
from bot.runtime.actions import ANYTHING, Ask, Call, Capped, Decision, Read, Reply, Route
from bot.runtime.prompt import history
from bot.runtime.tools.definition import Tool
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Document, Example, Run, RunState, Step, StepState

MAX_INPUT = 500
CATCH_ALL_LASTS = timedelta(minutes=15)
"""A question that any words answer soon stops listening: later ones are about something else."""
PROMPTS = "answer_user", "decide_in_words"
"""These workflows are prompts: they ask an admin for words that go to a customer."""
PROMPT_TAG = "prompt"
"""The tag of each message of a prompt starts with this, so that a reply to it is recognised."""


def status_tag(run_id: int) -> str:
    return f"status:{run_id}"


def question_tag(run: Run, step: Step) -> str:
    return f"{PROMPT_TAG if run.subject_id else 'question'}:{step.id}"


def tell(tx: Tx, run: Run, text: Text, buttons: outbox.Keyboard = (), **more: Any) -> None:
    if run.subject_id:
        more = {"tag": f"{PROMPT_TAG}:ended", "admins_only": run.person.is_admin, **more}
    outbox.send(tx, run.chat, text, buttons, data_subject=run.subject_id or run.person_id, **more)


async def record(tx: Tx, seen: Run, decision: Decision, tools: Mapping[str, Tool[Any]]) -> None:
    run = await tx.get(Run, seen.id)
    if not run or run.state != RunState.READY or len(run.steps) != len(seen.steps):
        return  # It was stopped, or taken further by another process, while the policy thought.
    if run.conversation and not run.workflow and isinstance(decision.action, Ask | Route):
        run.conversation.needs_warmup = True  # Its intents may have been edited, and need learning.
    usage = decision.usage
    run.seconds += usage.seconds
    run.tokens += usage.completion_tokens
    match decision.action:
        case Call(calls):
            _add(run, usage, *(_call(call, tools) for call in calls))
        case Ask() as question:
            await _ask(tx, run, question, usage)
        case Route() as route:
            await _route(tx, run, route, usage)
        case Read() as read:
            await _read(tx, run, read)
        case Reply(text, markdown):
            note = effects.note(run, tools, replies=bool(text))
            _add(run, usage, _reply(run, text, note))
            await end(tx, run, RunState.DONE, text, markdown=markdown, note=note)
        case Capped(cap, limit, text):
            notice = t(f"cap.{cap}", limit=f"{limit:g}")
            note = effects.note(run, tools, replies=True)
            _add(run, usage, _reply(run, text, note, cap=cap))
            await end(
                tx, run, RunState.LIMIT_REACHED, text or None, notice, markdown=True, note=note
            )


async def end(
    tx: Tx,
    run: Run,
    state: RunState,
    reply: Text | None = None,
    notice: Text | None = None,
    *,
    markdown: bool = False,
    note: Text | None = None,
) -> None:
    """Finish a run. The conversation keeps `reply`; `notice` is only said.

    `note` says what the run really did. It ends the first message, and is never kept.
    """
    run.state = state
    await outbox.delete_tagged(tx, status_tag(run.id))
    for step in run.steps:
        if step.kind == "ask" and step.state == StepState.WAITING:
            step.state = StepState.DECLINED
            closed = t("prompt.closed", question=step.payload["text"])
            await outbox.edit_tagged(
                tx, question_tag(run, step), closed if run.subject_id else None
            )
    if reply:
        tell(tx, run, joined([reply, note], "\n\n"), markdown=markdown)
        note = None
    if notice or note:
        tell(tx, run, joined([notice, note], "\n\n"))
    if reply or any(step.kind in ("call", "read") for step in run.steps):
        history.remember(tx, run, localize(reply or notice or "…", run.chat.language))


async def answer(tx: Tx, run: Run, words: str, photo: str | None = None) -> None:
    """Give an asking run its answer."""
    step = run.steps[-1]
    step.state, run.state = StepState.OK, RunState.READY
    step.result = {"words": words, "photo": photo} if photo else words
    label = step.payload["choices"].get(words)
    if label:
        await outbox.edit_tagged(
            tx, question_tag(run, step), f"{step.payload['text']}\n\n› {label}"
        )
    elif step.payload["choices"]:
        await outbox.edit_tagged(tx, question_tag(run, step))


def answers(question: Mapping[str, Any], words: str, at: datetime, *, photo: bool) -> bool:
    """Whether a message answers the question that a step's `payload` holds."""
    if photo:
        return bool(question.get("photos"))
    if is_late(question, at) and question["expects"] == ANYTHING:
        return False
    return bool(question["expects"] and re.search(question["expects"], words))


def is_late(question: Mapping[str, Any], at: datetime) -> bool:
    return at - datetime.fromisoformat(question["at"]) > CATCH_ALL_LASTS


def awaits(
    workflow: str | None,
    question: Mapping[str, Any],
    words: str,
    at: datetime,
    *,
    photo: bool = False,
) -> bool:
    """Return whether a message goes to this question. A prompt gets even words that don't fit."""
    if workflow in PROMPTS and not photo:
        return bool(words.strip())
    return answers(question, words, at, photo=photo)


async def open_questions(tx: Tx, chat_id: int, person_id: int) -> list[Run]:
    """The runs that would take this person's next message as their answer."""
    query = select(Run).filter_by(state=RunState.ASKING, chat_id=chat_id, person_id=person_id)
    return [run for run in await tx.scalars(query) if run.steps[-1].payload["expects"]]


def send_question(tx: Tx, run: Run, text: Text, offered: Mapping[str, Text] | None = None) -> None:
    """Send these words with the buttons of the run's question, after any `offered` answers."""
    step = run.steps[-1]
    labels = {**(offered or {}), **step.payload["choices"]}
    buttons = [[Button(label, ("answer", run.id, step.id, key))] for key, label in labels.items()]
    tell(tx, run, text, buttons, tag=question_tag(run, step) if labels else None)


async def go_private(tx: Tx, run: Run) -> None:
    if run.chat.private:
        return
    if run.person_id < 0:  # Writing in the name of a group or a channel, which has no private chat.
        await end(tx, run, RunState.STOPPED, notice=t("access.not_here"))
    else:
        await outbox.delete_tagged(tx, status_tag(run.id))
        outbox.send(tx, run.chat, t("run.in_private"))
        run.chat = await people.private_chat(tx, run.person)


async def _ask(tx: Tx, run: Run, question: Ask, usage: Usage) -> None:
    if question.expects:
        for earlier in await open_questions(tx, run.chat_id, run.person_id):
            await end(tx, earlier, RunState.STOPPED)
    language = run.chat.language
    labels = {key: localize(label, language) for key, label in question.choices.items()}
    payload = {
        "text": localize(question.text, language),
        "expects": question.expects,
        "choices": labels,
    }
    more = {"photos": question.photos, "at": now().isoformat()}
    step = Step(kind="ask", payload={**payload, **more}, state=StepState.WAITING)
    _add(run, usage, step)
    run.state, run.unrelated_messages = RunState.ASKING, 0
    await tx.flush()
    await outbox.delete_tagged(tx, status_tag(run.id))
    send_question(tx, run, question.text)


async def _route(tx: Tx, run: Run, route: Route, usage: Usage) -> None:
    assert run.conversation
    payload = {"intent": route.intent, "confidence": route.confidence}
    _add(run, usage, Step(kind="route", payload=payload, state=StepState.OK, result=route.workflow))
    run.workflow = route.workflow
    if route.confidence is None:
        agent = run.conversation.agent
        tx.add(
            Example(person_id=run.person_id, agent=agent, intent=route.intent, text=run.input_text)
        )
    if route.private:
        await go_private(tx, run)


async def _read(tx: Tx, run: Run, read: Read) -> None:
    payload = {"sources": read.sources}
    _add(
        run,
        Usage(),
        Step(kind="read", payload=payload, state=StepState.OK, result=read.retrieved_text),
    )
    await tx.execute(update(Document).where(Document.id.in_(read.whole)).values(shown=True))
    if read.notice:
        tell(tx, run, read.notice)


def _call(call: ToolCall, tools: Mapping[str, Tool[Any]]) -> Step:
    """A call to make or, if it cannot be made, the observation that says why."""
    step = Step(kind="call", payload={"name": call.name, "arguments": dict(call.arguments)})
    try:
        if call.name not in tools:
            raise ValueError(f"There is no tool {call.name}. There are: {', '.join(tools)}.")
        tools[call.name].signature.parse(call.arguments)
    except ValueError as error:
        step.state, step.result = StepState.ERROR, str(error)
    else:
        step.state = StepState.TODO
    return step


def _reply(run: Run, text: Text | None, note: Text | None, **more: str) -> Step:
    payload = {"text": localize(text or "", run.chat.language), **more}
    if note:
        payload["note"] = localize(note, run.chat.language)
    return Step(kind="reply", payload=payload, state=StepState.OK)


def _add(run: Run, usage: Usage, first: Step, *others: Step) -> None:
    last = run.steps[-1] if run.steps else None
    seen = history.observation(last) if last and last.kind in ("call", "ask") else run.input_text
    first.seconds, first.completion_tokens = usage.seconds, usage.completion_tokens
    first.prompt_tokens, first.cached_tokens = usage.prompt_tokens, usage.cached_tokens
    for step in (first, *others):
        step.number = last.number + 1 if last else 1
        step.input = clipped(seen, MAX_INPUT)
        step.key = secrets.token_hex(12)
        run.steps.append(step)
