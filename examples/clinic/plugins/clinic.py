"""A dental clinic's appointments. No question has more than three buttons."""

from datetime import datetime, timedelta

from bot.api import Flow, Refused, quoted, workflow

from .clinic_diary import clinic, local, spelt
from .clinic_tools import Visit, book_visit, call_reception, cancel_visit, free_times, visits

KINDS = {
    "Check-up": "a routine examination, with nothing wrong",
    "Cleaning": "a hygienist's removal of tartar or stains",
    "Treatment": "pain, damage or any other problem",
}
MORE = "more"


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
    return review(flow, flow.call(visits))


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
        choice = flow.choose(f"{described(visit)}. Is that right?", choices, yes="request")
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
    if flow.choose(f"A reminder: {described(visit)}.", choices, yes="keep") == "keep":
        return "Thank you. See you then."
    flow.call(cancel_visit, key=booked[0])
    return "It is cancelled."


def review(flow: Flow, coming: dict[str, Visit]) -> str:
    if not coming:
        return "There are no appointments."
    listing = "\n".join(map(described, coming.values()))
    if flow.choose(listing, {"keep": "That's fine", "cancel": "Cancel one"}) == "keep":
        return "Nothing has changed."
    key = pick(flow, "Which one?", {key: spelt(each.starts_at) for key, each in coming.items()})
    flow.call(cancel_visit, key=key)
    return f"Cancelled: {described(coming[key])}."


def pick_kind(flow: Flow) -> str:
    return flow.choose("Which kind of visit is it?", {kind: kind for kind in KINDS})


def pick_time(flow: Flow, free: list[datetime]) -> datetime:
    times = [local(each) for each in free]
    day = pick(flow, "Which day?", {f"{each:%F}": f"{each:%a %d %b}" for each in times})
    hours = {each.isoformat(): f"{each:%H:%M}" for each in times if f"{each:%F}" == day}
    return datetime.fromisoformat(pick(flow, "What time?", hours))


def pick(flow: Flow, question: str, options: dict[str, str]) -> str:
    """Offer a long list two at a time. The third button goes on, and starts again at the end."""
    if len(options) <= 3:
        return flow.choose(question, options)
    items, start = list(options.items()), 0
    while (key := flow.choose(question, dict(items[start : start + 2]) | {MORE: "More"})) == MORE:
        start = start + 2 if start + 2 < len(items) else 0
    return key


def described(visit: Visit) -> str:
    return f"{visit.kind} for {quoted(visit.patient)} on {spelt(visit.starts_at)}"
