"""The shop's tables, except those of `cases/` and `mail/`. A change here needs a migration."""

from bot.shop.tables.amount import Amount
from bot.shop.tables.notices import Notice
from bot.shop.tables.orders import ORDERS, Order
from bot.shop.tables.proofs import (
    CustomerEmail,
    DelayedRequest,
    ErasedProof,
    ProvedOrder,
    VerificationAttempt,
)
from bot.shop.tables.refunds import DISCOUNT, Refund, RefundEvent, RefundStage, Status

__all__ = [
    "DISCOUNT",
    "ORDERS",
    "Amount",
    "CustomerEmail",
    "DelayedRequest",
    "ErasedProof",
    "Notice",
    "Order",
    "ProvedOrder",
    "Refund",
    "RefundEvent",
    "RefundStage",
    "Status",
    "VerificationAttempt",
]
