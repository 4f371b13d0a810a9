"""Loads the owner's settings.

The environment takes precedence, then `.env` in the working folder, then `.env` in the data folder.
"""

from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import NoDecode

from bot.channels.web.settings import WebSettings
from bot.environment import Listed, env_files
from bot.errors import OperatorError

Folder = Annotated[Path, BeforeValidator(lambda path: Path(path).expanduser().absolute())]
Lowered = BeforeValidator(lambda value: str(value).strip().lower())


class Settings(WebSettings):
    home: Folder = Field(default_factory=lambda: platformdirs.user_data_path("sportello"))
    token: SecretStr | None = None
    api_url: str | None = Field(None, pattern="^https?://")
    admins: Annotated[list[Annotated[int, Field(gt=0, lt=2**63)]], NoDecode, Listed] = Field(
        default_factory=list
    )
    access: Annotated[Literal["invite", "open"], Lowered] = "invite"
    model: str | None = None
    encoder: Annotated[Literal["mpnet-multilingual", "minilm-multilingual", "off"], Lowered] = (
        "mpnet-multilingual"
    )
    model_key: SecretStr | None = None
    models: Folder = Field(
        default_factory=lambda: platformdirs.user_cache_path("sportello") / "models"
    )
    context: int = Field(8192, ge=256)
    approval_hours: float = Field(72, gt=0, le=24 * 365)
    queue_limit: int = Field(500, ge=1)
    keep_days: float | None = Field(None, gt=0, le=36500)
    backup_days: int = Field(7, ge=0, le=3650)
    files_mb: float = Field(500, gt=0, le=1_000_000)
    voice: str = "whisper-base"
    database_url: str | None = None
    webhook_url: str | None = Field(None, pattern="^https?://")
    webhook_listen: str = Field("127.0.0.1:8080", pattern=r"^.+:\d{1,5}$")

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def env_file(self) -> Path:
        """The commands that save a setting write it in this file."""
        return self.home / ".env"

    def isolated(self, folder: Path) -> "Settings":
        """Return settings for a demo or an evaluation: the same model, separate data, no admins."""
        return self.model_copy(
            update={"home": folder, "database_url": None, "admins": [], "access": "open"}
        )


def load() -> Settings:
    try:
        home = Settings(_env_file=".env").home
        return Settings(home=home, _env_file=env_files(home))
    except ValidationError as error:
        raise OperatorError("\n".join(map(_error_message, error.errors()))) from None
    except UnicodeDecodeError:
        raise OperatorError("A .env file is not UTF-8. Save it as UTF-8.") from None


def _error_message(error: ErrorDetails) -> str:
    name = str(error["loc"][0]).upper()
    given = "" if name.endswith("URL") else f" ({error['input']!r})"  # A URL may hold a secret.
    return f"SPORTELLO_{name} is wrong{given}: {error['msg']}."
