"""Running the checks. Each is on its own, so one that fails hides no other."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from urllib.parse import unquote

from bot.cli import raw_settings
from bot.cli import settings as owner
from bot.cli.doctor import data, files, models, restored, telegram
from bot.cli.doctor.findings import Finding, Skipped
from bot.cli.settings import Settings
from bot.errors import OperatorError

Check = Callable[[Settings], AsyncIterator[Finding]]

CHECKS: Mapping[str, tuple[Check, str]] = {
    "settings": (files.spelling, "Mend it in the environment or in .env."),
    "folder": (data.folder, "Set SPORTELLO_HOME to a folder that this account can write to."),
    "token": (telegram.token, "Mend SPORTELLO_TOKEN or SPORTELLO_API_URL."),
    "webhook": (telegram.webhook, "Or unset SPORTELLO_WEBHOOK_URL, and the bot polls."),
    "database": (data.database, "Mend that, or set SPORTELLO_DATABASE_URL to another database."),
    "restore": (restored.services, "Mend that setting."),
    "admins": (data.admins, "Mend SPORTELLO_ADMINS."),
    "plugins": (files.plugins, "Mend that file, or move it out of plugins/."),
    "agents": (files.agents, "Mend that file."),
    "model": (models.model, "Mend that, or choose another with SPORTELLO_MODEL."),
    "memory": (models.memory, "Choose a smaller model with SPORTELLO_MODEL."),
    "voice": (models.voice, "Mend that, or set SPORTELLO_VOICE=off."),
    "policy": (files.policy, "Mend the file. Until then no refund is quoted."),
    "payments": (files.payments, "Mend that setting, or unset it to pay refunds by hand."),
    "email": (files.email, "Mend that setting, or unset SPORTELLO_SMTP_URL to send no email."),
}
"""Each with the cure for an error that it raises."""

_TOKEN = re.compile(r"\d{5,}:[\w-]{20,}")
_PASSWORD = re.compile(r"://[^/:]*:(.+)@")
SHORTEST_SECRET = 6
"""To blank out a shorter one would garble ordinary words, and so give it away."""


def examine() -> bool:
    """Whether all is well."""
    try:
        settings = owner.load()
        secrets = _secrets(raw_settings.settings(settings.home))
    except (OperatorError, OSError) as error:
        remedy = "Mend it in the environment or in .env. The other checks need the settings."
        for line in str(error).splitlines():
            _print("settings", Finding(line, remedy), [])
        return False
    faults = asyncio.run(_run(settings, secrets))
    print(f"\nTo mend: {', '.join(faults)}." if faults else "\nAll is well.")
    return not faults


async def _run(settings: Settings, secrets: list[str]) -> list[str]:
    faults = []
    for name, (check, remedy) in CHECKS.items():
        findings = []
        try:
            async for finding in check(settings):
                findings.append(finding)
        except Skipped as why:
            print(f"skip  {name:9} It needs the {why}.")
        except OperatorError as error:
            findings.append(Finding(str(error), remedy))
        except (Exception, SystemExit) as error:  # A plugin can do anything.
            findings.append(Finding(f"{type(error).__name__}: {error}", remedy))
        for finding in findings:
            _print(name, finding, secrets)
        if any(finding.remedy for finding in findings):
            faults.append(name)
    return faults


def _print(name: str, finding: Finding, secrets: list[str]) -> None:
    lines = f"{'FAIL' if finding.remedy else 'ok':5} {name:9} {' '.join(finding.words.split())}"
    if finding.remedy:
        lines += f"\n{'':16}{finding.remedy}"
    for secret in secrets:
        lines = lines.replace(secret, "***")
    print(_TOKEN.sub("***", lines), flush=True)


def _secrets(settings: Mapping[str, str]) -> list[str]:
    """A server's or a plugin's error may quote one."""
    found = {
        value.strip() for name, value in settings.items() if re.search("TOKEN|KEY|SECRET", name)
    }
    for value in settings.values():
        if password := _PASSWORD.search(value):
            found |= {password[1], unquote(password[1])}
    return sorted((each for each in found if len(each) >= SHORTEST_SECRET), key=len, reverse=True)
