"""A plugin's own settings come from the same places as the bot's."""

from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsConfigDict

from bot.environment import Environment, env_files
from bot.runtime.plugins.code import UsageError

importing_from: ContextVar[Path] = ContextVar("importing_from")
"""This holds the data folder while its plugins are being imported."""


class Settings(Environment):
    """Each field of a subclass is read from the environment or `.env`, in any letter case."""

    model_config = SettingsConfigDict(env_prefix="")

    def __init__(self, **values: Any) -> None:
        if (home := importing_from.get(None)) is None:
            raise UsageError(f"create {type(self).__name__}() once, at the top level of the file")
        try:
            super().__init__(_env_file=env_files(home), **values)
        except ValidationError as error:
            raise UsageError(" ".join(map(self._problem, error.errors()))) from None

    def _problem(self, error: ErrorDetails) -> str:
        """Describe a wrong setting without its value, which may be a secret."""
        if not error["loc"]:
            return f"{error['msg']}."
        name = str(error["loc"][0])
        prefix = self.model_config.get("env_prefix", "") * (name in type(self).model_fields)
        variable = f"{prefix}{name}".upper()
        if error["type"] == "missing":
            return f"{variable} is not set. Add it to .env."
        return f"{variable} is wrong: {error['msg']}."
