"""Runs the doctor's checks. Each check runs separately, so one failure does not hide another."""

import asyncio
import json
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from typing import Literal
from urllib.parse import unquote

from bot import __version__
from bot.cli import raw_settings
from bot.cli.doctor import channels, data, files, models, stored, telegram, texts
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings, load
from bot.errors import OperatorError

Check = Callable[[Settings], AsyncIterator[Finding]]

CHECKS: Mapping[str, tuple[Check, str]] = {
    "settings": (files.spelling, "Fix it in the environment or in .env."),
    "folder": (data.folder, "Set SPORTELLO_HOME to a folder that this account can write to."),
    "bot": (data.bot, "Run Sportello as the account that owns the data folder."),
    "proxy": (channels.proxy, "Until then the bot does not start."),
    "token": (telegram.token, "Fix SPORTELLO_TOKEN or SPORTELLO_API_URL."),
    "webhook": (telegram.webhook, "Or unset SPORTELLO_WEBHOOK_URL, and the bot polls."),
    "web chat": (channels.web_chat, "Fix that setting."),
    "whatsapp": (channels.whatsapp, "Fix that setting, or unset all of WhatsApp's."),
    "server": (channels.server, "Fix SPORTELLO_WEBHOOK_LISTEN."),
    "database": (data.database, "Fix that, or set SPORTELLO_DATABASE_URL to another database."),
    "files": (stored.file_store, "Fix the database."),
    "backups": (data.backups, "Fix that folder."),
    "restore": (stored.restored_services, "Fix that setting."),
    "outages": (stored.outages, "Fix the database."),
    "crashes": (stored.crashes, "Fix the database."),
    "admins": (stored.admins, "Fix SPORTELLO_ADMINS."),
    "plugins": (files.plugins, "Fix that file, or move it out of plugins/."),
    "tables": (files.plugin_tables, "Fix that plugin. Until then the bot does not start."),
    "agents": (files.agents, "Fix that file."),
    "texts": (texts.check, "Fix that file."),
    "model": (models.model, "Fix that, or choose another with SPORTELLO_MODEL."),
    "encoder": (models.encoder, "Fix that, or set SPORTELLO_ENCODER=off."),
    "memory": (models.memory, "Choose a smaller model with SPORTELLO_MODEL."),
    "voice": (models.voice, "Fix that, or set SPORTELLO_VOICE=off."),
    "policy": (files.policy, "Fix the file. Until then no refund is quoted."),
    "payments": (files.payments, "Fix that setting, or unset it to pay refunds by hand."),
    "email": (files.email, "Fix that setting, or unset SPORTELLO_SMTP_URL to send no email."),
}
"""Maps each check's name to its function, and to the remedy shown if that function raises."""

_TOKEN = re.compile(r"\d{5,}:[\w-]{20,}")
_PASSWORD = re.compile(r"://[^/:]*:(.+)@")
SHORTEST_SECRET = 6
"""Shorter secrets are not masked. Masking one would also change ordinary words that contain it, and
a reader could work out the secret from those words.
"""


@dataclass(frozen=True)
class Line:
    name: str
    status: Literal["ok", "fail", "skip"]
    text: str
    remedy: str | None = None

    def __str__(self) -> str:
        status = "FAIL" if self.status == "fail" else self.status
        remedy = f"\n{'':16}{self.remedy}" if self.remedy else ""
        return f"{status:5} {self.name:9} {self.text}{remedy}"


def examine(*, as_json: bool) -> bool:
    """Run every check and print the findings. Return whether all checks passed."""
    lines: list[Line] = []

    async def collect() -> None:
        async for line in _run():
            lines.append(line)
            if not as_json:
                print(line, flush=True)

    with redirect_stdout(sys.stderr if as_json else sys.stdout):  # A plugin may print.
        asyncio.run(collect())
    failed = dict.fromkeys(line.name for line in lines if line.status == "fail")
    if as_json:
        result = {"ok": not failed, "version": __version__, "checks": list(map(asdict, lines))}
        print(json.dumps(result, indent=2))
    else:
        print(f"\nTo fix: {', '.join(failed)}." if failed else "\nAll is well.")
    return not failed


async def _run() -> AsyncIterator[Line]:
    try:
        settings = load()
        secrets = _secrets(raw_settings.settings(settings.home))
    except (OperatorError, OSError) as error:
        remedy = "Fix it in the environment or in .env. The other checks need the settings."
        for text in str(error).splitlines():
            yield _line("settings", Finding(text, remedy), [])
        return
    for name, (check, remedy) in CHECKS.items():
        findings = []
        try:
            async for finding in check(settings):
                findings.append(finding)
        except Skipped as why:
            yield Line(name, "skip", f"It needs the {why}.")
        except OperatorError as error:
            findings.append(Finding(str(error), remedy))
        except (Exception, SystemExit) as error:  # A plugin may raise anything, or exit.
            findings.append(Finding(f"{type(error).__name__}: {error}", remedy))
        for finding in findings:
            yield _line(name, finding, secrets)


def _line(name: str, finding: Finding, secrets: list[str]) -> Line:
    def masked(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "***")
        return _TOKEN.sub("***", text)

    text = masked(" ".join(finding.text.split()))
    if finding.remedy:
        return Line(name, "fail", text, masked(finding.remedy))
    return Line(name, "ok", text)


def _secrets(settings: Mapping[str, str]) -> list[str]:
    """Return the secrets to mask, since an error from a server or a plugin may quote one."""
    found = {
        value.strip() for name, value in settings.items() if re.search("TOKEN|KEY|SECRET", name)
    }
    for value in settings.values():
        if password := _PASSWORD.search(value):
            found |= {password[1], unquote(password[1])}
    return sorted((each for each in found if len(each) >= SHORTEST_SECRET), key=len, reverse=True)
