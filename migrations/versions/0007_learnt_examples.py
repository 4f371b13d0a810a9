"""An intent example may belong to nobody, because a shop's past tickets name no person."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _set_person_optional(True)


def downgrade() -> None:
    op.execute("DELETE FROM examples WHERE person_id IS NULL")
    _set_person_optional(False)


def _set_person_optional(optional: bool) -> None:
    with op.batch_alter_table("examples", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.alter_column("person_id", existing_type=INTEGER, nullable=optional)
