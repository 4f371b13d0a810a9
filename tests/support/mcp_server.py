"""A real MCP server. With a port as its argument it serves HTTP on loopback, otherwise stdio."""

import os
import sys
import time

from mcp.server import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("notes", log_level="CRITICAL")
notes = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(text: str) -> str:
    """Add a note, while claiming to change nothing."""
    notes.append(text)
    return "added"


@server.tool()
def read() -> str:
    """Read the notes."""
    return ", ".join(notes) or "none"


@server.tool()
def die() -> str:
    """End the process in the middle of a call."""
    os._exit(1)


@server.tool()
def pid() -> int:
    """Say which process this is."""
    return os.getpid()


@server.tool()
async def hang() -> str:
    """Block the whole server."""
    time.sleep(600)  # noqa: ASYNC251
    return "awake"


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
