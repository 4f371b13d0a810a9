"""The `sportello move` command, which copies the data to another database."""

import asyncio
from pathlib import Path

from bot.cli import home
from bot.cli.backup import existing_database
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.store import schema_version
from bot.store.connect import DatabaseLocation, connect, explained, parse_location
from bot.store.copying import copy


def move(settings: Settings, url: str) -> None:
    source, target = (
        _resolved(existing_database(settings)),
        _resolved(parse_location(url, "The URL")),
    )
    if source == target:
        raise OperatorError(
            "The data is already there. Change SPORTELLO_DATABASE_URL after the move."
        )
    if isinstance(target, Path) and not target.parent.is_dir():
        raise OperatorError(f"There is no folder {target.parent}.")

    async def work() -> None:
        async with connect(source, "none") as old, connect(target, "none") as new:
            with explained("Nothing was moved"):
                rows = await copy(old, new)
            with explained(f"All was copied, but {old.name} can still be run, so delete it"):
                async with old.write() as tx:
                    await (await tx.connection()).run_sync(schema_version.retire)
        print(f"Copied {sum(rows.values()):,} rows from {old.name} to {new.name}.")

    target_settings = settings.model_copy(update={"database_url": url})
    with home.sole_instance(settings), home.sole_instance(target_settings):
        asyncio.run(work())
    print(
        "Set SPORTELLO_DATABASE_URL to that URL before you start the bot. The old database "
        "keeps its rows, but is refused from now on. Delete it once the new one works."
    )


def _resolved(address: DatabaseLocation) -> DatabaseLocation:
    return address.resolve() if isinstance(address, Path) else address
