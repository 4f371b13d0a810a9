"""Finds the settings and files that the owner intended for Sportello, but named slightly wrong.

Sportello would ignore them and use its defaults, so `run` and `chat` stop, and `doctor` fails.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.channels.whatsapp import settings as whatsapp
from bot.cli import raw_settings
from bot.cli.raw_settings import PREFIX
from bot.cli.settings import Settings
from bot.environment import env_files
from bot.errors import OperatorError
from bot.shop import mail
from bot.shop.gateways import settings as gateways
from bot.shop.refunds import policy_file

KNOWN = {
    f"{PREFIX}{name.upper()}"
    for each in (Settings, mail.Settings, gateways.Settings, whatsapp.Settings)
    for name in each.model_fields
}
SERVICES = {
    "SHOPIFY": "SHOPIFY_URL",
    "SMTP": "SMTP_URL",
    "STRIPE": "STRIPE_KEY",
    "WOO": "WOO_URL",
    "WOOCOMMERCE": "WOO_URL",
}
"""Maps the first word of a service's settings to the setting that turns that service on."""
SYNONYMS = {
    "MAIL_URL": "SMTP_URL",
    "EMAIL_URL": "SMTP_URL",
    "ADMIN_ID": "ADMINS",
    "ADMIN_IDS": "ADMINS",
    "BOT_TOKEN": "TOKEN",
    "RETENTION_DAYS": "KEEP_DAYS",
}
FILES = (policy_file.FILE, "mcp.json", ".env")
_ADDED_SUFFIX = re.compile(r"( ?\(\d+\))|(\.(txt|rtf|toml|json|ya?ml|ini|conf))+$")
"""Matches the suffixes that a browser or an editor adds, and the extensions that people confuse."""


@dataclass(frozen=True)
class NearMiss:
    error: str
    remedy: str


def check(home: Path) -> None:
    """Raise an error that lists every near miss, if there is one."""
    if found := find(home):
        raise OperatorError("\n".join(f"{each.error} {each.remedy}" for each in found))


def find(home: Path) -> list[NearMiss]:
    """Return every near miss. A name that appears in a plugin or in `mcp.json` is never one."""
    sources = [*home.glob("plugins/**/*.py"), home / "mcp.json"]
    used = set(re.findall(r"[\w.-]+", "\n".join(map(_text, sources))))
    return list(dict.fromkeys([*_settings(home, used), *_files(home, used)]))


def _settings(home: Path, used: Collection[str]) -> Iterator[NearMiss]:
    files = {path: raw_settings.in_file(path) for path in env_files(home)}
    given = {name: value for each in files.values() for name, value in each.items()}
    given |= {name.upper(): value for name, value in os.environ.items()}
    for name, value in given.items():
        if (
            value
            and name not in KNOWN
            and name not in used
            and (intended := _intended_setting(name, given))
        ):
            yield NearMiss(f"There is no setting {name}.", f"Rename it {intended}, or remove it.")
    for path, values in files.items():
        is_ours = path.parent == home or any(name.startswith(PREFIX) for name in values)
        for name in values if is_ours else ():
            if (intended := PREFIX + name) in KNOWN and intended not in given and name not in used:
                remedy = (
                    f"Rename it {intended}. "
                    f"If it is another program's, add an empty {intended}= line."
                )
                yield NearMiss(f"{name} in {path} has no effect.", remedy)
        for name in re.findall(rf"(?m)^[^#=\n]*?({PREFIX}\w+)", _text(path).upper()):
            if name in KNOWN and values.get(name) is None:
                yield NearMiss(f"{name} in {path} cannot be read.", f"Write it as {name}=value")


def _intended_setting(name: str, given: Collection[str]) -> str | None:
    """Return the setting that an unknown name stands for, if any."""
    bare = re.sub(r"[\W_]", "", name)
    for known in sorted(KNOWN):
        if _one_typo_apart(bare, known.replace("_", "")):
            return known
    if name.startswith(PREFIX) and (synonym := SYNONYMS.get(name.removeprefix(PREFIX))):
        return None if PREFIX + synonym in given else PREFIX + synonym
    first_word = name.removeprefix(PREFIX).partition("_")[0]
    if name.startswith(PREFIX) and first_word in SERVICES:
        needed = PREFIX + SERVICES[first_word]
        return None if needed in given else needed
    return None


def _files(home: Path, used: Collection[str]) -> Iterator[NearMiss]:
    pairs = [(path, home / name) for name in FILES for path in home.glob("*") if path.is_file()]
    pairs += [(path.parent, home / "plugins") for path in home.glob("*/*.py")]
    pairs += [(path, path.with_suffix("")) for path in home.glob("plugins/[!._]*.py.*")]
    # The working folder may be another program's, so a file there must mention SPORTELLO_.
    here = Path.cwd()
    pairs += [(path, here / ".env") for path in here.glob("*env*") if PREFIX in _text(path).upper()]
    for path, real in sorted(pairs):
        if not real.exists() and path.name not in used and _resembles(path.name, real.name):
            remedy = f"Rename it {real.name}, or move it out of that folder."
            yield NearMiss(f"Sportello does not read {path}.", remedy)
    policy = home / policy_file.FILE
    for path in [*home.glob("*polic*.toml"), *home.glob("agents/*polic*.toml")]:
        misnamed = path.parent == home and _resembles(path.name, policy.name)
        if not (policy.exists() or misnamed or path.name in used):
            remedy = f"Make it {policy}, or move it out of that folder."
            yield NearMiss(f"Sportello does not read {path}.", remedy)


def _resembles(name: str, real: str) -> bool:
    """Return whether a file name is a near miss for the name `real`.

    A backup's name, such as `policy.toml~` or `policy.toml.bak`, is not a near miss.
    """
    name, real = name.lower().strip(), real.lower()
    stem, real_stem = (_ADDED_SUFFIX.sub("", each).lstrip(".") for each in (name, real))
    return stem == real_stem or (_one_typo_apart(name, real) and not name.endswith("~"))


def _one_typo_apart(one: str, other: str) -> bool:
    """Return whether two names differ by at most one letter, or by two swapped neighbours."""
    a, b = one, other
    while a and a[:1] == b[:1]:
        a, b = a[1:], b[1:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
