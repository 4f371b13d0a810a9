"""The tables and columns of the admins' inbox, staff and reports."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    _add_limits()


def downgrade() -> None:
    _drop_limits()


def _add_limits() -> None:
    op.add_column("people", sa.Column("limits", sa.JSON()))


def _drop_limits() -> None:
    op.execute("UPDATE people SET role = 'member' WHERE role = 'staff'")
    op.execute("DELETE FROM invitations WHERE role = 'staff'")
    op.drop_column("people", "limits")
