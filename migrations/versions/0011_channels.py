"""The tables and columns of the channels beyond Telegram."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_files()
    _add_adapting()


def downgrade() -> None:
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
