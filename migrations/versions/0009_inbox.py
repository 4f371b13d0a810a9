"""The tables and columns of the admins' inbox, staff and reports."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
HANDOFF_COLUMNS = {
    "taken_by": INTEGER,
    "note": sa.JSON(),
    "log": sa.JSON(),
    "run_ids": sa.JSON(),
    "faq_folder": sa.Text(),
    "suggestion": sa.JSON(),
}


def upgrade() -> None:
    _add_inbox()
    _add_limits()
    _add_receipts()
    _add_reports()


def downgrade() -> None:
    _drop_reports()
    _drop_receipts()
    _drop_limits()
    _drop_inbox()


def _add_inbox() -> None:
    now = datetime.now(UTC).replace(tzinfo=None)
    op.add_column("approvals", sa.Column("taken_by", INTEGER))
    for name, kind in HANDOFF_COLUMNS.items():
        op.add_column("handoffs", sa.Column(name, kind))
    required = {
        "since": (sa.DateTime(), f"{now:%F %T}"),
        "needs_search": (sa.Boolean(), sa.false()),
    }
    for name, (kind, default) in required.items():
        op.add_column("handoffs", sa.Column(name, kind, nullable=False, server_default=default))
    quiet = sa.text(
        "INSERT INTO timers (kind, subject_id, due_at) "
        "SELECT 'handoff_quiet', id, :due FROM handoffs WHERE NOT unanswered"
    )
    op.execute(quiet.bindparams(sa.bindparam("due", now + timedelta(days=1), sa.DateTime())))
    op.create_table(
        "faq_entries",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("replaces", sa.Text()),
        sa.Column("is_draft", sa.Boolean(), nullable=False),
        sa.Column("person_id", INTEGER),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_faq_entries"),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name="fk_faq_entries_person_id"),
        sqlite_autoincrement=True,
    )


def _drop_inbox() -> None:
    op.drop_table("faq_entries")
    op.execute("DELETE FROM timers WHERE kind = 'handoff_quiet'")
    for name in "since", "needs_search", *HANDOFF_COLUMNS:
        op.drop_column("handoffs", name)
    op.drop_column("approvals", "taken_by")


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
