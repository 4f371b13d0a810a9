"""Checks the owner's own languages and reworded texts."""

import asyncio
from collections.abc import AsyncIterator

from bot import locales
from bot.cli.doctor.findings import Finding
from bot.cli.settings import Settings
from bot.locales import detection, owner_files
from bot.locales.catalogue import ENGLISH, shipped
from bot.locales.owner_files import FOLDER


async def check(settings: Settings) -> AsyncIterator[Finding]:
    home = settings.home
    files = owner_files.load(home)
    yield Finding(f"Languages: {', '.join(locales.languages())}.")
    for file in files:
        name = file.path.relative_to(home)
        unused = "that entry" if file.language else "the file"
        for mistake in file.mistakes:
            yield Finding(f"{name}: {mistake}", f"Until that is fixed, {unused} is not used.")
        for note in owner_files.left_out_placeholders(file):
            yield Finding(f"{name}: {note}.")
        if file.language in shipped():
            yield Finding(f"{name}: entries in use: {len(file.entries)}.")
        elif file.language:
            counts = f"{len(file.entries)} of {len(shipped()[ENGLISH])}"
            yield Finding(f"{name}: entries in use: {counts}. Any others are in English.")
            if file.entries and not await asyncio.to_thread(detection.can_detect, file.language):
                yield Finding(f"{name}: only a phone or /language can select this language.")
    for pattern in "??.toml", "[Ll]ocal*/??.toml", "[Ll]ang*/??.toml", "[Tt]ext*/??.toml":
        for path in sorted(home.glob(pattern)):
            if not ((home / FOLDER).exists() and path.parent.samefile(home / FOLDER)):
                yield Finding(f"Sportello does not read {path}.", f"Move it to {home / FOLDER}.")
