"""The tables and columns of the support desk."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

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


def downgrade() -> None:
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
