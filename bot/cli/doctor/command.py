"""Runs the doctor's checks. Each check runs separately, so one failure does not hide another."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from urllib.parse import unquote

from bot.cli import raw_settings
from bot.cli import settings as owner
from bot.cli.doctor import (
    channels,
    data,
    files,
    models,
    network,
    outages,
    restored,
    telegram,
    texts,
    web_chat,
    whatsapp,
)
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError

Check = Callable[[Settings], AsyncIterator[Finding]]

CHECKS: Mapping[str, tuple[Check, str]] = {
    "settings": (files.spelling, "Fix it in the environment or in .env."),
    "folder": (data.folder, "Set SPORTELLO_HOME to a folder that this account can write to."),
    "proxy": (network.proxy, "Until then the bot does not start."),
    "token": (telegram.token, "Fix SPORTELLO_TOKEN or SPORTELLO_API_URL."),
    "webhook": (telegram.webhook, "Or unset SPORTELLO_WEBHOOK_URL, and the bot polls."),
    "web chat": (web_chat.check, "Fix that setting."),
    "whatsapp": (whatsapp.account, "Fix that setting, or unset all of WhatsApp's."),
    "server": (channels.server, "Fix SPORTELLO_WEBHOOK_LISTEN."),
    "database": (data.database, "Fix that, or set SPORTELLO_DATABASE_URL to another database."),
    "files": (channels.file_store, "Fix the database."),
    "restore": (restored.services, "Fix that setting."),
    "outages": (outages.recorded, "Fix the database."),
    "admins": (data.admins, "Fix SPORTELLO_ADMINS."),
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


def examine() -> bool:
    """Run every check and print the findings. Return whether all checks passed."""
    try:
        settings = owner.load()
        secrets = _secrets(raw_settings.settings(settings.home))
    except (OperatorError, OSError) as error:
        remedy = "Fix it in the environment or in .env. The other checks need the settings."
        for line in str(error).splitlines():
            _print("settings", Finding(line, remedy), [])
        return False
    failed = asyncio.run(_run(settings, secrets))
    print(f"\nTo fix: {', '.join(failed)}." if failed else "\nAll is well.")
    return not failed


async def _run(settings: Settings, secrets: list[str]) -> list[str]:
    failed = []
    for name, (check, remedy) in CHECKS.items():
        findings = []
        try:
            async for finding in check(settings):
                findings.append(finding)
        except Skipped as why:
            print(f"skip  {name:9} It needs the {why}.")
        except OperatorError as error:
            findings.append(Finding(str(error), remedy))
        except (Exception, SystemExit) as error:  # A plugin may raise anything, or exit.
            findings.append(Finding(f"{type(error).__name__}: {error}", remedy))
        for finding in findings:
            _print(name, finding, secrets)
        if any(finding.remedy for finding in findings):
            failed.append(name)
    return failed


def _print(name: str, finding: Finding, secrets: list[str]) -> None:
    lines = f"{'FAIL' if finding.remedy else 'ok':5} {name:9} {' '.join(finding.text.split())}"
    if finding.remedy:
        lines += f"\n{'':16}{finding.remedy}"
    for secret in secrets:
        lines = lines.replace(secret, "***")
    print(_TOKEN.sub("***", lines), flush=True)


def _secrets(settings: Mapping[str, str]) -> list[str]:
    """Return the secrets to mask, since an error from a server or a plugin may quote one."""
    found = {
        value.strip() for name, value in settings.items() if re.search("TOKEN|KEY|SECRET", name)
    }
    for value in settings.values():
        if password := _PASSWORD.search(value):
            found |= {password[1], unquote(password[1])}
    return sorted((each for each in found if len(each) >= SHORTEST_SECRET), key=len, reverse=True)
