"""The tables and columns of the admins' inbox, staff and reports."""

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    pass


def downgrade() -> None:
    pass
