"""Recording a run's steps. Each function writes a step and its messages in one transaction."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import joinedload

from bot.clock import now
from bot.llm.model import ToolCall, Usage
from bot.locales import Text, clipped, joined, localize, t
from bot.runtime import continuation, effects, plans, said, steps, timers
from bot.runtime.actions import (
    Ask,
    Call,
    Capped,
    Classify,
    Decision,
    Read,
    Reply,
    Restart,
    Route,
    Say,
    Sleep,
    Split,
    Tell,
)
from bot.runtime.plugins.code import PluginFault
from bot.runtime.procedure import Guidance
from bot.runtime.prompt import history
from bot.runtime.steps import (
    CallStep,
    ClassifyStep,
    QuestionStep,
    ReadStep,
    ReplyStep,
    RouteStep,
    SayStep,
    SleepStep,
    TellStep,
)
from bot.runtime.tools.definition import Tool
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button
from bot.store.tables import Document, Example, Handoff, Run, RunState, Step, StepKind, StepState

MAX_INPUT = 500
WAKE_TIMER = "wake"
PROMPTS = "answer_user", "decide_in_words", "staff_limit"
"""These built-in workflows are prompts: they ask an admin for text about one person."""
PROMPT_TAG = "prompt"
"""The tag of each message of a prompt starts with this, so that a reply to it is recognised."""
QUESTION_TAG, REPLY_TAG, CUT_TAG = "question", "reply", "cut"
"""A run's messages that have buttons stay in the outbox, under tags that start with these."""

_RUN = select(Run).where(Run.id == bindparam("run_id")).options(joinedload(Run.steps))


async def load(tx: Tx, run_id: int) -> Run | None:
    """Read a run with its steps, in one statement."""
    return (await tx.scalars(_RUN, {"run_id": run_id})).unique().one_or_none()


def is_prompt(run: Run) -> bool:
    return run.builtin_workflow and run.workflow in PROMPTS


def status_tag(run_id: int) -> str:
    return f"status:{run_id}"


def cut_tag(run_id: int) -> str:
    return f"{CUT_TAG}:{run_id}"


def can_continue(run: Run) -> bool:
    """Return whether the run ended in the middle of a reply."""
    if run.state != RunState.LIMIT_REACHED or run.steps[-1].kind != StepKind.REPLY:
        return False
    reply = ReplyStep.of(run.steps[-1])
    return reply.cap in continuation.CAPS and bool(reply.text.strip())


def question_tag(run: Run, step: Step) -> str:
    return f"{PROMPT_TAG if run.subject_id else QUESTION_TAG}:{step.id}"


def tell(tx: Tx, run: Run, text: Text, buttons: outbox.Keyboard = (), **more: Any) -> None:
    """Send a message to the run's chat."""
    if run.subject_id:
        more = {"tag": f"{PROMPT_TAG}:ended", "admins_only": run.person.is_staff, **more}
    outbox.send(tx, run.chat, text, buttons, data_subject=run.subject_id or run.person_id, **more)


async def clear_status(tx: Tx, run: Run) -> None:
    """Take the run's status line off the screen."""
    if run.has_status_line:
        run.has_status_line = False
        await outbox.delete_tagged(tx, status_tag(run.id))


