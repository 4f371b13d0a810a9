"""The tables and columns of reminders and the assistant."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    _add_time_zones()


def downgrade() -> None:
    _drop_time_zones()


def _add_time_zones() -> None:
    op.add_column("people", sa.Column("time_zone", sa.Text()))


def _drop_time_zones() -> None:
    op.drop_column("people", "time_zone")
