"""An approved refund whose order has changed since. Nothing is paid until an admin has said.

A refund made in the shop's dashboard is only a sum, so code cannot tell whether it is this one.
"""

from dataclasses import dataclass
from decimal import Decimal

from bot.shop.refunds import ledger
from bot.shop.refunds.quotes import Account
from bot.shop.tables import Order, Refund, Stage, Status
from bot.store.database import Tx

UNPAID = (Stage.GOODS, Stage.DUE, Stage.FAILED)


@dataclass(frozen=True)
class Doubt:
    refund: Refund
    account: Account
    """Without this refund, and taking all that was refunded elsewhere to be something else."""

    @classmethod
    async def of(cls, tx: Tx, refund: Refund) -> "Doubt":
        order = await tx.get_one(Order, refund.order_id)
        others = [each for each in await ledger.of_order(tx, order.id) if each is not refund]
        outside = max(refund.elsewhere, ledger.unexplained(order, others))
        return cls(refund, Account(order, others, outside))

    @property
    def grown(self) -> Decimal:
        """What was refunded elsewhere since the request."""
        return self.account.elsewhere - self.refund.elsewhere

    @property
    def due(self) -> Decimal:
        return self.account.allows(self.refund)

    @property
    def unclear(self) -> str:
        """The order's unclear data, unless an admin has read it and said to go ahead."""
        confirmed, unclear = ledger.latest(self.refund, "confirmed"), self.account.order.unclear
        return "" if confirmed and confirmed.note == unclear else unclear

    def stop_if_unsafe(self) -> None:
        refund = self.refund
        if refund.stage in UNPAID and (self.grown or self.unclear or refund.amount > self.due):
            refund.status, refund.doubted, refund.gateway = Status.APPROVED, True, None
            ledger.enter(refund, "doubted")

    def as_another(self) -> None:
        self.refund.doubted, self.refund.elsewhere = False, self.account.elsewhere

    def as_this(self, by: str | None) -> None:
        rest = max(self.account.elsewhere - self.refund.amount, Decimal(0))
        for other in self.account.refunds:
            other.elsewhere = min(other.elsewhere, rest)
        self.refund.doubted, self.refund.elsewhere = False, rest
        ledger.enter(self.refund, "matched", by)
