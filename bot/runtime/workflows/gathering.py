"""Takes a user's messages and files until they are done, for any workflow."""

from dataclasses import dataclass

from bot.locales import Text, t
from bot.runtime.actions import Attachment
from bot.runtime.approvals.cards import MAX_FILES, MAX_MESSAGES
from bot.runtime.workflows.flow import Flow

DONE = "/done"


@dataclass(frozen=True)
class Gathered:
    """This is what the user sent in answer. `flow.said` and the request's card have it too."""

    words: str
    """The messages and captions, one to a line."""
    files: tuple[Attachment, ...]


def gather(flow: Flow, question: Text, *, once: bool = False, done: Text | None = None) -> Gathered:
    """Take messages, photos, videos and documents until the user taps Done.

    `done` is another label for that button at the first question, such as "I have no photo". With
    `once`, the first message ends the gathering. So does reaching what one card can hold.
    """
    messages: list[str] = []
    known, label = len(flow.said.files), done or t("gather.done")
    yes = None  # At the first question, "yes" says that something will follow.
    while (answer := flow.collect(question, {DONE: label}, yes=yes, no=DONE)[0]) != DONE:
        messages += filter(None, [answer.strip()])
        if once:
            break
        if len(messages) == MAX_MESSAGES or len(flow.said.files) >= MAX_FILES:
            flow.say(t("gather.full", messages=MAX_MESSAGES, files=MAX_FILES))
            break
        question, label, yes = t("gather.noted"), t("gather.done"), DONE
    return Gathered("\n".join(messages), flow.said.files[known:])
