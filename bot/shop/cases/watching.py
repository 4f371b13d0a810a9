"""Warning on a waiting case's card once its order has changed, before an admin acts on it."""

from pathlib import Path

from sqlalchemy import select

from bot.api import Text, Verdict
from bot.locales import joined
from bot.runtime.approvals import cards
from bot.runtime.steps import CallStep
from bot.shop.cases.card import Request
from bot.shop.cases.conditions import OrderState
from bot.shop.cases.table import Case
from bot.shop.orders import card_lines
from bot.shop.tables import Order
from bot.shop.texts import t
from bot.store.database import Database, Tx
from bot.store.tables import Approval, Step


async def update_cards(db: Database, home: Path) -> None:
    """Add or remove the line that says why an approval would cancel the case."""
    async with db.read() as tx:
        if not await _outdated(tx, home):
            return
    async with db.write() as tx:
        for approval, details in await _outdated(tx, home):
            approval.card = approval.card | {"details": details}
            await cards.update(tx, approval)


async def _outdated(tx: Tx, home: Path) -> list[tuple[Approval, Text]]:
    """Return the waiting cases' approvals whose details must change, with the new details."""
    cases = select(Case, Order, Step, Approval).join(Order, Order.id == Case.order_id)
    cases = cases.join(Step, Step.key == Case.key).join(Approval, Approval.step_id == Step.id)
    waiting = Case.status == Verdict.PENDING, Approval.verdict == Verdict.PENDING
    found: list[tuple[Approval, Text]] = []
    for case, order, step, approval in (await tx.execute(cases.where(*waiting))).all():
        conditions = Request.model_validate(CallStep.of(step).arguments["request"]).conditions
        obstacle = (await OrderState.of(tx, home, order)).obstacle(conditions, case)
        changes = joined([obstacle, t("card.now_cancels")], " ") if obstacle else None
        details = card_lines.with_changes(approval.card["details"], changes)
        if details != approval.card["details"]:
            found.append((approval, details))
    return found
