"""The bot's own tables. A change here needs a migration."""

from bot.store.tables.conversations import Conversation, Document, Example, Fact, HistoryMessage
from bot.store.tables.faq import SavedEntry
from bot.store.tables.files import StoredFile
from bot.store.tables.handoffs import Handoff, HandoffLine, HandoffWait
from bot.store.tables.mailbox import ChannelHeartbeat, Incoming, Outgoing
from bot.store.tables.outages import EndedOutage, Outage
from bot.store.tables.people import Chat, Disclosure, Erasure, Invitation, Person, Role
from bot.store.tables.restores import Restore
from bot.store.tables.risky_work import RiskyWork
from bot.store.tables.runs import (
    RUNNABLE,
    UNFINISHED,
    Approval,
    Run,
    RunState,
    Step,
    StepKind,
    StepState,
    Verdict,
)
from bot.store.tables.timers import Timer
from bot.store.tables.visitors import Visitor, WebMessage

__all__ = [
    "RUNNABLE",
    "UNFINISHED",
    "Approval",
    "ChannelHeartbeat",
    "Chat",
    "Conversation",
    "Disclosure",
    "Document",
    "EndedOutage",
    "Erasure",
    "Example",
    "Fact",
    "Handoff",
    "HandoffLine",
    "HandoffWait",
    "HistoryMessage",
    "Incoming",
    "Invitation",
    "Outage",
    "Outgoing",
    "Person",
    "Restore",
    "RiskyWork",
    "Role",
    "Run",
    "RunState",
    "SavedEntry",
    "Step",
    "StepKind",
    "StepState",
    "StoredFile",
    "Timer",
    "Verdict",
    "Visitor",
    "WebMessage",
]
