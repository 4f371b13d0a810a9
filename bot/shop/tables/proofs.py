"""These tables record who has proved an order theirs, and who has tried to."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, delete, select
from sqlalchemy.orm import Mapped, mapped_column

from bot.clock import now
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.user_data import ErasureScope, HoldsUserData


class CustomerEmail(Base, HoldsUserData):
    """An email address that a person has given, with one of its orders."""

    __tablename__ = "customers"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    email: Mapped[str] = mapped_column(primary_key=True)
    proof: Mapped[str]
    """`code` proves every order of the address. With `email` or `phone`, each order needs a
    `ProvedOrder`.
    """

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        theirs = select(cls.email).filter_by(person_id=person_id)
        return {"emails": list(await tx.scalars(theirs))}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).filter_by(person_id=scope.person_id))


class ProvedOrder(Base, HoldsUserData):
    """An order whose number and email a person has typed. A parcel label shows both."""

    __tablename__ = "proved_orders"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    order_id: Mapped[str] = mapped_column(primary_key=True, index=True)
    email: Mapped[str]
    """The order's address, or else its phone number. The proof ends if an import changes it."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        theirs = select(cls.order_id).filter_by(person_id=person_id)
        return {"orders": list(await tx.scalars(theirs))}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        theirs = select(cls.order_id).filter_by(person_id=scope.person_id)
        for order_id in list(await tx.scalars(theirs)):
            await tx.merge(ErasedProof(order_id=order_id))
        await tx.execute(delete(cls).filter_by(person_id=scope.person_id))


class ErasedProof(Base):
    """Somebody proved this order and then used /forget. The row does not say who."""

    __tablename__ = "erased_proofs"

    order_id: Mapped[str] = mapped_column(primary_key=True)


class DelayedRequest(Base, HoldsUserData):
    """This row keeps the date on which a buyer asked for a refund that the bot could not quote."""

    __tablename__ = "delayed_requests"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), primary_key=True)
    order_id: Mapped[str] = mapped_column(primary_key=True)
    asked_at: Mapped[datetime]
    unlocked_at: Mapped[datetime | None]
    """The time at which an admin exempted this person from the order's limit on attempts."""

    @classmethod
    async def export(cls, tx: Tx, person_id: int) -> dict[str, Any]:
        """Export nothing, because a row would tell a guesser that their attempt had matched."""
        return {}

    @classmethod
    async def erase(cls, tx: Tx, scope: ErasureScope) -> None:
        await tx.execute(delete(cls).where(scope.covers(cls.person_id, cls.asked_at)))


class VerificationAttempt(Base):
    """An attempt to prove ownership of an order that has not succeeded yet.

    The row is kept for a day, even after /forget. Otherwise /forget would reset a guesser's limit.
    """

    __tablename__ = "ownership_attempts"

    key: Mapped[str] = mapped_column(primary_key=True)
    person_id: Mapped[int] = mapped_column(ForeignKey("people.id"), index=True)
    order_id: Mapped[str] = mapped_column(index=True)
    """The number as typed, in lower case. An order that does not exist has the same limit."""
    code: Mapped[str | None]
    """The code that was emailed, then its address's digest, which the first release left out."""
    at: Mapped[datetime] = mapped_column(default=now, index=True)
