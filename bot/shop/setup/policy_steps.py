"""The steps of /setup that write to the policy file."""

import unicodedata
from zoneinfo import ZoneInfo

from bot.api import Refused, Text, ask_zone, quoted
from bot.business import typed_hours
from bot.business.week import ALWAYS, HOLIDAY
from bot.locales import joined
from bot.locales import t as common
from bot.runtime.time_zones import zone_name
from bot.runtime.time_zones.question import match_time_zones
from bot.shop import countries
from bot.shop.refunds import law
from bot.shop.refunds.country import describe_country
from bot.shop.refunds.policy_file import MAX_ADDRESS, MAX_NAME, change_policy, refund_policy
from bot.shop.setup.present import read_setup
from bot.shop.setup.step import SKIP, Step
from bot.shop.setup.typed_tiers import read_tiers
from bot.shop.texts import t


def name(step: Step) -> None:
    def save(typed: str) -> Text:
        typed = _within(" ".join(typed.split()), MAX_NAME)
        step.require_meant(typed)
        step.flow.call(change_policy, values={"name": typed})
        return t("setup.name_saved", name=quoted(typed)) if typed else t("setup.removed")

    step.ask(t("setup.ask_name"), step.now.name, save, removable=True)


def country(step: Step) -> None:
    def save(typed: str) -> Text:
        if (code := countries.code(typed)) is None:
            raise Refused(t("setup.unknown_country", words=quoted(typed, 50)))
        step.flow.call(change_policy, values={"country": code})
        if step.now.time_zone is None or step.now.country not in (None, code):
            zones = [*step.flow.call(match_time_zones, written=code)]
            if len(zones) == 1:
                step.flow.call(change_policy, values={"time_zone": zones[0]})
            elif step.now.time_zone:
                _check_clock(step)
        return describe_country(code)

    present = countries.name(step.now.country) if step.now.country else None
    step.ask(t("setup.ask_country"), present, save)


def returns(step: Step) -> None:
    def save(typed: str) -> Text:
        tiers = read_tiers(typed)
        step.flow.call(change_policy, values={"tiers": tiers})
        whole = max((tier["days"] for tier in tiers if tier["percent"] == 100), default=0)
        overridden = step.now.country in law.EU and whole < law.PERIOD.days
        saved = joined([t("setup.saved"), step.flow.call(read_setup).tiers], " ")
        return joined([saved, t("setup.law_wins") if overridden else None])

    step.ask(t("setup.ask_returns"), step.now.tiers, save)
    labels: dict[str, Text] = {who: t(f"setup.{who}_pays") for who in ("customer", "shop")}
    present = t("setup.now", value=labels[step.now.postage])
    if (who := step.choose(joined([t("setup.ask_postage"), present], "\n\n"), labels)) != SKIP:
        step.flow.call(change_policy, values={"return_postage": who})
        step.flow.say(t("setup.saved"))


def address(step: Step) -> None:
    def save(typed: str) -> Text:
        step.require_meant(typed := _within(typed, MAX_ADDRESS))
        step.flow.call(change_policy, values={"return_address": typed})
        return joined([t("setup.customers_read"), step.flow.call(refund_policy)], "\n\n")

    step.ask(t("setup.ask_address"), step.now.address, save, removable=True)


def hours(step: Step) -> None:
    def save(typed: str) -> Text:
        try:
            week = typed_hours.read(typed) if typed else ALWAYS
        except typed_hours.UnclearHours as error:
            raise Refused(error.text) from None
        written = "" if week == ALWAYS else week.written()[step.flow.user.language]
        step.flow.call(change_policy, values={"hours": written})
        if week == ALWAYS:
            return t("setup.no_hours")
        if step.alone or not step.now.time_zone:
            _check_clock(step)
        zone = step.flow.call(read_setup).time_zone
        closed = step.now.country and not week.days[HOLIDAY]
        return joined(
            [
                t("setup.hours_saved", hours=week.written()),
                t("setup.zone", zone=zone_name(ZoneInfo(zone))) if zone else None,
                t("setup.holidays_closed") if closed else None,
            ]
        )

    step.ask(t("setup.ask_hours"), step.now.hours, save, removable=True)


def _check_clock(step: Step) -> None:
    """Show the admin the shop's time, and ask for another zone if that is wrong."""
    zone = ZoneInfo(step.now.time_zone) if step.now.time_zone else None
    question = t("setup.ask_clock", time=f"{step.flow.now().astimezone(zone):%H:%M}")
    buttons = {"yes": t("setup.yes"), "no": t("setup.no")}
    if step.flow.choose(question, buttons, yes="yes", no="no") == "no":
        try:
            zone = ask_zone(step.flow, t("setup.ask_zone"))
            step.flow.call(change_policy, values={"time_zone": zone.key})
        except Refused as refusal:
            step.flow.say(refusal.text)


def _within(typed: str, limit: int) -> str:
    if len(typed) > limit:
        raise Refused(common("limit.length", limit=limit))
    return "".join(c for c in typed if c == "\n" or unicodedata.category(c) != "Cc")
