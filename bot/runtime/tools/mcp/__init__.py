"""Registers the tools of the MCP servers that the owner lists in `mcp.json`."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from bot.errors import MissingExtra, OperatorError
from bot.outages import OutageMonitor
from bot.runtime.agents import jsonfile
from bot.runtime.tools.mcp.server import CONNECT_SECONDS, SERVICE, Entry, Server
from bot.runtime.tools.registry import ToolRegistry

log = logging.getLogger(__name__)


class _File(BaseModel):
    servers: dict[str, Entry] = Field(alias="mcpServers")


@asynccontextmanager
async def connected(
    file: Path, registry: ToolRegistry, outages: OutageMonitor | None = None
) -> AsyncIterator[None]:
    """Connect to the MCP servers, and add their tools to the registry.

    While the block runs, a server that stops or hangs is started again, and reported to `outages`.
    """
    monitor = outages or OutageMonitor()
    monitor.optional.add(SERVICE)
    servers = [
        Server(name, entry, registry, monitor)
        for name, entry in _read(file).items()
        if not entry.disabled
    ]
    tasks = [asyncio.create_task(server.keep_connected()) for server in servers]
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_SECONDS):
                await asyncio.gather(*(server.tried.wait() for server in servers))
        for cause in filter(None, (server.missing() for server in servers)):
            log.warning("Some tools cannot be used yet. %s", cause)
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _read(file: Path) -> dict[str, Entry]:
    if not file.exists():
        return {}
    try:
        source = file.read_text(encoding="utf-8-sig")
        servers = _File.model_validate(jsonfile.parse(source)).servers
    except UnicodeDecodeError:
        raise OperatorError(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise OperatorError(f"{file}, line {error.lineno}: this is not JSON: {error.msg}") from None
    except ValidationError as error:
        where, problem = error.errors()[0]["loc"], error.errors()[0]["msg"]
        line, name = jsonfile.line_of(source, where), ".".join(map(str, where))
        raise OperatorError(f'{file}, line {line}: "{name}": {problem}') from None
    if servers and not find_spec("mcp"):
        raise MissingExtra(str(file), "mcp")
    return servers
