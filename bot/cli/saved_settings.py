"""Records settings in a backup, restores them, and checks that no service is missing afterwards."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path

from sqlalchemy import inspect, select

from bot.cli import home, raw_settings
from bot.cli.raw_settings import PREFIX
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.store.backups import archive
from bot.store.connect import connect, explained
from bot.store.tables import Restore

_LINE, _NAME, _BARE_URL = r"[^\r\n$]+", r"(?!.*\.gguf$)[\w.-]+", r"https?://[^\s@?#$]+"
PORTABLE = {
    **dict.fromkeys(("ACCESS", "ADMINS", "APPROVAL_HOURS", "CONTEXT", "KEEP_DAYS"), _LINE),
    **dict.fromkeys(("BACKUP_DAYS", "FILES_MB", "QUEUE_LIMIT", "SMTP_FROM"), _LINE),
    **dict.fromkeys(("WHATSAPP_TEMPLATE", "WHATSAPP_TEMPLATE_LANGUAGES"), _LINE),
    **dict.fromkeys(("WEB_CHAT", "WEB_COLOR", "WEB_SITES"), _LINE),
    **dict.fromkeys(("MODEL", "ENCODER", "VOICE"), _NAME),
    **dict.fromkeys(("STRIPE_URL", "WOO_URL"), _BARE_URL),
}
"""A setting is portable if its value matches the pattern here. Such a value holds no secret and is
valid on any machine, so a backup may record it.
"""
MACHINE_SPECIFIC = ("HOME", "MODELS", "DATABASE_URL")
SERVICES = {
    "shopify": ("SHOPIFY_URL",),
    "stripe": ("STRIPE_KEY",),
    "woocommerce": ("WOO_URL", "WOO_KEY", "WOO_SECRET"),
    "email": ("SMTP_URL",),
}


def record(folder: Path) -> dict[str, str | None]:
    """Return the settings for a backup's manifest. A value that is not portable becomes None."""
    return {
        name: value if _is_portable(name, value) else None
        for name, value in sorted(raw_settings.settings(folder).items())
        if name.removeprefix(PREFIX) not in MACHINE_SPECIFIC
    }


def services(recorded: Mapping[str, str | None]) -> list[str]:
    return [name for name, keys in SERVICES.items() if all(PREFIX + x in recorded for x in keys)]


def to_restore(
    recorded: Mapping[str, str | None], folder: Path, admins: set[int] | None
) -> dict[str, str]:
    """Return the recorded portable settings that are not already set on this machine.

    If `admins` is given, any other id is removed from the recorded SPORTELLO_ADMINS.
    """
    here, values = raw_settings.settings(folder), dict(recorded)
    if admins is not None and (listed := values.get(f"{PREFIX}ADMINS")):
        kept = (each for each in re.findall(r"\d+", listed) if int(each) in admins)
        values[f"{PREFIX}ADMINS"] = ",".join(kept)
    return {
        name: value
        for name, value in values.items()
        if value and name not in here and _is_portable(name, value)
    }


def append(folder: Path, values: Mapping[str, str]) -> None:
    """Add settings to the data folder's `.env`."""
    if not values:
        return
    (file := folder / ".env").touch(mode=0o600)
    with file.open("a", encoding="utf-8") as env:
        env.write("\n# Restored from a backup.\n")
        env.writelines(f"{name}={_quoted(value)}\n" for name, value in values.items())
    archive.sync(file)


async def missing(settings: Settings) -> list[str]:
    """Return the services that a restored backup used, and that are neither set nor given up."""
    return sorted(await _needed(settings) - set(services(raw_settings.settings(settings.home))))


def error_and_remedy(service: str, folder: Path) -> tuple[str, str]:
    """Return the error message for a missing service, and the remedy to show with it."""
    here = raw_settings.settings(folder)
    names = [PREFIX + key for key in SERVICES[service] if PREFIX + key not in here]
    return (
        f"This bot was restored from a backup that used {service}, which is not set up here.",
        f"Set {' and '.join(names)} in {folder / '.env'}, or run: sportello give-up {service}",
    )


def require(settings: Settings) -> None:
    """Raise an error if a service that the restored backup used is missing.

    Once this check has passed, the services are no longer required, so the owner may remove them.
    """
    if not (needed := asyncio.run(_needed(settings))):
        return
    if lacking := asyncio.run(missing(settings)):
        raise OperatorError(
            "\n".join(line for x in lacking for line in error_and_remedy(x, settings.home))
        )
    asyncio.run(_stop_requiring(settings, needed))


def give_up(settings: Settings, service: str) -> None:
    if service not in (lacking := asyncio.run(missing(settings))):
        others = f" The missing ones are: {', '.join(lacking)}." if lacking else ""
        raise OperatorError(f"{service} is not a service that a restore left missing.{others}")
    if service == "woocommerce":  # The bot refuses to start with the shop's URL but no keys.
        _comment_out(settings.env_file, f"{PREFIX}WOO_URL")
    asyncio.run(_stop_requiring(settings, {service}))
    if service == "email":
        print("The bot now runs without email. Customers prove an order with no emailed code.")
    else:
        print(f"The bot now runs without {service}, and cannot see what {service} has refunded.")
        print("Check that service's own records before you pay a refund by hand.")


async def _needed(settings: Settings) -> set[str]:
    """Return the services that a restore still requires. No database is created or upgraded."""
    if not home.has_database(settings):
        return set()
    async with connect(home.database_address(settings)) as db:
        with explained(f"Cannot open the database {db.name}"):
            async with db.read() as tx:
                run = (await tx.connection()).run_sync
                if not await run(lambda each: inspect(each).has_table(Restore.__tablename__)):
                    return set()
                return {
                    name
                    for row in await tx.scalars(select(Restore.missing_services))
                    for name in row
                }


async def _stop_requiring(settings: Settings, names: set[str]) -> None:
    async with home.database(settings) as db, db.write() as tx:
        for row in await tx.scalars(select(Restore)):
            row.missing_services = [each for each in row.missing_services if each not in names]


def _is_portable(name: str, value: str) -> bool:
    pattern = PORTABLE.get(name.removeprefix(PREFIX)) if name.startswith(PREFIX) else None
    return bool(pattern and re.fullmatch(pattern, value, re.IGNORECASE))


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w.,:/@-]+", value):
        return value
    return "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", value))


def _comment_out(file: Path, name: str) -> None:
    if file.exists():
        fresh = file.with_name(".env.new")
        fresh.touch(mode=0o600)
        fresh.write_bytes(re.sub(f"(?m)^{name}=".encode(), rb"# \g<0>", file.read_bytes()))
        archive.sync(fresh)
        fresh.replace(file)
