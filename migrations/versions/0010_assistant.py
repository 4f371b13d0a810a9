"""The tables and columns of reminders and the assistant."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_time_zones()
    _add_reminders()


def downgrade() -> None:
    _drop_reminders()
    _drop_time_zones()


def _add_reminders() -> None:
    op.create_table(
        "reminders",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("person_id", INTEGER, nullable=False),
        sa.Column("chat_id", INTEGER, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("rule", sa.JSON(), nullable=False),
        sa.Column("due_at", sa.DateTime()),
        sa.Column("last_due_at", sa.DateTime()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name=op.f("fk_reminders_person_id")),
        sa.ForeignKeyConstraint(["chat_id"], ["chats.id"], name=op.f("fk_reminders_chat_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_reminders")),
        sa.UniqueConstraint("key", name=op.f("uq_reminders_key")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_reminders_person_id"), "reminders", ["person_id"])


def _drop_reminders() -> None:
    op.drop_table("reminders")


def _add_time_zones() -> None:
    op.add_column("people", sa.Column("time_zone", sa.Text()))


def _drop_time_zones() -> None:
    op.drop_column("people", "time_zone")
