"""Columns for procedures, and for editing, continuing, comparing and deleting in a conversation."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("messages", sa.Column("stage", INTEGER))
    op.add_column("messages", sa.Column("instruction", sa.Text()))
    op.add_column("runs", sa.Column("parts", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("runs", sa.Column("revision", sa.JSON()))
    for name in "continues", "offers_comparison":
        op.add_column(
            "runs", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.add_column("conversations", sa.Column("named_by", INTEGER))
    op.add_column("erasures", sa.Column("conversation_id", INTEGER))


def downgrade() -> None:
    op.drop_column("erasures", "conversation_id")
    op.drop_column("conversations", "named_by")
    for name in "offers_comparison", "continues", "revision", "parts":
        op.drop_column("runs", name)
    op.drop_column("messages", "instruction")
    op.drop_column("messages", "stage")
