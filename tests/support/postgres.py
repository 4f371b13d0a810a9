"""A real PostgreSQL server of the tests' own, on loopback."""

import asyncio
import os
import random
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import asyncpg

WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
PORTS = range(20_000, 32_000)[WORKER % WORKERS :: WORKERS]
_unused_ports = iter(random.sample(PORTS, len(PORTS)))  # Two test runs may share a machine.


def programs() -> Path | None:
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


def free_port() -> int:
    """Return a port that stays free until the caller's server starts, or while it restarts.

    The range is below the ports that the system hands out by itself, and each pytest-xdist
    worker has its own part of the range.
    """
    for port in _unused_ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("This worker has used all of its ports.")


def query(url, statement) -> list[tuple]:
    """It blocks, so that it can be asked from anywhere."""

    async def ask():
        connection = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await connection.fetch(statement)]
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ask()).result()


class PostgresServer:
    def __init__(self, *, durable=False):
        self.port, self._names, self._durable = free_port(), count(), durable
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-D", "data", "-U", "bot", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} {'' if self._durable else '-F'}"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def database(self) -> str:
        """The URL of a new, empty one."""
        name = f"test{next(self._names)}"
        query(self._url("postgres"), f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://bot@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
