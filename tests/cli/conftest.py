import asyncio
import sys

import pytest

from bot.cli.main import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `sportello` in this process, and return its exit status and all of its output."""

    def run():
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code

    async def command(*arguments, **settings):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["sportello", *map(str, arguments)])
            patch.setattr("os.umask", lambda _: 0)
            for name, value in settings.items():
                patch.setenv(f"SPORTELLO_{name.upper()}", str(value))
            status = await asyncio.to_thread(run)
        return status, "".join(capsys.readouterr())

    return command
