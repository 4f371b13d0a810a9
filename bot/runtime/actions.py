"""Defines the actions that a policy can ask the loop to take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from bot.llm.model import ToolCall, Usage
from bot.locales import Text
from bot.store.outbox import Button, FileKind, OutgoingFile

if TYPE_CHECKING:
    from bot.runtime.dialogue.procedure import Guidance
    from bot.runtime.tools.definition import Tool

ANYTHING = r"\S"
"""This pattern matches any text that is not blank."""
MAX_BUTTONS = 3
"""Some channels show no more buttons than this."""


@dataclass(frozen=True)
class Attachment:
    """Something other than text that a person sent."""

    kind: Literal["photo", "video", "document", "voice", "contact", "other"]
    ref: str = ""
    """The channel's name for the file. A `contact` has the sender's own phone number, from `+`."""
    name: str = ""
    size: int = 0
    seconds: int = 0
    sent_as: FileKind | None = None
    """The file's form, if the kind leaves that open: a video may be an animation, for example."""
    forwarded_from: str | None = None

    @property
    def outgoing(self) -> OutgoingFile | None:
        """The same file in a message to someone else, or None if it cannot be passed on."""
        if self.kind in ("photo", "video", "document", "voice"):
            return OutgoingFile(self.sent_as or self.kind, ref=self.ref, name=self.name)
        return None

    @property
    def words(self) -> str:
        """What another person is shown in place of a file."""
        return f"📞 {self.ref}" if self.kind == "contact" else ""

    @property
    def has_speech(self) -> bool:
        return self.kind == "voice" or self.sent_as == "video_note"

    @property
    def is_kept(self) -> bool:
        """Return whether a workflow can take this. A voice note becomes text instead."""
        return self.kind not in ("voice", "other")


@dataclass(frozen=True)
class Call:
    calls: Sequence[ToolCall]
    tool: "Tool[Any] | None" = None
    """A workflow gives the tool itself. The model gives only names."""


@dataclass(frozen=True)
class Frame:
    """A frame surrounds a question with its topic, and with the ways to leave that topic."""

    above: Text | None
    below: Text | None
    buttons: Sequence[Button]


@dataclass(frozen=True)
class Ask:
    text: Text
    expects: str | None = None
    """A typed answer must contain this pattern. Without a pattern, only a button answers."""
    choices: Mapping[str, Text] = field(default_factory=dict)
    photos: bool = False
    """A photo also counts as an answer."""
    load_id: str = ""
    """The `load_id` of the workflow that asks."""
    yes: str | None = None
    """A typed "yes" picks the choice with this key."""
    no: str | None = None
    frame: Frame | None = None


@dataclass(frozen=True)
class Say:
    """Send a message, and continue the run."""

    text: Text


@dataclass(frozen=True)
class Tell:
    """Send a message to any person's private chat, and continue the run."""

    person_id: int
    text: Text


@dataclass(frozen=True)
class Sleep:
    until: datetime


@dataclass(frozen=True)
class Classify:
    """Have the model answer a question about a text with one of the choices' keys."""

    question: str
    text: str
    choices: Mapping[str, str]
    answer: str | None = None
    """The workflow's policy fills this in. It stays None if the model gave no answer."""


@dataclass(frozen=True)
class Route:
    """Continue the run as the agent's file specifies for this intent."""

    intent: str
    workflow: str | None
    confidence: float | None
    """The confidence is None if the user chose the intent."""
    private: bool = False
    builtin: bool = False
    runners_up: Sequence[str] = ()
    corrects: bool = False
    """The user has turned down the topic before this one, so its question is closed."""


@dataclass(frozen=True)
class Split:
    """Answer only the first of a message's two wishes, and then start a run for the second."""

    first: str
    second: str


@dataclass(frozen=True)
class Read:
    """Put text from documents before the user's message."""

    retrieved_text: str
    sources: Sequence[str]
    whole: Sequence[int]
    """These are the ids of the documents that `retrieved_text` holds in full."""
    notice: Text | None


@dataclass(frozen=True)
class Reply:
    """End the run."""

    text: Text | None
    markdown: bool = False
    buttons: Sequence[Button] = ()
    is_small_talk: bool = False
    unanswered: bool = False
    """The bot has no answer, so the reply only says that, or offers something else."""


Cap = Literal["steps", "seconds", "tokens", "repetition"]


@dataclass(frozen=True)
class Capped:
    """End the run at a cap, with what the model had written by then."""

    cap: Cap
    limit: float
    text: str = ""


@dataclass(frozen=True)
class Restart:
    """Start the run again, because its workflow has changed since it began."""


Action = (
    Call | Ask | Say | Tell | Sleep | Classify | Route | Split | Read | Reply | Capped | Restart
)


@dataclass(frozen=True)
class Decision:
    action: Action
    usage: Usage = field(default_factory=Usage)
    guidance: "Guidance | None" = None
    """The agent's procedure gave this guidance for the turn."""
