"""The `sportello report` command."""

import asyncio
import json
from pathlib import Path

from bot.cli import agents, home
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.locales import localize
from bot.locales.catalogue import ENGLISH
from bot.media import Unreadable
from bot.shop.refunds import policy_file
from bot.shop.reports import chart, periods, text
from bot.shop.reports.report import collect


def show(settings: Settings, written: str, picture: Path | None, *, as_json: bool) -> None:
    period, folder = period_of(settings, written), agents.folder(settings)
    report = home.query(settings, lambda tx: collect(tx, folder, period, settings.keep_days))
    print(json.dumps(report.as_json()) if as_json else localize(text.written(report), ENGLISH))
    try:
        if picture:
            picture.write_bytes(asyncio.run(chart.png(report, ENGLISH)))
    except Unreadable as error:
        raise OperatorError(f"The chart could not be drawn ({error.reason}).") from None
    except OSError as error:
        raise OperatorError(f"Cannot write {picture}: {error.strerror}.") from None


def period_of(settings: Settings, written: str) -> periods.Period:
    try:
        return periods.parse(written, policy_file.load(settings.home).time_zone)
    except periods.UnknownPeriod as error:
        raise OperatorError(localize(error.text, ENGLISH)) from None
