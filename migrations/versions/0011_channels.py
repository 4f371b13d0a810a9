"""The tables and columns of the channels beyond Telegram, and Shopify's confirmation numbers."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_files()
    _add_adapting()
    _add_web()
    _add_handoff_lines()
    op.add_column("orders", sa.Column("confirmation", sa.Text()))
    op.create_index(op.f("ix_orders_confirmation"), "orders", ["confirmation"])


def downgrade() -> None:
    op.drop_index(op.f("ix_orders_confirmation"), "orders")
    op.drop_column("orders", "confirmation")
    op.drop_table("handoff_lines")
    _drop_web()
    _drop_adapting()
    _drop_files()


def _add_files() -> None:
    op.create_table(
        "files",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("ref", sa.Text(), nullable=False),
        sa.Column("person_id", INTEGER, nullable=False),
        sa.Column("incoming", sa.Boolean(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", INTEGER, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"], name=op.f("fk_files_person_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_files")),
        sa.UniqueConstraint("ref", "person_id", name=op.f("uq_files_ref_person_id")),
    )
    op.create_index(op.f("ix_files_person_id"), "files", ["person_id"])
    op.create_index(op.f("ix_files_created_at"), "files", ["created_at"])


def _drop_files() -> None:
    op.drop_table("files")


def _add_adapting() -> None:
    op.add_column("chats", sa.Column("numbered", sa.JSON()))
    op.add_column("chats", sa.Column("reply_until", sa.DateTime()))
    op.add_column("outbox", sa.Column("news_revision", INTEGER))


def _drop_adapting() -> None:
    op.drop_column("outbox", "news_revision")
    op.drop_column("chats", "reply_until")
    op.drop_column("chats", "numbered")


def _add_web() -> None:
    op.create_table(
        "web_visitors",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("person_id", INTEGER, nullable=False),
        sa.Column("token_digest", sa.Text(), nullable=False),
        sa.Column("read_id", INTEGER, nullable=False),
        sa.Column("reported_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(
            ["person_id"], ["people.id"], name=op.f("fk_web_visitors_person_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_web_visitors")),
        sa.UniqueConstraint("person_id", name=op.f("uq_web_visitors_person_id")),
        sa.UniqueConstraint("token_digest", name=op.f("uq_web_visitors_token_digest")),
    )
    op.create_table(
        "web_messages",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("visitor_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("revision", INTEGER, nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.Column("file_ref", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["visitor_id"], ["web_visitors.id"], name=op.f("fk_web_messages_visitor_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_web_messages")),
        sa.UniqueConstraint("visitor_id", "key", name=op.f("uq_web_messages_visitor_id_key")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_web_messages_created_at"), "web_messages", ["created_at"])


def _drop_web() -> None:
    op.drop_table("web_messages")
    op.drop_table("web_visitors")


def _add_handoff_lines() -> None:
    op.create_table(
        "handoff_lines",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("handoff_id", INTEGER, nullable=False),
        sa.Column("person_id", INTEGER, nullable=False),
        sa.Column("from_admin", sa.Boolean(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["person_id"], ["people.id"], name=op.f("fk_handoff_lines_person_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_handoff_lines")),
    )
    op.create_index(op.f("ix_handoff_lines_person_id"), "handoff_lines", ["person_id"])
