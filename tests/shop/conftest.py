import pytest
from sqlalchemy import make_url, select

from bot.shop.orders.importing import Options, read, save
from bot.shop.tables import Order
from bot.store.connect import open_database


@pytest.fixture
async def database(sqlite_file, database_url):
    address = make_url(database_url) if database_url else sqlite_file
    async with open_database(address) as database:
        yield database


@pytest.fixture
def imported(database):
    async def imported(data, lower=False, **options):
        parsed = read(data.encode() if isinstance(data, str) else data, "f", Options(**options))
        async with database.write() as tx:
            await save(tx, parsed, lower=lower)
        async with database.read() as tx:
            return (await tx.scalars(select(Order).order_by(Order.id))).all()

    return imported
