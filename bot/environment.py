"""Reads settings from the environment, then from `./.env`, then from the data folder's `.env`."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from bot.errors import OperatorError

Listed = BeforeValidator(lambda x: re.findall(r"[^\s,;]+", x) if isinstance(x, str) else x)
"""This validator reads a list that is separated by commas, semicolons or spaces."""


def env_files(home: Path) -> tuple[Path, Path]:
    """Return the paths of the two `.env` files. A value in the second overrides the first."""
    return home / ".env", Path(".env")


class Environment(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SPORTELLO_",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        str_strip_whitespace=True,
    )

    @classmethod
    def read(cls, home: Path) -> Self:
        return cls(_env_file=env_files(home))


def checked_secret(name: str, secret: SecretStr | None) -> str:
    value = secret.get_secret_value().strip() if secret else ""
    if not re.fullmatch("[!-~]+", value):
        raise OperatorError(
            f"SPORTELLO_{name} is missing, or has a space or a stray character in it."
        )
    return value


def checked_address(name: str, url: str | None) -> str:
    """Validate a service's URL. The error omits the URL, which may contain a password."""
    try:
        parts = urlsplit((url or "").strip())
        local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        bare = parts.hostname and parts.port != 0 and not re.search(r"[\s@?#]", parts.geturl())
        if bare and (local or parts.scheme == "https"):
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    raise OperatorError(
        f"SPORTELLO_{name} must be an https:// address with no password or query. "
        "Plain http:// would show the keys to the network, so it is only for 127.0.0.1."
    )
