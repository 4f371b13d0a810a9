"""The `sportello restore` command.

The backup is unpacked, checked and made safe to run in a temporary folder, before any existing data
is changed.
"""

import asyncio
import filecmp
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.exc import DBAPIError

from bot import business
from bot.bundled import bundled
from bot.chat.pending import items, listing
from bot.cli import carry_over, home, raw_settings, saved_settings
from bot.cli.backup import TIME_IN_NAME, own_paths, unused
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.locales import owner_files
from bot.runtime.agents import install
from bot.runtime.recovery.after_restore import make_safe
from bot.shop.refunds import policy_file, restoring
from bot.store import copying, people
from bot.store.backups import archive, copies, folder
from bot.store.chat_key import TELEGRAM
from bot.store.connect import DatabaseLocation, connect, explained
from bot.store.migrate import BACKUPS, upgrade
from bot.store.tables import Restore


def restore(settings: Settings, path: Path, *, replace: bool) -> None:
    try:
        path = _newest(path) if path.is_dir() else path
        manifest = archive.read_manifest(path)
        with (
            home.sole_instance(settings),
            TemporaryDirectory(prefix=copies.RESTORING, dir=settings.home) as work,
            explained("Nothing was restored"),
        ):
            cards = asyncio.run(_restore(settings, path, manifest, Path(work), replace))
    except OSError as error:
        raise OperatorError(f"Cannot restore {path}: {error}") from None
    print(f"Restored {path}, taken on {manifest.taken_at:%F at %H:%M} UTC, to {settings.home}")
    if cards:
        print(f"Waiting cards: {cards}. The admins get them again, each with a warning.")
    print("Stop the old bot for good before you start this one.")
    here = raw_settings.settings(settings.home)
    lacking = [name for name, value in manifest.settings.items() if not (value or name in here)]
    if lacking:
        print(f"These were set too, but a backup holds no secret. Add them to {settings.env_file}")
        print(*(f"  {name}=…" for name in lacking), sep="\n")
    for service in saved_settings.services(manifest.settings):
        if service not in saved_settings.services(here):
            print(f"The bot will not start without {service}.")
            print(f"  {saved_settings.error_and_remedy(service, settings.home)[1]}")
    print("Then check with: sportello doctor")


def _newest(parent: Path) -> Path:
    """Return a folder's newest backup. One that does not open matters only if it may be newer."""
    taken_at, errors = dict[Path, datetime](), dict[Path, OperatorError]()
    for path in sorted(parent.glob("sportello-*.zip")):
        try:
            taken_at[path] = archive.read_manifest(path).taken_at
        except OperatorError as error:
            errors[path] = error
    if not taken_at:
        none = f"{parent} holds no sportello-….zip. Give the backup's own path."
        raise next(iter(errors.values()), OperatorError(none))
    newest = max(taken_at, key=taken_at.__getitem__)
    for path, problem in errors.items():
        named = re.search(r"\d{8}-\d{6}", path.name)
        if not named or named[0] >= f"{taken_at[newest]:{TIME_IN_NAME}}":
            advice = f"To use the newest backup that opens, name it: {newest}"
            raise OperatorError(f"{problem}\n{advice}")
    return newest


async def _restore(
    settings: Settings, path: Path, manifest: archive.Manifest, work: Path, replace: bool
) -> int:
    await archive.unpack(path, work)
    address, files = home.database_address(settings), work / archive.FILES
    incoming = list(_incoming(files, settings.home))
    if clash := own_paths(settings) & {(settings.home / name).resolve() for name in incoming}:
        raise OperatorError(f"{path} holds a file that would replace {min(clash)}.")
    install.create(unedited := work / "unedited-agents")
    at_risk = [
        settings.home / x for x in incoming if _would_lose(settings.home / x, files / x, unedited)
    ]
    database = address if isinstance(address, Path) and await _holds_data(address) else None
    if database:
        at_risk.insert(0, database)
    if at_risk and not replace:
        raise OperatorError(
            f"There is data here already: {', '.join(map(str, at_risk))}. Nothing was changed. "
            f"With --replace, it is set aside in {settings.home / BACKUPS}."
        )
    cards, carried = await _prepare(settings, manifest, work, database)
    values = saved_settings.to_restore(manifest.settings, settings.home, carried.admins)
    aside = unused(settings.home / BACKUPS, copies.REPLACED)
    await _install(work / archive.DATABASE, address, aside if database else work / "old")
    saved_settings.append(settings.home, values)
    for name in incoming:
        old = settings.home / name
        # Move a SQLite file's logs too, or SQLite would apply them to the restored file.
        for each in folder.with_companions(old) if folder.is_sqlite(old) else [old]:
            _set_aside(each, (aside if old in at_risk else work / "old") / name.parent)
        shutil.move(files / name, old)
    # The KV cache snapshots may hold chats that the restored database lacks, and that /forget
    # therefore could not find.
    shutil.rmtree(settings.cache / home.STATES, ignore_errors=True)
    (settings.home / home.STARTED).touch()
    archive.sync(settings.home)
    if at_risk:
        print(f"What was here is now in {aside}")
    print(carried.report)
    if not carried.complete:
        print("Refunds, blocks and erasures since the backup may be missing.")
    others = set(folder.OWNERS) - set(map(str, incoming))
    if kept := sorted(name for name in others if (settings.home / name).exists()):
        print(f"Not in the backup, and still in force here: {', '.join(kept)}")
    if values:
        print(f"These settings were added to {settings.env_file}")
        print(*(f"  {name}={value}" for name, value in values.items()), sep="\n")
    return cards


