"""Lists what waits for the staff, in the order in which they should take it."""

from enum import IntEnum, auto
from typing import Literal, NamedTuple

from sqlalchemy import select

from bot.chat import access
from bot.runtime import approvals
from bot.store.database import Tx
from bot.store.tables import Approval, Handoff, Person, Verdict

Kind = Literal["approval", "handoff", "access"]
Row = Approval | Handoff | Person
TABLES: dict[Kind, type[Row]] = {"approval": Approval, "handoff": Handoff, "access": Person}


class Group(IntEnum):
    URGENT = auto()
    WAITING = auto()
    """A customer waits for a decision or an answer."""
    ACCESS = auto()
    TASK = auto()
    """A task can wait for weeks, as for returned goods, so its age does not put it first."""
    ANSWERED = auto()
    UNDER_WAY = auto()


class Item(NamedTuple):
    """Items sort by their fields, so urgent ones come first, and then the oldest."""

    group: Group
    since: float
    """When the wait began, as a POSIX time. It is 0 if that is not recorded."""
    kind: Kind
    id: int
    taken_by: int | None = None

    @property
    def place(self) -> tuple[int, float, str, int]:
        return self.group, self.since, self.kind, self.id

    @property
    def label(self) -> str:
        """Items with the same label are counted together, and have the same mark in the list."""
        return self.kind if self.group == Group.WAITING else self.group.name.lower()

    @property
    def needs_action(self) -> bool:
        return self.group < Group.ANSWERED


_APPROVALS = select(
    Approval.id,
    Approval.created_at,
    Approval.taken_by,
    Approval.card["urgent"].as_boolean(),
    Approval.card["choices"].as_string() != "{}",
).filter_by(verdict=Verdict.PENDING)
_HANDOFFS = select(Handoff.id, Handoff.since, Handoff.taken_by, Handoff.unanswered)


async def waiting(tx: Tx, *, with_access: bool) -> list[Item]:
    """Return every item, sorted. Only a few columns are read, since there may be thousands."""
    items = []
    for number, since, taker, is_urgent, is_task in await tx.execute(_APPROVALS):
        group = Group.URGENT if is_urgent else Group.TASK if is_task else Group.WAITING
        items.append(Item(group, since.timestamp(), "approval", number, taker))
    for number, since, taker, is_unanswered in await tx.execute(_HANDOFFS):
        group = Group.WAITING if is_unanswered else Group.ANSWERED
        items.append(Item(group, since.timestamp(), "handoff", number, taker))
    for slow in await approvals.awaiting_retry(tx):
        items.append(Item(Group.UNDER_WAY, slow.created_at.timestamp(), "approval", slow.id))
    if with_access:
        items += [Item(Group.ACCESS, 0, "access", x.id) for x in await access.access_requests(tx)]
    return sorted(items, key=lambda item: item.place)


async def row_of(tx: Tx, item: Item) -> Row:
    return await tx.get_one(TABLES[item.kind], item.id)
