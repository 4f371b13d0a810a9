"""The owner's shop, payment services and mail server, whose settings are read at start-up."""

from dataclasses import dataclass, field
from pathlib import Path

from bot.api import Context
from bot.outages import OutageMonitor
from bot.runtime.tools.context import ToolEnvironment
from bot.shop import gateways, mail
from bot.shop.gateways import Gateways
from bot.shop.mail import Mailer


@dataclass(frozen=True)
class Integrations:
    gateways: Gateways = field(default_factory=Gateways)
    mailer: Mailer | None = None


_started: dict[Path, Integrations] = {}
"""The integrations of each data folder that this process serves."""


def start(home: Path, outages: OutageMonitor) -> Integrations:
    """Read the settings and build the clients. Raise `OperatorError` if a setting is wrong."""
    _started[home] = Integrations(gateways.load(home, outages), mail.load(home))
    return _started[home]


def of(ctx: Context | ToolEnvironment) -> Integrations:
    """Return the integrations that a tool may use. The demo and evaluations get none."""
    return Integrations() if ctx.rehearsal else _started[ctx.home]
