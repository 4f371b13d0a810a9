"""Reads settings from the environment, then from `./.env`, then from the data folder's `.env`."""

from pathlib import Path
from typing import Self

from pydantic_settings import BaseSettings, SettingsConfigDict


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
