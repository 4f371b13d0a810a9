"""Runs an evaluation with the owner's files and sample orders, and without any payment service."""

import asyncio
import json
import shutil
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.channels.in_memory import InMemoryChannel
from bot.cli import home, models
from bot.cli.app import App, open_registry
from bot.cli.evaluation import cases, report, shop
from bot.cli.evaluation.cases import Case
from bot.cli.evaluation.trial import ADMIN, Trial, play
from bot.cli.output import tell
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.llm.encoder import Encoder
from bot.llm.model import Model
from bot.runtime.agents.schema import HUMAN

OWNERS_FILES = "agents", "locales", "plugins", "mcp.json", "*.toml"


def evaluate(
    settings: Settings,
    files: Sequence[Path],
    k: int,
    prices: tuple[float, float],
    *,
    as_json: bool,
    transcripts: bool,
) -> bool:
    """Play each case `k` times and print the figures. Return whether every trial succeeded."""
    evals = home.agents_folder(settings.home) / "evals"
    all_cases = [
        case for file in files or sorted(evals.glob("*.jsonl")) for case in cases.read(file)
    ]
    if not all_cases:
        raise OperatorError(f"Name a file of cases, or put one in {evals}.")
    ids = [case.id for case in all_cases]
    if duplicates := sorted({each for each in ids if ids.count(each) > 1}):
        raise OperatorError(f"Several cases have the id {', '.join(duplicates)}.")
    for case in all_cases:  # A mistake in the last case's orders should not end a long run.
        for rows in filter(None, [case.orders, *(turn.orders for turn in case.turns)]):
            shop.parse_orders(case, rows)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _copy_owners_files(settings.home, folder)
        opening = models.choose(settings, folder / "cache")
        own, encoder = settings.isolated(folder), models.encoder(settings)
        trials = asyncio.run(_play_all(own, opening, encoder, settings, all_cases, k, transcripts))
    figures = report.figures(trials, *prices)
    print(json.dumps(figures, indent=2) if as_json else report.SUMMARY.format_map(figures))
    return all(trial.succeeded for trial in trials)


def _copy_owners_files(source: Path, scratch: Path) -> None:
    """A case's admin can edit an agent or the policy, so a link would change the owner's file."""
    for path in (each for pattern in OWNERS_FILES for each in source.glob(pattern)):
        if path.is_dir():
            shutil.copytree(path, scratch / path.name, ignore_dangling_symlinks=True)
        elif path.is_file():
            shutil.copy(path, scratch)


async def _play_all(
    settings: Settings,
    opening: AbstractAsyncContextManager[Model],
    encoder: Encoder,
    owners: Settings,
    all_cases: Sequence[Case],
    k: int,
    transcripts: bool,
) -> list[Trial]:
    async with (
        open_registry(owners.home) as registry,  # The plugins read their settings from there.
        home.database(settings) as db,
        opening as model,
    ):
        app = App.wire(settings, db, model, encoder, registry, owners.cache, rehearsal=True)
        channel, trials = InMemoryChannel(app.mailbox), list[Trial]()
        agents = {case.agent: app.services.agents.load(case.agent) for case in all_cases}
        for case in all_cases:
            known = {*registry.tools, *(intent.id for intent in agents[case.agent].intents), None}
            named = {*case.effects, *(turn.means for turn in case.turns)}
            for name in (named | {HUMAN if case.offers_person else None}) - known:
                raise OperatorError(f"The case {case.id} names {name}, which is no tool or intent.")
        await model.info()
        for agent in agents.values():
            await app.selector.classifier.prepare(agent)
        async with app.running():
            for n, case in enumerate([*all_cases] * k, 1):
                shop.set_policy(settings.home, owners.home, case)
                trial = await play(app, channel, case, ADMIN + n)
                trials.append(trial)
                tell(f"{n}/{len(all_cases) * k} {report.verdict(trial, transcripts)}")
        return trials
