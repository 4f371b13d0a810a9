"""Formats a run's steps for /trace, `sportello trace` and a card's Trace button."""

import json

from bot.locales import Text, clipped, in_each_language, is_text, joined, localize, t
from bot.runtime.prompt import history
from bot.runtime.steps import (
    CallStep,
    ClassifyStep,
    QuestionStep,
    ReadStep,
    ReplyStep,
    RouteStep,
    SleepStep,
    TellStep,
    answer_of,
    awaits_retry,
    sent_text,
    wakes_at,
)
from bot.store.tables import Run, Step, StepKind, StepState

_WITHOUT_RESULT = StepKind.REPLY, StepKind.ROUTE, StepKind.SAY, StepKind.SLEEP


def describe(run: Run, width: int, *, details: bool) -> Text:
    """Return a run's trace, with each value cut to `width` characters.

    `details` adds what only admins may see: tools' arguments, results and errors, and the text
    retrieved from documents. Without it, the trace holds only text that the chat has seen.
    """
    lines = [_head(run)]
    for step in run.steps:
        together = [other for other in run.steps if other.number == step.number]
        label = f"{step.number}{'abcdefgh'[together.index(step)] if len(together) > 1 else ''}."
        # Any other step's input is the result printed just above it.
        if step is run.steps[0]:
            lines.append(f"← {_short(step.input, width)}")
        lines.append(
            joined(
                [label, t(f"trace.{step.kind}"), _action(step, width, details), _cost(step)], " "
            )
        )
        if result := _result(step) if details else _outcome(step):
            lines.append(f"→ {_short(result, width)}")
    return joined(lines)


def summary(run: Run, width: int) -> Text:
    """Return a trace for the staff, with values as words instead of JSON, and no costs."""
    lines: list[Text] = [f"← {_short(step.input, width)}" for step in run.steps[:1]]
    for step in run.steps:
        action: Text | None = _action(step, width, details=True)
        result: Text | None = _short(_result(step) or "", width)
        if step.kind == StepKind.CALL:
            call = CallStep.of(step)
            action = joined([call.name, _in_words(call.arguments, width)], " ")
            result = _in_words(step.result, width) if step.state == StepState.OK else result
        elif step.kind == StepKind.ASK:
            result = _short(_outcome(step) or "", width)
        lines.append(joined([f"{step.number}.", t(f"trace.{step.kind}"), action], " "))
        if result:
            lines.append(joined(["→", result], " "))
    return joined([_head(run), *lines])


def _head(run: Run) -> Text:
    steered_by = run.workflow or (run.conversation.agent if run.conversation else "")
    state = t("state.sleeping" if awaits_retry(run) else f"state.{run.state}")
    if wakes_at(run):
        state = t("state.timed")
    return t("trace.head", id=run.id, by=steered_by, state=state, seconds=f"{run.seconds:.1f}")


def _in_words(value: object, width: int) -> Text:
    return in_each_language(lambda language: _short(_written(value, language) or "—", width))


def _written(value: object, language: str) -> str:
    """Write a JSON value with each text in this language, leaving out empty and false fields."""
    match value:
        case None | False:
            return ""
        case True:
            return "✓"
        case dict() if is_text(value):
            return str(localize(value, language))
        case dict():
            fields = ((name, _written(each, language)) for name, each in value.items())
            return " · ".join(f"{name}: {text}" for name, text in fields if text)
        case list():
            return ", ".join(filter(None, (_written(each, language) for each in value)))
    return str(value)


def _action(step: Step, width: int, details: bool) -> str | None:
    match step.kind:
        case StepKind.CALL:
            call = CallStep.of(step)
            arguments = json.dumps(call.arguments, ensure_ascii=False)
            return f"{call.name} {_short(arguments, width)}" if details else call.name
        case StepKind.READ:
            return _short(", ".join(ReadStep.of(step).sources), width) if details else None
        case StepKind.TELL:
            return str(TellStep.of(step).person_id) if details else None
        case StepKind.SLEEP:
            return f"{SleepStep.of(step).until:%Y-%m-%d %H:%M %Z}"
        case StepKind.CLASSIFY:
            return _short(ClassifyStep.of(step).question, width) if details else None
        case StepKind.ROUTE:
            route = RouteStep.of(step)
            return route.intent + ("" if route.confidence is None else f" {route.confidence:.0%}")
        case StepKind.ASK | StepKind.SAY:
            return _short(sent_text(step) or "", width)
    reply = ReplyStep.of(step)
    return _short(reply.text, width) + (f" [cap: {reply.cap}]" if reply.cap else "")


def _cost(step: Step) -> Text:
    seconds = f"{step.seconds:.2f}"
    tokens = {
        "read": step.prompt_tokens,
        "reused": step.cached_tokens,
        "written": step.completion_tokens,
    }
    return t("trace.cost", seconds=seconds, **tokens) if any(tokens.values()) else f"({seconds} s)"


def _result(step: Step) -> str | None:
    if step.kind in _WITHOUT_RESULT:
        return None
    if step.state == StepState.OK:
        return history.observation(step)
    return f"[{step.state}] {localize(step.result or '', 'en')}"


def _outcome(step: Step) -> str | None:
    """Return the person's own answer to a question, or else only the step's state."""
    if step.kind in _WITHOUT_RESULT:
        return None
    if step.kind == StepKind.ASK and step.state == StepState.OK:
        answer, _ = answer_of(step)
        return QuestionStep.of(step).choices.get(answer, answer)
    return f"[{step.state}]"


def _short(text: str, width: int) -> str:
    return clipped(" ".join(text.split()), width)