async def record(tx: Tx, seen: Run, decision: Decision, tools: Mapping[str, Tool[Any]]) -> None:
    """Record a policy's decision, unless the run has changed since the policy read it as `seen`."""
    run = await load(tx, seen.id)
    if not run or run.state != RunState.READY or len(run.steps) != len(seen.steps):
        return  # The run was stopped, or another process advanced it, during the decision.
    if run.conversation and not run.workflow and isinstance(decision.action, Ask | Route):
        history.request_warmup(tx, run.conversation)  # The owner may have edited the intents.
    usage, guidance = decision.usage, decision.guidance
    run.seconds += usage.seconds
    run.tokens += usage.completion_tokens
    match decision.action:
        case Call(calls, tool):
            known = {tool.name: tool} if tool else tools
            _add(run, usage, *(_call(call, known) for call in calls))
        case Ask() as question:
            await _ask(tx, run, question, usage)
        case Say(text):
            _add(run, usage, SayStep(text=localize(text, run.chat.language)).new_step(StepState.OK))
            await clear_status(tx, run)
            tell(tx, run, text)
        case Tell(person_id, text):
            is_sent = await people.tell(tx, person_id, text, data_subject=run.person_id)
            _add(run, usage, TellStep(person_id=person_id).new_step(StepState.OK, is_sent))
        case Sleep(until):
            await _sleep(tx, run, until)
        case Classify() as asked:
            classified = ClassifyStep(question=asked.question)
            _add(run, usage, classified.new_step(StepState.OK, asked.answer))
        case Route() as route:
            await _route(tx, run, route, usage)
        case Split(first, second):
            said.store(run, opening=run.input_text)
            run.input_text, run.next_wish, run.parts = first, second, []
        case Read() as read:
            await _read(tx, run, read)
        case Restart():
            await _restart(tx, run)
        case Reply(text, markdown, buttons, unanswered=unanswered):
            note = effects.note(run, tools, replies=bool(text))
            _add(run, usage, _reply(run, text, note, unanswered=unanswered))
            await end(
                tx,
                run,
                RunState.DONE,
                text,
                markdown=markdown,
                note=note,
                guidance=guidance,
                offered=buttons,
            )
        case Capped(cap, limit, text):
            notice = t(f"cap.{cap}", limit=f"{limit:g}")
            note = effects.note(run, tools, replies=True)
            _add(run, usage, _reply(run, text, note, cap))
            await end(
                tx,
                run,
                RunState.LIMIT_REACHED,
                text or None,
                notice,
                markdown=True,
                note=note,
                guidance=guidance,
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
    guidance: Guidance | None = None,
    offered: Sequence[Button] = (),
) -> None:
    """Finish a run. `reply` is sent and kept in the history, and `notice` is only sent.

    `note` lists the tools that really ran. It is appended to the first message, and is not kept in
    the history.
    """
    if steps.wakes_at(run):
        run.steps[-1].state = StepState.DECLINED
        await timers.cancel(tx, WAKE_TIMER, run.id)
    run.state = state
    await clear_status(tx, run)
    for step in run.steps:
        if step.kind == StepKind.ASK and step.state == StepState.WAITING:
            step.state = StepState.DECLINED
            closed = t("prompt.closed", question=QuestionStep.of(step).text)
            await outbox.edit_tagged(
                tx, question_tag(run, step), closed if run.subject_id else None
            )
    if reply:
        buttons = [[each] for each in offered] or await _reply_buttons(tx, run, guidance)
        tag = {"tag": f"{REPLY_TAG}:{run.id}"} if buttons else {}
        tell(tx, run, joined([reply, note], "\n\n"), buttons, markdown=markdown, **tag)
        note = None
    if notice and can_continue(run):
        go_on = Button(t("cap.continue"), (continuation.CONTINUE, run.id))
        tell(tx, run, notice, [[go_on]], tag=cut_tag(run.id))
    elif notice or note:
        tell(tx, run, joined([notice, note], "\n\n"))
    if reply or any(step.kind in (StepKind.CALL, StepKind.READ) for step in run.steps):
        sent = localize(reply or notice or "…", run.chat.language)
        await history.remember(tx, run, sent, guidance)
    if state == RunState.DONE:
        await start_next_wish(tx, run)


async def start_next_wish(tx: Tx, run: Run) -> None:
    """Start a run for the rest of the user's message, unless a person has the chat now."""
    wish, run.next_wish = run.next_wish, None
    if wish and not await tx.scalar(select(Handoff.id).filter_by(person_id=run.person_id)):
        same = {"chat": run.chat, "person": run.person, "conversation": run.conversation}
        tx.add(following := Run(state=RunState.READY, input_text=wish, **same))
        said.store(following, opening=said.Said.at_start(run).opening)


async def _reply_buttons(tx: Tx, run: Run, guidance: Guidance | None) -> outbox.Keyboard:
    rows = [guidance.buttons] if guidance and guidance.buttons else []
    answers = run.offers_comparison and not (guidance and guidance.fixed_reply)
    if answers and run.conversation and await plans.find(tx, run.conversation) == run.id:
        rows.append([Button(t("compare.button"), (plans.COMPARE, run.id))])
    return rows


