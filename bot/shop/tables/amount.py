"""The column type for money."""

from decimal import Decimal

from sqlalchemy import Dialect, Text, TypeDecorator


class Amount(TypeDecorator[Decimal]):
    """This column type stores an amount as text, because SQLite would turn it into a float."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value)
