"""Records the action that a policy chose as a step, in one transaction with its messages."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import update

from bot.clock import now
from bot.llm.model import ToolCall, Usage
from bot.locales import clipped, joined, localize, t
from bot.runtime import lifecycle, run_questions, timers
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
from bot.runtime.dialogue import said
from bot.runtime.plugins.code import PluginFault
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
from bot.runtime.tools import effects
from bot.runtime.tools.definition import Tool
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Document, Example, Run, RunState, Step, StepKind, StepState

MAX_INPUT = 500


async def record(tx: Tx, seen: Run, decision: Decision, tools: Mapping[str, Tool[Any]]) -> None:
    """Record a policy's decision, unless the run has changed since the policy read it as `seen`."""
    run = await lifecycle.load(tx, seen.id)
    if not run or run.state != RunState.READY or len(run.steps) != len(seen.steps):
        return  # The run was stopped, or another process advanced it, during the decision.
    if run.conversation and not run.workflow and isinstance(decision.action, Ask | Route):
        history.request_warmup(tx, run.conversation)  # The owner may have edited the intents.
    usage = decision.usage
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
            await lifecycle.clear_status(tx, run)
            lifecycle.tell(tx, run, text)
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
        case Reply() | Capped() as last:
            await _finish(tx, run, last, decision, tools)


async def _finish(
    tx: Tx, run: Run, action: Reply | Capped, decision: Decision, tools: Mapping[str, Tool[Any]]
) -> None:
    if isinstance(action, Capped):
        reply, state, cap = Reply(action.text, markdown=True), RunState.LIMIT_REACHED, action.cap
        notice = t(f"cap.{cap}", limit=f"{action.limit:g}")
    else:
        reply, state, cap, notice = action, RunState.DONE, None, None
    note = effects.note(run, tools, replies=bool(reply.text or notice))
    text, noted = (localize(each or "", run.chat.language) for each in (reply.text, note))
    step = ReplyStep(text=text, note=noted, cap=cap, unanswered=reply.unanswered)
    _add(run, decision.usage, step.new_step(StepState.OK))
    await lifecycle.end(
        tx, run, state, reply=reply, notice=notice, note=note, guidance=decision.guidance
    )


async def _ask(tx: Tx, run: Run, ask: Ask, usage: Usage) -> None:
    if ask.expects:
        for other in await run_questions.open_questions(tx, run.chat_id, run.person_id):
            # An older run has woken by itself, so the user does not expect the change of subject.
            notice = t("run.question_dropped") if other.id > run.id else None
            await lifecycle.end(tx, other, RunState.STOPPED, notice=notice)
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
    await lifecycle.clear_status(tx, run)
    await tx.flush()
    run_questions.send_question(
        tx, run, joined([frame.above, ask.text, frame.below], "\n\n") if frame else ask.text
    )
    if question.is_offer:
        await lifecycle.start_next_wish(tx, run)


async def _sleep(tx: Tx, run: Run, until: datetime) -> None:
    _add(run, Usage(), SleepStep(until=until).new_step(StepState.WAITING))
    run.state = RunState.SUSPENDED
    await lifecycle.clear_status(tx, run)
    await timers.schedule(tx, lifecycle.WAKE_TIMER, run.id, until)
    await lifecycle.start_next_wish(tx, run)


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
        await lifecycle.hand_on(tx, last.run, run)
    if route.workflow and route.workflow != said.ADD_REMARK:
        await said.carry_over(tx, run)
    if route.private:
        await lifecycle.go_private(tx, run)


async def _read(tx: Tx, run: Run, read: Read) -> None:
    payload = ReadStep(sources=list(read.sources))
    _add(run, Usage(), payload.new_step(StepState.OK, read.retrieved_text))
    await tx.execute(update(Document).where(Document.id.in_(read.whole)).values(shown=True))
    if read.notice:
        lifecycle.tell(tx, run, read.notice)


async def _restart(tx: Tx, run: Run) -> None:
    """End a run whose workflow has changed, and start a new one on the same input."""
    await lifecycle.end(tx, run, RunState.STOPPED, notice=t("run.restarted"))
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
