"""Asks what a request for a reminder leaves open, until one time and one text are left."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from bot.api import Flow, Refused, Text, quoted, user_zone
from bot.assistant.reminders import wording
from bot.assistant.reminders.placing import MAX_YEARS, MIN_REPEAT_MINUTES
from bot.assistant.reminders.schedule import Schedule, zone_or_utc
from bot.assistant.reminders.table import MAX_LENGTH
from bot.assistant.reminders.tools import read_reminder
from bot.assistant.reminders.understanding import Option, Understood
from bot.assistant.texts import t
from bot.locales import clipped
from bot.runtime.time_zones.question import read_time_zone

MAX_ANSWERS = 5
_USUAL_TIMES = {
    None: ("09:00", "13:00", "18:00"),
    "morning": ("07:00", "08:00", "09:00"),
    "afternoon": ("13:00", "15:00", "17:00"),
    "evening": ("18:00", "19:00", "20:00"),
    "night": ("20:00", "21:00", "22:00"),
}
_NO_TEXT, _OTHER = "/none", "/other"


@dataclass
class Dialogue:
    """The questions about one request. Each answer is read together with all that came before."""

    flow: Flow
    request: str = ""
    text: str = ""
    """The reminder's text if the request has none, as when it replies to a message."""
    earlier: Schedule | None = None
    """The time of the reminder that is being changed."""
    _answers: list[str] = field(default_factory=list, init=False)
    _zone: str | None = field(default=None, init=False)

    def settle(self) -> Option:
        """Return the reminder that the user means, or raise `Refused`."""
        flow, moment, text = self.flow, self.flow.sent_at, clipped(self.text, MAX_LENGTH)
        self._zone = flow.call(read_time_zone)
        if self.earlier and self.request:
            self._answers.append(self.request)
        elif self.earlier:
            self._answers.append(self._ask(t("remind.new_time")))
            moment = flow.now()
        understood = self._read(moment)
        if not (understood.text or text or self.earlier):
            text = t(f"remind.{understood.kind}")[flow.user.language] if understood.kind else ""
            if not text:
                text, moment = self._ask_for_text(), flow.now()
                understood = self._read(moment)
                if understood.gap == "when":  # The answer may be a whole request.
                    self.request, text = text, ""
                    understood = self._read(moment)
        while isinstance(answer := self._clarify(understood, text), str):
            if len(self._answers) == MAX_ANSWERS:
                raise Refused(t("remind.given_up"))
            self._answers.append(answer)
            missed, understood = understood.gap == "no_time", self._read(flow.now())
            if missed and understood.gap == "no_time":
                raise Refused(t("remind.given_up"))
        return Option(answer.schedule, answer.text or text)

    def _read(self, moment: datetime) -> Understood:
        if max(map(len, [self.request, *self._answers])) > MAX_LENGTH:
            raise Refused(t("remind.too_long", limit=MAX_LENGTH))
        said = {"request": self.request, "answers": self._answers, "earlier": self.earlier}
        understood = self.flow.call(read_reminder, at=moment, zone=self._zone, **said)
        if understood.gap == "zone":
            self._zone = user_zone(self.flow).key
            return self._read(moment)
        return understood

    def _clarify(self, understood: Understood, text: str) -> Option | str:
        """Return the one option, or else what the user says to a question about the time."""
        match understood.gap:
            case None if understood.is_sure and len(understood.options) == 1:
                return understood.options[0]
            case None:
                return self._pick(understood.options, text)
            case "several":
                raise Refused(t("remind.several"))
            case "time":
                times = _USUAL_TIMES[understood.part]
                return self._ask(t("remind.ask_time"), {each: each for each in times})
            case "when":
                soon = {"in 10 minutes": t("remind.soon"), "in 1 hour": t("remind.in_an_hour")}
                return self._ask(t("remind.ask_when"), soon)
            case gap:
                return self._ask(
                    t(f"remind.ask_{gap}", minutes=MIN_REPEAT_MINUTES, years=MAX_YEARS)
                )

    def _pick(self, options: list[Option], text: str) -> Option | str:
        zone, now = zone_or_utc(self._zone), self.flow.now()
        by_key = {f"/{n}": each for n, each in enumerate(options)}
        labels = {
            key: wording.briefly(each.schedule, each.schedule.first(zone), zone, now)
            for key, each in by_key.items()
        }
        if len(options) > 1 and len({replace(x.schedule, last=None) for x in options}) == 1:
            # A phone cuts off a long label, so these show only what differs.
            ends = {key: wording.end(each.schedule, zone, now) for key, each in by_key.items()}
            answer = self._ask(t("remind.ask_how_long"), ends)
        elif len(options) > 1:
            answer = self._ask(t("remind.which"), labels)
        else:
            question = t("remind.unsure", when=labels["/0"], words=quoted(options[0].text or text))
            choices = {"/0": t("remind.right"), _OTHER: t("remind.another_time")}
            answer = self._ask(question, choices, yes="/0", no=_OTHER)
        if answer == _OTHER:
            return self._ask(t("remind.ask_when"))
        if (chosen := by_key.get(answer)) is None:
            return answer
        is_ahead = chosen.schedule.next_after(self.flow.now(), zone)
        return chosen if is_ahead else self._ask(t("remind.ask_past"))

    def _ask_for_text(self) -> str:
        answer = self._ask(t("remind.ask_text"), {_NO_TEXT: t("remind.no_text")})
        if len(answer) > MAX_LENGTH:
            raise Refused(t("remind.too_long", limit=MAX_LENGTH))
        return t("remind.timer")[self.flow.user.language] if answer == _NO_TEXT else answer.strip()

    def _ask(self, question: Text, choices: Mapping[str, Text] | None = None, **keys: str) -> str:
        return self.flow.ask(self.flow.with_reply_hint(question), choices=choices, **keys)
