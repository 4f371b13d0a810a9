"""Registers the tools of the MCP servers that the owner lists in `mcp.json`."""

import asyncio
import json
import logging
import re
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from bot.errors import MissingExtra, OperatorError
from bot.runtime.agents import jsonfile
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Arguments, Grounded, Tool
from bot.runtime.tools.registry import ToolRegistry

if TYPE_CHECKING:
    from mcp import Client

log = logging.getLogger(__name__)

CONNECT_SECONDS = 30.0
RECONNECT_SECONDS = 10.0


class _Entry(BaseModel, frozen=True, extra="forbid"):
    type: str = ""
    """Other MCP clients write this key. It is ignored: `command` or `url` sets the transport."""
    disabled: bool = False
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    read_only: list[str] = []
    """The owner lists the read-only tools here. A server's claims about its tools are ignored."""
    timeout: float = Field(30.0, gt=0)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('give either "command" or "url"')
        return self


class _File(BaseModel):
    servers: dict[str, _Entry] = Field(alias="mcpServers")


@asynccontextmanager
async def connected(file: Path, registry: ToolRegistry) -> AsyncIterator[None]:
    """Connect to the MCP servers, and add their tools to the registry.

    While the block runs, a server that is down is tried again every `RECONNECT_SECONDS`.
    """
    servers = [
        _Server(name, entry, registry) for name, entry in _read(file).items() if not entry.disabled
    ]
    tasks = [asyncio.create_task(server.keep_connected()) for server in servers]
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(CONNECT_SECONDS):
                await asyncio.gather(*(server.tried.wait() for server in servers))
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _read(file: Path) -> dict[str, _Entry]:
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


class _Server:
    def __init__(self, name: str, entry: _Entry, registry: ToolRegistry) -> None:
        self._name, self._entry, self._registry = name, entry, registry
        self._client: Client | None = None
        self._lost = asyncio.Event()
        self._registered: set[str] = set()
        self.tried = asyncio.Event()

    async def keep_connected(self) -> None:
        while True:
            try:
                async with AsyncExitStack() as stack:
                    client = await self._connect(stack)
                    await self._register_tools(client)
                    self._client = client
                    self._lost.clear()
                    self.tried.set()
                    await self._lost.wait()
            except Exception as error:
                if self._client or not self.tried.is_set():
                    log.warning("The MCP server %s cannot be used: %s", self._name, _cause(error))
            was_up, self._client = self._client is not None, None
            self.tried.set()
            await asyncio.sleep(0 if was_up else RECONNECT_SECONDS)

    async def _connect(self, stack: AsyncExitStack) -> "Client":
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        entry = self._entry
        target: Any
        if entry.url:
            http = httpx2.AsyncClient(headers=entry.headers, timeout=entry.timeout)
            target = streamable_http_client(
                entry.url, http_client=await stack.enter_async_context(http)
            )
        else:
            program = StdioServerParameters(command=entry.command, args=entry.args, env=entry.env)
            # `errlog` defaults to what `sys.stderr` was at import, which may not be a real file.
            target = stdio_client(program, errlog=sys.__stderr__ or sys.stderr)
        read_timeout = max(entry.timeout, CONNECT_SECONDS)
        return await stack.enter_async_context(Client(target, read_timeout_seconds=read_timeout))

    async def _register_tools(self, client: "Client") -> None:
        page = await client.list_tools()
        offered = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            offered += page.tools
        for name in set(self._entry.read_only) - {each.name for each in offered}:
            log.warning(
                "The MCP server %s has no tool %s, which read_only names.", self._name, name
            )
        for each in offered:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{self._name}_{each.name}")
            if self._registry.tool(name, builtin=False) and name not in self._registered:
                log.warning("The MCP tool %s is left out: another tool has that name.", name)
                continue
            read_only = each.name in self._entry.read_only
            self._registered.add(name)
            tool = Tool(
                name,
                each.description or each.name,
                _Schema(each.input_schema),
                partial(self._call, each.name),
                read_only=read_only,
                needs_approval=not read_only,
                repeatable=read_only,
                timeout=self._entry.timeout,
            )
            self._registry.put(tool)

    async def _call(self, name: str, _context: Context, arguments: dict[str, Any]) -> Any:
        from mcp.shared.exceptions import MCPError, SessionNotFoundError
        from mcp_types import CONNECTION_CLOSED, INVALID_PARAMS, METHOD_NOT_FOUND, TextContent

        if self._client is None:
            raise RuntimeError(f"The server {self._name} is not connected.")
        try:
            result = await self._client.call_tool(name, arguments)
        except SessionNotFoundError:  # The server has restarted, and did not run the call.
            self._lost.set()
            raise
        except Exception as error:
            code = error.code if isinstance(error, MCPError) else None
            if code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise
            # After any other error, even a proxy's error page, the call may have taken effect.
            # TimeoutError tells the caller that the outcome is unknown.
            if code == CONNECTION_CLOSED or not isinstance(error, MCPError | RuntimeError):
                self._lost.set()
                raise TimeoutError(f"The server {self._name} went away during the call.") from error
            raise TimeoutError(f"The server {self._name} gave no usable answer: {error}") from error
        text = "\n".join(part.text for part in result.content if isinstance(part, TextContent))
        if result.is_error:
            raise RuntimeError(text)
        return text or result.structured_content


@dataclass(frozen=True)
class _Schema:
    """This tool signature validates arguments against the tool's JSON Schema."""

    schema: Mapping[str, Any]
    grounded: Mapping[str, Grounded] = field(default_factory=dict)

    def parse(self, arguments: Arguments) -> dict[str, Any]:
        from jsonschema import Draft202012Validator
        from jsonschema.validators import validator_for
        from referencing import Registry

        composed = self.schema.keys() & {"allOf", "anyOf", "oneOf", "$ref"}
        strict = {"additionalProperties": bool(composed), **self.schema}
        # The registry is empty so that the validator never fetches a schema's references.
        validator = validator_for(strict, Draft202012Validator)(strict, registry=Registry())
        if errors := [f"{e.json_path}: {e.message}" for e in validator.iter_errors(arguments)]:
            raise ValueError("; ".join(errors))
        return dict(arguments)

    def dump(self, result: Any) -> Any:
        return result

    def load(self, stored: Any) -> Any:
        return stored


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"
