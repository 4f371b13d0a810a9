"""The questions of one step of /setup, each with the buttons that skip it or stop."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bot.api import Flow, Refused, Text, quoted
from bot.locales import joined
from bot.runtime.actions import MAX_BUTTONS, Attachment
from bot.runtime.dialogue import phrases
from bot.runtime.steps import FREE_TEXT_TIMEOUT
from bot.shop.setup.present import Present
from bot.shop.texts import t

SKIP, STOP, REMOVE = "/skip", "/stop", "/remove"
_WORDS = r"\w"
"""A question for any text lapses in minutes, but an owner may need longer to look something up."""


class Stopped(Exception):
    """The admin has tapped "Finish later"."""


@dataclass(frozen=True)
class Step:
    flow: Flow
    heading: Text
    now: Present
    """The settings as they were when the step began."""
    alone: bool = False
    """If true, the admin asked for only this step."""

    def headed(self, text: Text) -> Text:
        return joined([self.heading, text], "\n\n")

    def ask(
        self,
        question: Text,
        value: Text | None,
        save: Callable[[str], Text],
        *,
        removable: bool = False,
    ) -> None:
        """Ask until `save` takes the answer, or the admin skips. "Remove" saves an empty text."""
        remove = {REMOVE: t("setup.remove")} if removable and value else {}
        buttons = self._buttons(remove, t("setup.keep" if value else "setup.skip"))
        text = self.headed(
            joined([question, t("setup.now", value=value) if value else None], "\n\n")
        )
        while (answer := _meant(self.flow.ask(text, _WORDS, buttons, no=SKIP))) != SKIP:
            try:
                self.flow.say(save("" if answer == REMOVE else answer.strip()))
                return
            except Refused as refusal:
                text = joined([refusal.text, question], "\n\n")

    def require_meant(self, typed: str) -> None:
        """Have free text confirmed if it is late or reads like a remark, since customers see it."""
        is_late = self.flow.now() - self.now.at > FREE_TEXT_TIMEOUT
        if typed and (is_late or "?" in typed or phrases.is_small_talk(typed)):
            question = self.headed(t("setup.confirm", words=quoted(typed, len(typed))))
            buttons = {"yes": t("setup.yes"), "no": t("setup.no")}
            if self.flow.choose(question, buttons, yes="yes", no="no") == "no":
                raise Refused(t("country.unchanged"))

    def choose(self, question: Text, choices: Mapping[str, Text]) -> str:
        buttons = self._buttons(choices, t("setup.skip"))
        return _meant(self.flow.choose(question, buttons))

    def ask_for_file(
        self, question: Text, choices: Mapping[str, Text] | None = None, skip: Text | None = None
    ) -> Attachment | str:
        """Return the document that the admin sends, or the key of the button that they tap."""
        text, buttons = self.headed(question), self._buttons(choices or {}, skip or t("setup.skip"))
        while True:
            known = len(self.flow.said.files)
            answer = _meant(self.flow.collect(text, buttons, no=SKIP)[0])
            if answer in buttons:
                return answer
            # A file that is sent a second time is not listed twice.
            files = self.flow.said.files[known if answer else -1 :]
            if files and files[-1].kind == "document":
                return files[-1]
            text = t("setup.as_file")

    def _buttons(self, own: Mapping[str, Text], skip: Text) -> dict[str, Text]:
        stop = {} if self.alone else {STOP: t("setup.stop")}
        return dict([*{**own, SKIP: skip, **stop}.items()][:MAX_BUTTONS])


def _meant(answer: str) -> str:
    """Return the answer, or `SKIP` for a typed "next". Raise `Stopped` for "Finish later"."""

    def says(name: str) -> bool:
        return bool(re.fullmatch(rf"(?i)\W*{t.any_word(name)}\W*", answer))

    if answer == STOP or says("setup_stop"):
        raise Stopped
    return SKIP if says("setup_skip") else answer
