"""Proof of single orders, unclear payment data, rights at delivery, and a record of restores.

`downgrade` lets the bot erase a person from an older backup and leave it in its own format.
"""

from decimal import Decimal

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
BATCH = 500


def new_columns() -> list[tuple[str, sa.Column]]:
    return [
        ("people", sa.Column("forgotten_at", sa.DateTime())),
        ("chats", sa.Column("cards_admin_id", INTEGER)),
        ("runs", sa.Column("subject_id", INTEGER)),
        ("outbox", sa.Column("admins_only", sa.Boolean(), nullable=False, server_default="0")),
        ("orders", sa.Column("splittable", sa.Boolean(), nullable=False, server_default="1")),
        ("orders", sa.Column("returned", sa.Text(), nullable=False, server_default="0")),
        ("orders", sa.Column("unclear_status", sa.Text())),
        ("orders", sa.Column("unclear_cell", sa.Text())),
    ]


def upgrade() -> None:
    for table, column in new_columns():
        op.add_column(table, column)
    op.create_table(
        "restores",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("restored_at", sa.DateTime(), nullable=False),
        sa.Column("lost_since", sa.DateTime()),
        sa.Column("missing_services", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_restores")),
    )
    proved = _person_and_order(
        "proved_orders",
        sa.Column("email", sa.Text(), nullable=False),
    )
    _person_and_order(
        "delayed_requests",
        sa.Column("asked_at", sa.DateTime(), nullable=False),
        sa.Column("unlocked_at", sa.DateTime()),
    )
    op.create_index(op.f("ix_proved_orders_order_id"), "proved_orders", ["order_id"])
    _mark_admins_messages()
    _mark_unsplittable_orders()
    op.bulk_insert(proved, _proofs())


def downgrade() -> None:
    for table in "restores", "proved_orders", "delayed_requests":
        op.drop_table(table)
    for table, column in new_columns():
        op.drop_column(table, column.name)


def _person_and_order(name: str, *columns: sa.Column) -> sa.Table:
    return op.create_table(
        name,
        sa.Column("person_id", INTEGER, nullable=False),
        sa.Column("order_id", sa.Text(), nullable=False),
        *columns,
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name=op.f(f"fk_{name}_person_id")),
        sa.PrimaryKeyConstraint("person_id", "order_id", name=op.f(f"pk_{name}")),
    )


def _mark_admins_messages() -> None:
    """Mark each message that is about another person, or that a group got as the admins' group."""
    op.execute("""
        UPDATE outbox SET admins_only = true WHERE EXISTS (
            SELECT 1 FROM chats WHERE chats.id = outbox.chat_id AND (
                chats.private AND outbox.person_id <> chats.address
                OR chats.takes_cards AND outbox.person_id IS NOT NULL
                OR outbox.tag LIKE 'card:%'
                OR outbox.tag LIKE 'handoff:%' AND outbox.tag NOT LIKE '%user'
                OR CAST(outbox.enclosure AS text) LIKE '%"path": "refunds.csv"%'))""")


def _mark_unsplittable_orders() -> None:
    """Items were stored at list price, so they are right only where they add up to the total."""
    orders = sa.table(
        "orders",
        *map(sa.column, ("id", "total", "shipping")),
        sa.column("items", sa.JSON),
        sa.column("splittable", sa.Boolean),
    )
    uneven = [
        number
        for number, total, shipping, items, _ in op.get_bind().execute(sa.select(orders))
        if items and not _add_up(items, Decimal(total) - Decimal(shipping))
    ]
    for start in range(0, len(uneven), BATCH):
        batch = orders.c.id.in_(uneven[start : start + BATCH])
        op.execute(orders.update().where(batch).values(splittable=False))


def _add_up(items: list[dict], goods: Decimal) -> bool:
    """Namesakes at different prices do not count, since a return names only one of them."""
    prices = {(item["name"], Decimal(item["price"])) for item in items}
    listed = sum(Decimal(item["price"]) * item["quantity"] for item in items)
    return listed == goods and len(prices) == len(dict(prices))


def _proofs() -> list[dict[str, object]]:
    """Find the orders that each person proved, asked a refund for, or is being asked about."""
    connection = op.get_bind()
    named = set(connection.execute(sa.text("SELECT person_id, lower(order_id) FROM refunds")).all())
    calls = sa.text("""
        SELECT person_id, runs.state, choice, result FROM steps JOIN runs ON runs.id = run_id
        WHERE kind = 'call' AND CAST(result AS text) IN ('"proved"', 'true')""")
    for person_id, state, call, _ in connection.execute(calls.columns(choice=sa.JSON)):
        waiting = call["name"] == "is_my_order" and state in ("asking", "ready")
        if waiting or call["name"] == "prove_order":
            named.add((person_id, str(call["arguments"]["order"]).lower()))
    owned = sa.text("""
        SELECT person_id, orders.id, orders.email FROM customers
        JOIN orders ON orders.email = customers.email""")
    return [
        {"person_id": person_id, "order_id": number, "email": email}
        for person_id, number, email in connection.execute(owned)
        if (person_id, number.lower()) in named
    ]
