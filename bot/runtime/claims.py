"""Takes out of a model's reply each claim of an act, such as "I'll remind you".

When an agent's trigger acts, code writes the reply. So the model's own claim is always false.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from bot.llm.model import Listener, Progress, Writing
from bot.locales import joined, localize, t
from bot.runtime import triggers
from bot.runtime.actions import Action, Capped, Reply
from bot.runtime.agents.schema import FORGET, REMEMBER
from bot.runtime.workflows.definition import Button, Workflow
from bot.store.tables import Run

KINDS = {"cancel": "reminders", "remind": "remind", "forget": FORGET, "remember": REMEMBER}
"""Each kind of claim has a word list, and a workflow that could make the claim true."""
_OFFERED = {workflow: kind for kind, workflow in KINDS.items() if kind != "cancel"}
OTHER = "other"
MIN_WORDS_LEFT = 15
"""A shorter remainder, such as "Sure! Anything else?", would only go on implying the act."""
_SENTENCE = re.compile(r"(?s).+?(?:[.!?]+\s+|\n+|\Z)")


def corrected(
    action: Action, run: Run, workflows: Mapping[str, Workflow], missed: str | None
) -> Action:
    """Return the model's reply without its claims, and with a note that nothing was done.

    If one of the agent's `workflows` could do what was claimed, a button offers to start it.
    If the message may have asked for the workflow `missed`, any reply gets the note and the button,
    because a model can agree in words that no list has.
    """
    if not (isinstance(action, Reply | Capped) and isinstance(action.text, str)):
        return action
    words = triggers.own_words(run.input_text)
    may_imply_act = _goes_along_with_act(words, action.text)
    claimed = _kind(action.text) or (OTHER if may_imply_act else None)
    if (kind := claimed or _OFFERED.get(missed or "")) is None:
        return action
    suspect = ["done"] if may_imply_act else []
    if missed:
        suspect.append("own_doing")
    if triggers.is_about_text(words):  # The claim may belong to a letter or a translation.
        text, kind = action.text, OTHER if claimed else kind
    else:
        text = _without_claims(action.text, suspect)
        if (claimed or text != action.text.strip()) and len(text.split()) < MIN_WORDS_LEFT:
            text = ""
    if KINDS.get(kind) not in workflows:
        kind = OTHER
    language = run.chat.language
    text = localize(joined([text or None, t(f"claim.{kind}")], "\n\n"), language)
    if isinstance(action, Capped) or kind == OTHER or run.continues or not words.strip("_\n"):
        return replace(action, text=text)
    goal = run.input_text if kind in ("remind", "remember") else ""
    button = Button(t(f"claim.{kind}_button"), workflows[KINDS[kind]], goal)
    return replace(action, text=text, buttons=[button.only_for(run.person_id)])


def hidden(listen: Listener) -> Listener:
    """Wrap a listener so that a draft stops growing at its first claim."""
    has_claimed, checked = False, 0

    def listen_until_claim(progress: Progress) -> None:
        nonlocal has_claimed, checked
        if isinstance(progress, Writing):
            has_claimed = has_claimed or _kind(progress.text[max(0, checked - 200) :]) is not None
            checked = len(progress.text)
        if not has_claimed:
            listen(progress)

    return listen_until_claim


def _kind(text: str) -> str | None:
    statements = (x for x in _SENTENCE.findall(triggers.unquoted(text)) if "?" not in x)
    stated = "".join(statements).replace("*", "")
    claimed = (x for x in (*KINDS, OTHER) if triggers.has(stated, triggers.word(f"claims_{x}")))
    return next(claimed, None)


def _goes_along_with_act(request: str, reply: str) -> bool:
    """Return whether the user asked for an act, such as a booking, and the reply does not decline.

    Such a reply can claim the act in any words, such as "Your table is booked".
    """
    is_act = triggers.opening(request, triggers.word("acts"))
    return bool(is_act) and not triggers.has(triggers.unquoted(reply), triggers.word("declining"))


def _without_claims(text: str, suspect: list[str]) -> str:
    """Remove each claim, and each statement that has a word from one of the `suspect` lists."""

    def is_claim(sentence: str) -> bool:
        is_suspect = any(triggers.has(sentence, triggers.word(name)) for name in suspect)
        return (is_suspect and "?" not in sentence) or _kind(sentence) is not None

    sentences = _SENTENCE.finditer(triggers.unquoted(text))
    return "".join(text[x.start() : x.end()] for x in sentences if not is_claim(x[0])).strip()
