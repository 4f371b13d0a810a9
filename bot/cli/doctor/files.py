"""Checks of the files that the owner writes: settings, plugins, agents and the refund policy."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from bot.bundled import bundled
from bot.cli import home, near_misses, raw_settings
from bot.cli.app import load_registry
from bot.cli.doctor.data import take_write_lock
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.faq.files import FaqFiles
from bot.runtime.plugins import migrations
from bot.runtime.tools import mcp
from bot.shop import gateways, mail
from bot.shop.refunds import policy_file
from bot.store.connect import connect, explained


async def spelling(settings: Settings) -> AsyncIterator[Finding]:
    names = raw_settings.settings(settings.home).keys()
    if found := near_misses.find(settings.home):
        for each in found:
            yield Finding(each.error, each.remedy)
    elif others := sorted(names - near_misses.KNOWN):
        yield Finding(f"Ignored, unless a plugin reads them: {', '.join(others)}.")
    else:
        yield Finding(f"{len(names)} set, and all are known.")


async def plugins(settings: Settings) -> AsyncIterator[Finding]:
    load_registry(settings.home)
    names = sorted(path.name for path in settings.home.glob("plugins/[!._]*.py"))
    yield Finding(f"{', '.join(names) or 'None'}.")


async def plugin_tables(settings: Settings) -> AsyncIterator[Finding]:
    """Try the migrations that the next start would run, and keep none of their changes."""
    try:
        models = load_registry(settings.home).tables
    except (Exception, SystemExit):
        raise Skipped("plugins") from None
    if not models:
        return
    try:
        if not home.has_database(settings):
            return
    except OperatorError:
        raise Skipped("database") from None
    async with connect(home.database_address(settings)) as db:
        try:
            with explained(f"Cannot open {db.name}"):
                await take_write_lock(db)
        except OperatorError:
            raise Skipped("database") from None
        pending = await migrations.rehearse(db, models)
    for name, count in pending.items():
        waiting = f"has pending migrations ({count}). They work, and the next start runs them."
        yield Finding(f"{name} {waiting if count else 'needs no migration.'}")


async def agents(settings: Settings) -> AsyncIterator[Finding]:
    """Check the agents' files, and also the MCP servers, because an agent may list their tools."""
    try:
        registry = load_registry(settings.home)
    except (Exception, SystemExit):
        raise Skipped("plugins") from None
    own = settings.home / "agents"
    folder = AgentFolder(own if own.exists() else bundled("agents"), registry)
    with _warnings(mcp.log) as warnings:
        async with mcp.connected(settings.home / "mcp.json", registry):
            problems = list(map(str, folder.problems()))
            async for file in FaqFiles(folder).review():
                name = file.path.relative_to(folder.path)
                problems += [f"{name} gave no text. {file.problem}"] if file.problem else []
    for warning in warnings:
        yield Finding(warning, "Start that server, or fix or disable its entry in mcp.json.")
    for problem in problems:
        yield Finding(problem, f"Fix that file, in {folder.path}.")
    if not problems:
        yield Finding(f"All {len(folder.summaries())} are valid.")


async def policy(settings: Settings) -> AsyncIterator[Finding]:
    rules = policy_file.load(settings.home)
    own = (settings.home / policy_file.FILE).exists()
    file = f"{policy_file.FILE} is valid." if own else f"The default, with no {policy_file.FILE}."
    if rules.eu_country:
        yield Finding(f"{file} The EU's right of withdrawal applies.")
    else:
        why = f"{rules.country} is outside the EU" if rules.country else "No country is set"
        yield Finding(f"{file} {why}, so the tiers count as written.")


async def payments(settings: Settings) -> AsyncIterator[Finding]:
    services = list(gateways.load(settings.home))
    if not services:
        yield Finding("By hand.")
    for service in services:
        try:
            found = await service.check()
        except gateways.GatewayError as error:
            yield Finding(str(error), "Fix that, or unset its settings to pay refunds by hand.")
            continue
        title = gateways.TITLES[service.name]
        for sentence in found.missing:
            yield Finding(sentence, f"Give the key that permission in {title}.")
        if not found.missing:
            yield Finding(" ".join([f"{title} accepts the key.", *found.notes]))


async def email(settings: Settings) -> AsyncIterator[Finding]:
    mailer = mail.load(settings.home)
    yield Finding(f"Set up for {mailer.server.hostname}. None was sent." if mailer else "Off.")


@contextmanager
def _warnings(log: logging.Logger) -> Iterator[list[str]]:
    """Capture a logger's messages instead of logging them.

    The yielded list is filled when the block ends.
    """
    handler, warnings = BufferingHandler(capacity=10_000), list[str]()
    log.addHandler(handler)
    log.propagate = False
    try:
        yield warnings
    finally:
        log.propagate = True
        log.removeHandler(handler)
        warnings += (record.getMessage() for record in handler.buffer)