def _incoming(files: Path, data: Path, below: Path = Path()) -> Iterator[Path]:
    """Yield the relative paths to restore. A plugin's existing folder is merged file by file."""
    for new in sorted((files / below).glob("*")):
        name = below / new.name
        if new.is_dir() and (data / name).is_dir() and str(name) not in folder.OWNERS:
            yield from _incoming(files, data, name)
        else:
            yield name


async def _prepare(
    settings: Settings, manifest: archive.Manifest, work: Path, database: Path | None
) -> tuple[int, carry_over.Carried]:
    """Make the unpacked database ready to run.

    Return the number of waiting cards, and what was carried over from the replaced database.
    """
    async with connect(work / archive.DATABASE) as db:
        await upgrade(db)
        carried = carry_over.Carried("There is no newer database here to carry anything over from.")
        if database:
            carried = await carry_over.apply(db, database, work)
        owner_files.load(work / archive.FILES)  # The cards below are in the backup's texts.
        business.use(policy_file.watch(work / archive.FILES))
        async with db.write() as tx:
            if settings.admins:  # Send the cards to the current admins, not the backup's.
                await people.configure_admins(tx, [(TELEGRAM, each) for each in settings.admins])
            cards = await make_safe(tx, timedelta(hours=settings.approval_hours))
            await restoring.resume(tx)
            if any(x.kind != "approval" for x in await items.waiting(tx, with_access=True)):
                await listing.announce(tx, None)  # Only requests have had their cards sent again.
            lost_since = None if carried.complete else manifest.taken_at
            services = saved_settings.services(manifest.settings)
            tx.add(Restore(lost_since=lost_since, missing_services=services))
        await db.vacuum()
    return cards, carried


async def _install(file: Path, address: DatabaseLocation, aside: Path) -> None:
    if not isinstance(address, Path):
        async with connect(file) as source, connect(address, "none") as target:
            await copying.copy(source, target)
        return
    address = address.resolve()
    # The database may be on another disk, and a rename is atomic only within one disk.
    staged = address.with_name(f"{address.name}.restoring")
    try:
        shutil.move(file, staged)
        archive.sync(staged)
        for each in folder.with_companions(address):
            _set_aside(each, aside)
        staged.rename(address)
    finally:
        staged.unlink(missing_ok=True)
    archive.sync(address.parent)


async def _holds_data(file: Path) -> bool:
    if not file.exists():
        return False
    with suppress(DBAPIError):  # A damaged database counts as data, since it may be salvaged.
        async with connect(file) as db, db.read() as tx:
            return await (await tx.connection()).run_sync(copying.holds_data)
    return True


def _would_lose(old: Path, new: Path, unedited_agents: Path) -> bool:
    """Return whether `old` has a file that differs from both the backup and a new data folder."""
    originals = [new]
    if new.name == "agents" and old.resolve() != bundled("agents").resolve():
        originals.append(unedited_agents)

    def is_kept(file: Path) -> bool:
        counterparts = (copy / file.relative_to(old) for copy in originals)
        return any(
            other.is_file() and filecmp.cmp(file, other, shallow=False) for other in counterparts
        )

    return not all(is_kept(each) for each in folder.walk(old) if each.is_file())


def _set_aside(path: Path, aside: Path) -> None:
    if path.exists() or path.is_symlink():
        aside.mkdir(parents=True, exist_ok=True)
        shutil.move(path, aside / path.name)
