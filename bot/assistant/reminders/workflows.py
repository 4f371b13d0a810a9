"""The commands /remind, /reminders and /timezone, and the workflows behind their buttons."""

from datetime import timedelta

from bot.api import Button, Flow, Offer, Text, ask_zone, joined, quoted, workflow
from bot.assistant.reminders import tools, wording
from bot.assistant.reminders.asking import Dialogue
from bot.assistant.reminders.schedule import Schedule, zone_or_utc
from bot.assistant.reminders.table import MAX_LENGTH
from bot.assistant.texts import t
from bot.locales import clipped
from bot.locales import t as common
from bot.runtime.time_zones.question import read_time_zone

PAGE = 10


@workflow(command=t.lazy("remind.command"), private=False, steps=80)
def remind(flow: Flow) -> Offer:
    flow.call(tools.check_room_for_reminder)
    chosen = Dialogue(flow, flow.goal, text=flow.call(tools.read_replied_to)).settle()
    return confirmed(flow.call(tools.set_reminder, text=chosen.text, schedule=chosen.schedule))


@workflow(private=False, steps=80)
def change_reminder(flow: Flow) -> Offer:
    reminder = flow.call(tools.find_reminder, number=flow.goal)
    chosen = Dialogue(flow, earlier=reminder.schedule).settle()
    return confirmed(flow.call(tools.move_reminder, number=reminder.id, schedule=chosen.schedule))


@workflow(private=False)
def snooze_reminder(flow: Flow) -> Offer:
    number, minutes = flow.goal.split()
    later = Schedule(flow.now() + timedelta(minutes=int(minutes)))
    return confirmed(flow.call(tools.postpone_reminder, number=number, to=later))


@workflow(private=False)
def cancel_reminder(flow: Flow) -> Text:
    return t("remind.cancelled", words=quoted(flow.call(tools.delete_reminder, number=flow.goal)))


@workflow(private=False)
def cancel_all_reminders(flow: Flow) -> Text:
    """Cancel the reminders that were counted in the question, and none that was set since."""
    if not (numbers := [each.id for each in flow.call(tools.list_reminders)]):
        return _none(flow)
    choices = {"cancel": t("remind.cancel_all"), "keep": t("remind.keep_all")}
    question = t("remind.ask_cancel_all", count=len(numbers))
    if flow.choose(question, choices, yes="cancel", no="keep") == "keep":
        return t("remind.all_kept")
    return t("remind.all_cancelled", count=flow.call(tools.delete_reminders, numbers=numbers))


@workflow(command=t.lazy("remind.list_command"), private=False)
def reminders(flow: Flow) -> Text | Offer:
    return _listed(flow, 0)


@workflow(private=False)
def more_reminders(flow: Flow) -> Text | Offer:
    """The goal is the id of the first reminder to show, since earlier ones may be gone by now."""
    return _listed(flow, int(flow.goal))


@workflow(command=t.lazy("remind.zone_command"), private=False)
def timezone(flow: Flow) -> Text | Offer:
    if not flow.goal.strip() and (known := flow.call(read_time_zone)):
        now = wording.exactly(flow.now(), zone_or_utc(known))
        return Offer(
            t("remind.zone_is", now=now), [Button(t("remind.change_zone"), change_timezone)]
        )
    return _set_zone(flow)


@workflow(private=False)
def change_timezone(flow: Flow) -> Text:
    return _set_zone(flow)


def _set_zone(flow: Flow) -> Text:
    zone = ask_zone(flow, common("zone.ask"), flow.goal.strip())
    moved = flow.call(tools.move_to_time_zone, key=zone.key)
    done = t("remind.zone_set", now=wording.exactly(flow.now(), zone))
    return joined([done, t("remind.moved", count=moved) if moved else None], " ")


def confirmed(reminder: tools.Shown) -> Offer:
    buttons = [
        Button(t("remind.change"), change_reminder, str(reminder.id)),
        Button(t("remind.cancel"), cancel_reminder, str(reminder.id)),
    ]
    words = quoted(reminder.text, MAX_LENGTH)
    return Offer(t("remind.set", words=words, when=reminder.when), buttons)


def _listed(flow: Flow, first_id: int) -> Text | Offer:
    if not (found := flow.call(tools.list_reminders)):
        return _none(flow)
    start = next((n for n, each in enumerate(found) if each.id == first_id), 0)
    lines, buttons = [t("remind.list", count=len(found), limit=tools.MAX_REMINDERS)], []
    for n, each in enumerate(found[start : start + PAGE], start + 1):
        when = joined([each.when, t("remind.in_a_group") if each.is_elsewhere else None], " · ")
        lines.append(joined([f"{n}. {quoted(each.text, 200)}", when]))
        label = t("remind.cancel_one", number=n, words=clipped(" ".join(each.text.split()), 24))
        buttons.append(Button(label, cancel_reminder, str(each.id)))
    if rest := found[start + PAGE :]:
        buttons.append(Button(t("remind.more"), more_reminders, str(rest[0].id)))
    if len(found) > 1:
        buttons.append(Button(t("remind.cancel_all"), cancel_all_reminders))
    return Offer(joined(lines, "\n\n"), buttons)


def _none(flow: Flow) -> Text:
    return t("remind.none_here") if flow.in_group else t("remind.none")