def question_of(run: Run) -> QuestionStep:
    """Return the question that an asking run waits on."""
    return QuestionStep.of(run.steps[-1])


async def answer(tx: Tx, run: Run, text: str, photo: str | None = None) -> None:
    """Give an asking run its answer."""
    step, question = run.steps[-1], question_of(run)
    steps.set_answer(step, text, photo)
    run.state = RunState.READY
    if label := question.choices.get(text):
        for message in await outbox.tagged(tx, question_tag(run, step)):
            outbox.edit(message, f"{message.text}\n\n› {label}")
    elif question.choices or question.ways_out:
        await outbox.edit_tagged(tx, question_tag(run, step))


def awaits(
    run: Run, question: QuestionStep, text: str, sent_at: datetime, *, photo: bool = False
) -> bool:
    """Return whether a message goes to this question. An admin's prompt takes even invalid text."""
    if is_prompt(run) and not photo:
        return bool(text.strip())
    return question.is_answered_by(text, sent_at, photo=photo)


async def open_questions(tx: Tx, chat_id: int, person_id: int) -> list[Run]:
    """Return the runs that would take this person's next message as their answer."""
    query = select(Run).filter_by(state=RunState.ASKING, chat_id=chat_id, person_id=person_id)
    return [run for run in await tx.scalars(query) if question_of(run).expects]


def send_question(tx: Tx, run: Run, text: Text, offered: Mapping[str, Text] | None = None) -> None:
    """Send this text with the buttons of the run's question, after any `offered` answers."""
    step, question = run.steps[-1], question_of(run)
    labels = {**(offered or {}), **question.choices}
    buttons = [[Button(label, ("answer", run.id, step.id, key))] for key, label in labels.items()]
    buttons += [[Button(label, action)] for label, action in (question.ways_out or {}).items()]
    tell(tx, run, text, buttons, tag=question_tag(run, step) if buttons else None)


async def ask_again(tx: Tx, run: Run, lead: Text) -> None:
    """Move the run's question and its buttons to the end of the chat."""
    await outbox.edit_tagged(tx, question_tag(run, run.steps[-1]))
    send_question(tx, run, joined([lead, question_of(run).text], "\n\n"))


async def go_private(tx: Tx, run: Run) -> None:
    """Move a run that started in a group to its person's own chat."""
    if run.chat.private:
        return
    if run.person.is_anonymous:
        await end(tx, run, RunState.STOPPED, notice=t("access.not_here"))
    else:
        await clear_status(tx, run)
        outbox.send(tx, run.chat, t("run.in_private"))
        group, run.chat = run.chat, await people.private_chat(tx, run.person)
        if group.language != run.person.language:  # The person wrote in that language there.
            run.chat.language = group.language


async def _ask(tx: Tx, run: Run, ask: Ask, usage: Usage) -> None:
    if ask.expects:
        for other in await open_questions(tx, run.chat_id, run.person_id):
            # An older run has woken by itself, so the user does not expect the change of subject.
            notice = t("run.question_dropped") if other.id > run.id else None
            await end(tx, other, RunState.STOPPED, notice=notice)
    language, frame = run.chat.language, ask.frame
    question = QuestionStep(
        text=localize(ask.text, language),
        expects=ask.expects,
        choices={key: localize(label, language) for key, label in ask.choices.items()},
        photos=ask.photos,
        asked_at=now(),
        load_id=ask.load_id,
        yes=ask.yes,
        no=ask.no,
        ways_out={localize(x.label, language): [*x.action] for x in frame.buttons}
        if frame
        else None,
    )
    _add(run, usage, question.new_step(StepState.WAITING))
    run.state, run.unrelated_messages = RunState.ASKING, 0
    await clear_status(tx, run)
    await tx.flush()
    send_question(
        tx, run, joined([frame.above, ask.text, frame.below], "\n\n") if frame else ask.text
    )
    if question.is_offer:
        await start_next_wish(tx, run)


async def _sleep(tx: Tx, run: Run, until: datetime) -> None:
    _add(run, Usage(), SleepStep(until=until).new_step(StepState.WAITING))
    run.state = RunState.SUSPENDED
    await clear_status(tx, run)
    await timers.schedule(tx, WAKE_TIMER, run.id, until)
    await start_next_wish(tx, run)


