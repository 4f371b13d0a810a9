"""The tables and columns of the support desk."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
ORDER_COLUMNS = {
    "phone": sa.Text(),
    "carrier": sa.Text(),
    "tracking_number": sa.Text(),
    "tracking_url": sa.Text(),
    "expected_on": sa.Date(),
    "split": sa.JSON(),
}
ORDER_FLAGS = ("partly_shipped", "arrived")


def upgrade() -> None:
    _add_tracking()
    _add_cases()
    _add_returns()
    _add_what_was_said()


def downgrade() -> None:
    _drop_what_was_said()
    _drop_returns()
    _drop_cases()
    _drop_tracking()


def _add_tracking() -> None:
    for name, kind in ORDER_COLUMNS.items():
        op.add_column("orders", sa.Column(name, kind))
    for name in ORDER_FLAGS:
        op.add_column(
            "orders", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )


def _drop_tracking() -> None:
    for name in *ORDER_FLAGS, *ORDER_COLUMNS:
        op.drop_column("orders", name)


def _add_what_was_said() -> None:
    op.add_column("runs", sa.Column("said", sa.JSON()))
    op.add_column("runs", sa.Column("next_wish", sa.Text()))


def _drop_what_was_said() -> None:
    op.drop_column("runs", "next_wish")
    op.drop_column("runs", "said")


def _add_cases() -> None:
    op.add_column("orders", sa.Column("replacements", sa.JSON()))
    op.create_table(
        "cases",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("title", sa.JSON(), nullable=False),
        sa.Column("person_id", INTEGER, nullable=False),
        sa.Column("order_id", sa.Text()),
        sa.Column("items", sa.JSON(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("parcels_delivered", INTEGER, nullable=False),
        sa.Column("external_refunded", sa.Text(), nullable=False),
        sa.Column("requested_at", sa.DateTime(), nullable=False),
        sa.Column("closed_at", sa.DateTime()),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name=op.f("fk_cases_person_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cases")),
        sa.UniqueConstraint("key", name=op.f("uq_cases_key")),
        sqlite_autoincrement=True,
    )
    for column in "person_id", "order_id":
        op.create_index(op.f(f"ix_cases_{column}"), "cases", [column])


def _drop_cases() -> None:
    op.drop_table("cases")
    op.drop_column("orders", "replacements")


def _add_returns() -> None:
    op.add_column("refunds", sa.Column("fee", sa.Text(), nullable=False, server_default="0"))
    for name in "unsent", "cancels":
        flag = sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        op.add_column("refunds", flag)
    for name in "send_by", "pay_by":
        op.add_column("refunds", sa.Column(name, sa.Date()))
    op.add_column("refunds", sa.Column("parcels_delivered", INTEGER))
    op.execute(
        "UPDATE refunds SET unsent = true "
        "WHERE status IN ('pending', 'approved', 'failed') AND NOT claim AND order_id IN ("
        "SELECT id FROM orders WHERE shipped_on IS NULL AND delivered_on IS NULL AND NOT fulfilled)"
    )
    op.add_column("chats", sa.Column("disclosure", sa.Text()))
    op.create_table("notices", sa.Column("name", sa.Text(), primary_key=True))


def _drop_returns() -> None:
    op.drop_table("notices")
    op.drop_column("chats", "disclosure")
    for name in "fee", "unsent", "cancels", "send_by", "pay_by", "parcels_delivered":
        op.drop_column("refunds", name)
