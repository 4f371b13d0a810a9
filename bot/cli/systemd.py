"""The `sportello service` command, which writes a systemd unit for this installation."""

import os
import pwd
import re
import shlex
import shutil
import sys
from pathlib import Path

from bot.cli import home
from bot.cli.settings import Settings
from bot.errors import OperatorError

NAME = "sportello.service"
HEADER = "# Written by `sportello service`. Make your changes with `systemctl edit`.\n"
UNIT = """\
[Unit]
Description=Sportello
Wants=network-online.target
After=network-online.target

[Service]
Type=notify
User={user}
Environment={environment}
WorkingDirectory={folder}
ExecStart={program} run
Restart=on-failure
RestartSec=10
# A start may have to download a model, or upgrade the database.
TimeoutStartSec=infinity
WatchdogSec=45
# The default signal would write people's messages into a core dump.
WatchdogSignal=SIGKILL
# The bot stops its own workers, and lets a payment under way finish.
KillMode=mixed
TimeoutStopSec=300
NoNewPrivileges=yes
PrivateTmp=yes
ProtectHome=read-only
ProtectSystem=strict
ReadWritePaths={writable}

[Install]
WantedBy=multi-user.target
"""
_SHELL_SETTING = re.compile(r"SPORTELLO_(?!HOME$|MODELS$)\w+|(ALL|HTTPS?)_PROXY", re.IGNORECASE)


def write_unit(settings: Settings, path: Path | None) -> None:
    path = (path or settings.home).absolute()
    try:
        unit = HEADER + _unit(settings)
        path = path / NAME if path.is_dir() else path
        if path.exists() and not path.read_bytes().startswith(HEADER.encode()):
            raise OperatorError(f"{path} exists, and this command did not write it. Move it first.")
        path.write_text(unit, encoding="utf-8")
    except OSError as error:
        raise OperatorError(f"Cannot write {error.filename}: {error.strerror}.") from None
    # A second bot on this machine needs a unit with another name, so the file's name is kept.
    name = path.stem if re.fullmatch(r"[\w.-]+\.service", path.name, re.ASCII) else "sportello"
    print(
        f"Wrote {path}. To run the bot now, and whenever this computer starts:\n"
        f"  sudo install -m 644 {shlex.quote(str(path))} /etc/systemd/system/{name}.service\n"
        "  sudo systemctl daemon-reload\n"
        f"  sudo systemctl enable --now {name}\n"
        "A monitor or cron can check the bot, from any folder, with:\n"
        f"  SPORTELLO_HOME={shlex.quote(str(settings.home))} {shlex.quote(str(_program()))} health"
    )
    if settings.token is None:
        print("The service cannot start yet, because there is no token. Run: sportello setup")
    if names := sorted(filter(_SHELL_SETTING.fullmatch, os.environ)):
        print(
            f"The service will not see this shell's {', '.join(names)}. Put settings in "
            f"{settings.env_file}, and add a proxy with `systemctl edit {name}`."
        )


def _unit(settings: Settings) -> str:
    writable = [settings.home, settings.models]
    if isinstance(database := home.database_address(settings), Path):
        writable.append(database.absolute().parent)
    settings.models.mkdir(parents=True, exist_ok=True)  # systemd needs each path to exist.
    folders = f"SPORTELLO_HOME={settings.home}", f"SPORTELLO_MODELS={settings.models}"
    return UNIT.format(
        user=_account(),
        environment=" ".join(map(_quoted, folders)),
        # The bot also reads the `.env` in its working folder.
        folder=_escaped(Path.cwd() if Path(".env").is_file() else settings.home),
        program=_quoted(_program()),
        writable=" ".join(map(_quoted, dict.fromkeys(writable))),
    )


def _program() -> Path:
    found = shutil.which("sportello", path=Path(sys.executable).parent)
    return Path(found or sys.argv[0]).absolute()


def _account() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _quoted(value: Path | str) -> str:
    return f'"{_escaped(value)}"'


def _escaped(value: Path | str) -> str:
    text = str(value)
    if not text.isprintable() or {'"', "\\"} & set(text):
        raise OperatorError(f"A systemd unit cannot name {text!r}. Use a folder with a plain name.")
    return text.replace("%", "%%")