async def wake(tx: Tx, run_id: int) -> None:
    """Continue a run whose time has come. This handles `WAKE_TIMER`."""
    if (run := await load(tx, run_id)) and steps.wakes_at(run):
        run.steps[-1].state, run.state = StepState.OK, RunState.READY


async def _route(tx: Tx, run: Run, route: Route, usage: Usage) -> None:
    assert run.conversation
    payload = RouteStep(
        intent=route.intent, confidence=route.confidence, runners_up=[*route.runners_up]
    )
    _add(run, usage, payload.new_step(StepState.OK, route.workflow))
    run.workflow, run.builtin_workflow = route.workflow, route.builtin
    if route.confidence is None and run.input_text.strip():
        agent, text = run.conversation.agent, run.input_text
        tx.add(Example(person_id=run.person_id, agent=agent, intent=route.intent, text=text))
    if route.corrects and (last := await said.last_step(tx, run)) and last.is_open_question:
        await hand_on(tx, last.run, run)
    if route.workflow and route.workflow != said.ADD_REMARK:
        await said.carry_over(tx, run)
    if route.private:
        await go_private(tx, run)


async def hand_on(tx: Tx, old: Run, new: Run) -> None:
    """Close a run whose topic was wrong. The run with the right topic takes over its next wish."""
    new.next_wish, old.next_wish = new.next_wish or old.next_wish, None
    if old.state == RunState.ASKING:
        await end(tx, old, RunState.STOPPED)


async def _read(tx: Tx, run: Run, read: Read) -> None:
    payload = ReadStep(sources=list(read.sources))
    _add(run, Usage(), payload.new_step(StepState.OK, read.retrieved_text))
    await tx.execute(update(Document).where(Document.id.in_(read.whole)).values(shown=True))
    if read.notice:
        tell(tx, run, read.notice)


async def _restart(tx: Tx, run: Run) -> None:
    """End a run whose workflow has changed, and start a new one on the same input."""
    await end(tx, run, RunState.STOPPED, notice=t("run.restarted"))
    kept = "chat", "person", "workflow", "builtin_workflow", "input_text", "attachment", "said"
    values = {name: getattr(run, name) for name in (*kept, "parent_approval_id", "subject_id")}
    tx.add(Run(state=RunState.READY, **values))


def _call(call: ToolCall, tools: Mapping[str, Tool[Any]]) -> Step:
    """Return the step for a call to make or, if it cannot be made, one that says why."""
    tool = tools.get(call.name)
    builtin = tool is not None and tool.builtin
    payload = CallStep(name=call.name, arguments=dict(call.arguments), builtin=builtin)
    try:
        if tool is None:
            raise ValueError(f"There is no tool {call.name}. There are: {', '.join(tools)}.")
        tool.signature.parse(call.arguments)
    except PluginFault:
        pass  # A validator of the owner's is broken. The executor meets that too, and reports it.
    except ValueError as error:
        return payload.new_step(StepState.ERROR, str(error))
    return payload.new_step(StepState.TODO)


def _reply(
    run: Run,
    text: Text | None,
    note: Text | None,
    cap: str | None = None,
    *,
    unanswered: bool = False,
) -> Step:
    sent, noted = (localize(each or "", run.chat.language) for each in (text, note))
    return ReplyStep(text=sent, note=noted, cap=cap, unanswered=unanswered).new_step(StepState.OK)


def _add(run: Run, usage: Usage, first: Step, *others: Step) -> None:
    last = run.steps[-1] if run.steps else None
    has_result = last and last.kind in (StepKind.CALL, StepKind.ASK)
    seen = history.observation(last) if last and has_result else run.input_text
    first.seconds, first.completion_tokens = usage.seconds, usage.completion_tokens
    first.prompt_tokens, first.cached_tokens = usage.prompt_tokens, usage.cached_tokens
    for step in (first, *others):
        step.number = last.number + 1 if last else 1
        step.input = clipped(seen, MAX_INPUT)
        step.key = secrets.token_hex(12)
        run.steps.append(step)
