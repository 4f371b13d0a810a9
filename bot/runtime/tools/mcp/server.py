"""Keeps one MCP server connected, and makes its calls."""

import asyncio
import logging
import re
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Self

from pydantic import BaseModel, Field, model_validator

from bot.errors import first_error
from bot.locales import clipped, t
from bot.outages import OutageMonitor
from bot.retry import Backoff
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Tool
from bot.runtime.tools.registry import ToolRegistry
from bot.runtime.tools.signature import Arguments, Grounded

if TYPE_CHECKING:
    from mcp import Client
    from mcp_types import CallToolResult

log = logging.getLogger(__name__)

SERVICE = "MCP server "
"""The admins know a server's outage by these words and the server's name."""
CONNECT_SECONDS = 30.0
RECONNECT_SECONDS = 15.0
"""The longest wait between two attempts to connect."""
SETTLE_SECONDS = 2.0
"""A server counts as working once it answers this long after its start."""
CHECK_SECONDS = 60.0
SHORTEST_CHECK_TIMEOUT = 5.0
SHORTEST_SECRET = 6


class Entry(BaseModel, frozen=True, extra="forbid"):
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


class Server:
    def __init__(
        self, name: str, entry: Entry, registry: ToolRegistry, outages: OutageMonitor
    ) -> None:
        self._name, self._entry, self._registry = name, entry, registry
        self._service, self._outages = f"{SERVICE}{name}", outages
        self._backoff = Backoff(RECONNECT_SECONDS)
        self._client: Client | None = None
        self._connected = asyncio.Condition()
        self._suspect = asyncio.Event()
        self._registered: set[str] = set()
        self.tried = asyncio.Event()
        registry.awaited_prefixes.add(self._tool_name(""))
        outages.watch(self._service, t("outage_effect.mcp"))

    def missing(self) -> str | None:
        """Return why the server's tools cannot be used, or None if they can."""
        if self._client:
            return None
        failure = self._outages.failing.get(self._service)
        return failure.cause if failure else f"{self._service}: it does not answer."

    async def keep_connected(self) -> NoReturn:
        while True:
            try:
                async with AsyncExitStack() as stack:
                    client = await self._connect(stack)
                    await self._register_tools(client)
                    await self._supervise(client)
            except Exception as error:
                self._outages.failed(self._service, f"{self._service}: {self._cause(error)}")
                self.tried.set()
                await asyncio.sleep(self._backoff.after(error))

    async def _supervise(self, client: "Client") -> NoReturn:
        """Offer the client to calls, until the server fails a check."""
        self._client, wait = client, SETTLE_SECONDS
        self.tried.set()
        try:
            async with self._connected:
                self._connected.notify_all()
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._suspect.wait()
                self._suspect.clear()
                await self._check(client)
                self._outages.succeeded(self._service)
                self._backoff.reset()
                wait = CHECK_SECONDS
        finally:
            self._client = None

    async def _check(self, client: "Client") -> None:
        # The protocol's newest version has no ping.
        async with asyncio.timeout(max(self._entry.timeout, SHORTEST_CHECK_TIMEOUT)):
            await client.list_tools(cache_mode="bypass")

    async def _working_client(self) -> "Client":
        """Return a client whose server has just answered. If it has stopped, wait for its restart.

        Without this check, a call that never reached the server would have an unknown outcome.
        """
        if client := self._client:
            with suppress(Exception):
                await self._check(client)
                return client
            self._suspect.set()
        outage = self._outages.failing.get(self._service)
        if not (outage and outage.lasting):
            with suppress(TimeoutError):
                async with asyncio.timeout(self._entry.timeout / 2), self._connected:
                    await self._connected.wait_for(lambda: self._client not in (None, client))
        if self._client is None or self._client is client:
            raise RuntimeError(f"The server {self._name} is not connected.")
        return self._client

    def _cause(self, error: BaseException) -> str:
        """Describe an error without the server's address or keys, which its text may quote."""
        error = first_error(error)
        if isinstance(error, TimeoutError):
            return "it does not answer."
        text = re.sub(r"\w+://\S+", "…", str(error))
        for value in (*self._entry.headers.values(), *(self._entry.env or {}).values()):
            for word in (each for each in value.split() if len(each) >= SHORTEST_SECRET):
                text = text.replace(word, "…")
        return f"{type(error).__name__}: {clipped(' '.join(text.split()), 200)}"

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
            name = self._tool_name(each.name)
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
        self._registry.awaited_prefixes.discard(self._tool_name(""))

    def _tool_name(self, name: str) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self._name}_{name}")

    async def _call(self, name: str, _context: Context, arguments: dict[str, Any]) -> Any:
        from bot.runtime.tools.mcp.results import as_text

        try:
            client = await self._working_client()
            result = await self._send(client, name, arguments)
        except BaseException:  # This includes the cancellation of a call that ran out of time.
            self._suspect.set()
            raise
        if result.is_error:
            raise RuntimeError(as_text(result))
        return as_text(result)

    async def _send(
        self, client: "Client", name: str, arguments: dict[str, Any]
    ) -> "CallToolResult":
        from mcp.shared.exceptions import MCPError, SessionNotFoundError
        from mcp_types import CONNECTION_CLOSED, INVALID_PARAMS, METHOD_NOT_FOUND

        try:
            return await client.call_tool(name, arguments)
        except SessionNotFoundError:  # The server has restarted, and did not run the call.
            raise
        except Exception as error:
            code = error.code if isinstance(error, MCPError) else None
            if code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise
            # After any other error, even a proxy's error page, the call may have taken effect.
            # TimeoutError tells the caller that the outcome is unknown.
            if code == CONNECTION_CLOSED or not isinstance(error, MCPError | RuntimeError):
                raise TimeoutError(f"The server {self._name} went away during the call.") from error
            raise TimeoutError(f"The server {self._name} gave no usable answer: {error}") from error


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
