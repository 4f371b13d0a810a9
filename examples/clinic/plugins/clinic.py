"""A dental clinic's appointments. No question has more than three buttons."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TypeVar

from bot.api import Flow, Refused, quoted, workflow

from .clinic_diary import clinic, local, spelt
from .clinic_tools import Visit, book_visit, call_reception, cancel_visit, free_times, visits
from .clinic_words import DAY, TIME, day_in, time_in

KINDS = {
    "Check-up": "a routine examination, with nothing wrong",
    "Cleaning": "a hygienist's removal of tartar or stains",
    "Treatment": "pain, damage or any other problem",
}
MORE = "more"
T = TypeVar("T")


@workflow(command="Book an appointment", steps=200)
def book(flow: Flow) -> str | None:
    reason = flow.goal or flow.ask("What is the visit for?")
    kind = flow.classify("Which visit does the patient need?", reason, KINDS) or pick_kind(flow)
    patient = flow.ask("What is the patient's name?")[:100]
    while free := flow.call(free_times):
        if (visit := confirmed(flow, Visit(patient, kind, pick_time(flow, free)))) is None:
            return "Nothing was booked."
        try:
            flow.call(book_visit, visit=visit)
        except Refused as refusal:  # Another patient may have been quicker.
            flow.say(refusal.text)
            kind = visit.kind
        else:
            return remind(flow, visit)
    return f"Sorry, we have no free time in the next {clinic.days_ahead} days."


@workflow(command="See or cancel your appointments", steps=100)
def appointments(flow: Flow) -> str:
    return review(flow, flow.call(visits), "To move a visit, cancel it and send /book.")


@workflow(command="See the clinic's diary", admins_only=True, steps=500)
def diary(flow: Flow) -> str:
    return review(flow, flow.call(visits, everyones=True))


@workflow(command="Talk to a person")
def reception(flow: Flow) -> None:
    flow.call(call_reception)


def confirmed(flow: Flow, visit: Visit) -> Visit | None:
    """Show what was understood. The model's guess of the kind takes one tap to put right."""
    choices = {"request": "Request it", "kind": "Other kind of visit", "leave": "Never mind"}
    while True:
        choice = flow.choose(
            f"{described(visit)}. Is that right?", choices, yes="request", no="leave"
        )
        if choice != "kind":
            return visit if choice == "request" else None
        visit = Visit(visit.patient, pick_kind(flow), visit.starts_at)


def remind(flow: Flow, visit: Visit) -> str | None:
    due_at = visit.starts_at - timedelta(hours=clinic.reminder_hours)
    if due_at <= flow.now():
        return None
    booked = [key for key, each in flow.call(visits).items() if each == visit]
    flow.sleep_until(due_at)
    if not booked or booked[0] not in flow.call(visits):  # It was cancelled in the meantime.
        return None
    choices = {"keep": "I'll be there", "cancel": "Cancel it"}
    question = f"A reminder: {described(visit)}. Will you come?"
    if flow.choose(question, choices, yes="keep", no="cancel") == "keep":
        return "Thank you. See you then."
    flow.call(cancel_visit, key=booked[0])
    return "It is cancelled. /book finds a new time."


def review(flow: Flow, coming: dict[str, Visit], *notes: str) -> str:
    if not coming:
        return "There are no appointments."
    listing = "\n".join([*map(described, coming.values()), *notes])
    if flow.choose(listing, {"keep": "That's fine", "cancel": "Cancel one"}) == "keep":
        return "Nothing has changed."
    key = pick(flow, "Which one?", {key: spelt(each.starts_at) for key, each in coming.items()})
    flow.call(cancel_visit, key=key)
    return f"Cancelled: {described(coming[key])}."


def pick_kind(flow: Flow) -> str:
    return flow.choose("Which kind of visit is it?", {kind: kind for kind in KINDS})


def pick_time(flow: Flow, free: list[datetime]) -> datetime:
    times, today = [local(each) for each in free], local(flow.now()).date()
    days = {each.date(): f"{each:%a %d %b}" for each in times}
    day = pick(flow, "Which day?", days, DAY, lambda words: day_in(words, days, today))
    hours = {each.time(): f"{each:%H:%M}" for each in times if each.date() == day}
    hour = pick(flow, "What time?", hours, TIME, lambda words: time_in(words, clinic.opens))
    return datetime.combine(day, hour, clinic.time_zone)


def pick(
    flow: Flow,
    question: str,
    options: dict[T, str],
    expects: str | None = None,
    read: Callable[[str], T | None] = lambda words: None,
) -> T:
    """Offer a long list two at a time. The third button goes on, and starts again at the end.

    A message that contains the pattern `expects` can name any option, and `read` says which.
    """
    keys, start, text = {str(each): each for each in options}, 0, question
    while True:
        shown = [*options] if len(options) <= 3 else [*options][start : start + 2]
        buttons = {str(each): options[each] for each in shown}
        buttons |= {MORE: "More"} if len(options) > 3 else {}
        answer = flow.ask(text, expects, buttons) if expects else flow.choose(text, buttons)
        if answer == MORE:
            start, text = start + 2 if start + 2 < len(options) else 0, question
        elif (picked := keys.get(answer, read(answer))) is not None and picked in options:
            return picked
        else:
            text = f"Sorry, that isn't free. We have {', '.join(options.values())}.\n{question}"


def described(visit: Visit) -> str:
    return f"{visit.kind} for {quoted(visit.patient)} on {spelt(visit.starts_at)}"
