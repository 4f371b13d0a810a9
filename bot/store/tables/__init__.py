"""The bot's own tables. A change here needs a migration."""

from bot.store.tables.conversations import Conversation, Document, Example, Fact, Line
from bot.store.tables.mailbox import Contact, Incoming, Outgoing
from bot.store.tables.people import Chat, Erasure, Handoff, Invitation, Person, Role
from bot.store.tables.restores import Restore
from bot.store.tables.runs import (
    LIVE,
    UNFINISHED,
    Approval,
    Run,
    RunState,
    Step,
    StepState,
    Verdict,
)

__all__ = [
    "LIVE",
    "UNFINISHED",
    "Approval",
    "Chat",
    "Contact",
    "Conversation",
    "Document",
    "Erasure",
    "Example",
    "Fact",
    "Handoff",
    "Incoming",
    "Invitation",
    "Line",
    "Outgoing",
    "Person",
    "Restore",
    "Role",
    "Run",
    "RunState",
    "Step",
    "StepState",
    "Verdict",
]
