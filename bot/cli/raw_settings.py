"""Reads the settings as the owner wrote them, without validating them."""

import os
from pathlib import Path

from pydantic_settings import DotEnvSettingsSource

from bot.environment import Environment, env_files

PREFIX = "SPORTELLO_"


def settings(home: Path) -> dict[str, str]:
    files = (item for path in env_files(home) for item in in_file(path).items())
    return {
        name.upper(): value
        for name, value in (*files, *os.environ.items())
        if name.upper().startswith(PREFIX) and value
    }


def in_file(path: Path) -> dict[str, str | None]:
    """Return every variable of one `.env` file, including empty ones, by upper-case name."""
    source = DotEnvSettingsSource(Environment, env_file=path, env_ignore_empty=False)
    return {name.upper(): value for name, value in source.env_vars.items()}
