"""The tables and columns of the admins' inbox, staff and reports."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_limits()
    _add_receipts()
    _add_reports()


def downgrade() -> None:
    _drop_reports()
    _drop_receipts()
    _drop_limits()


def _add_receipts() -> None:
    op.add_column("outbox", sa.Column("held_until", sa.DateTime()))
    op.add_column("outbox", sa.Column("receipt", sa.JSON()))


def _drop_receipts() -> None:
    op.drop_column("outbox", "receipt")
    op.drop_column("outbox", "held_until")


def _add_limits() -> None:
    op.add_column("people", sa.Column("limits", sa.JSON()))


def _drop_limits() -> None:
    op.execute("UPDATE people SET role = 'member' WHERE role = 'staff'")
    op.execute("DELETE FROM invitations WHERE role = 'staff'")
    op.drop_column("people", "limits")


def _add_reports() -> None:
    op.add_column("orders", sa.Column("country", sa.Text()))
    op.add_column("orders", sa.Column("tax", sa.Text()))
    op.add_column(
        "orders", sa.Column("one_tax_rate", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_table(
        "handoff_waits",
        sa.Column("id", INTEGER, autoincrement=False, nullable=False),
        sa.Column("person_id", INTEGER, nullable=False),
        sa.Column("run_id", INTEGER, nullable=False),
        sa.Column("began_at", sa.DateTime(), nullable=False),
        sa.Column("answered_at", sa.DateTime()),
        sa.ForeignKeyConstraint(
            ["person_id"], ["people.id"], name=op.f("fk_handoff_waits_person_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_handoff_waits")),
    )
    op.create_index(op.f("ix_handoff_waits_person_id"), "handoff_waits", ["person_id"])


def _drop_reports() -> None:
    op.drop_table("handoff_waits")
    for name in "one_tax_rate", "tax", "country":
        op.drop_column("orders", name)
