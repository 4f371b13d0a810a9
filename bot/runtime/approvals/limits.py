"""Decides which requests staff may approve. An admin may approve any."""

from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from bot.locales import Text, joined, t
from bot.runtime.tools.definition import Cost
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Approval, Person

_COST: TypeAdapter[Cost | None] = TypeAdapter(Cost | None)


def stored(cost: Cost | None) -> dict[str, Any]:
    """Return a cost as it is kept on a card."""
    return {"cost": _COST.dump_python(cost, mode="json")}


def allows(person: Person, approval: Approval) -> bool:
    """Return whether the person's role and limit cover the cost that is on the card."""
    if person.is_admin:
        return True
    cost = _COST.validate_python(approval.card.get("cost"))
    if cost is None or not person.is_staff or person.id in (approval.person_id, *cost.customers):
        return False
    return cost.amount <= Decimal((person.limits or {}).get(cost.currency, 0))


async def who_can_approve(tx: Tx, approval: Approval) -> Text | None:
    """Return the card's line that names who can approve it, unless everyone who reads it can."""
    staff = [person for person in await people.staff(tx) if not person.is_admin]
    able = [people.named(person) for person in staff if allows(person, approval)]
    if len(able) == len(staff):
        return None
    return t("card.admins_or", who=joined(able, ", ")) if able else t("card.admins_only")
