"""Ports and HTTP servers on the loopback interface."""

import os
import random
import socket
from contextlib import suppress

from aiohttp import web

WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
PORTS = range(20_000, 32_000)[WORKER % WORKERS :: WORKERS]
_unused_ports = iter(random.sample(PORTS, len(PORTS)))  # Two test runs may share a machine.


def free_port() -> int:
    """Return a port that stays free until the caller's server starts, or while it restarts.

    The range is below the ports that the system hands out by itself, and each pytest-xdist
    worker has its own part of the range.
    """
    for port in _unused_ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("This worker has used all of its ports.")


async def serve(app, port=0, shutdown_timeout=0.1, **options) -> tuple[web.AppRunner, int]:
    """Start serving an app. Return the runner, whose `cleanup` stops it, and the port."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=shutdown_timeout, **options)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    return runner, runner.addresses[0][1]
