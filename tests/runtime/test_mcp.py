import asyncio
import json
import socket
import sys
from pathlib import Path

import pytest

from bot.errors import OperatorError
from bot.runtime.tools import mcp
from bot.runtime.tools.registry import ToolRegistry
from tests.support.scripted import calls

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")


def configure(bench, **entry):
    bench.agent(tools=["notes_add", "notes_read", "notes_die"])
    servers = {"notes": {"read_only": ["read"], **entry}}
    (bench.home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))


@pytest.fixture(params=["stdio", "http"])
async def bot(request, bench, monkeypatch):
    if request.param == "stdio":
        configure(bench, command=sys.executable, args=[SERVER])
        yield await bench.start()
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setattr(mcp, "RECONNECT_SECONDS", 0.1)
    configure(bench, url=f"http://127.0.0.1:{port}/mcp")
    await bench.start()  # The bot starts first, to show that it runs while a server is down.
    server = await asyncio.create_subprocess_exec(sys.executable, SERVER, str(port))
    await bench.until(lambda: "notes_add" in bench.app.services.registry.tools)
    yield bench
    await bench.stop()
    if server.returncode is None:
        server.kill()
    await server.wait()


async def test_a_tool_needs_approval_unless_the_owner_says_it_only_reads(bot):
    bot.model.replies = [calls(("notes_add", {"text": 5})), calls(("notes_add", {"text": "milk"}))]
    assert "asked an admin" in await bot.user.say("Note milk")
    assert "$.text: 5 is not of type 'string'" in bot.model.last[-1][1]
    bot.model.replies = [calls(("notes_read", {}))]
    await bot.other.say("Notes?")
    assert bot.model.last[-1] == ("tool", "none")
    bot.model.replies = [calls(("notes_read", {}))]
    await bot.admin.tap("Approve")
    assert bot.model.last[-1] == ("tool", "milk")

    bot.model.replies = [calls(("notes_die", {}))]
    await bot.user.say("Die")
    assert "check whether this took effect" in await bot.admin.tap("Approve")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"mcpServers":\n{"a": {}}}', 'line 2: "mcpServers.a": .*either "command" or "url"'),
        ("{\n\n,", "line 3: this is not JSON"),
    ],
)
async def test_a_wrong_configuration_names_its_line(tmp_path, source, message):
    (tmp_path / "mcp.json").write_text(source)
    with pytest.raises(OperatorError, match=message):
        async with mcp.connected(tmp_path / "mcp.json", ToolRegistry()):
            pass


def test_a_schema_is_read_in_its_own_dialect_and_may_be_composed():
    pair = {"type": "array", "items": [{"type": "integer"}, {"type": "string"}]}
    draft7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
    signature = mcp._Schema({**draft7, "allOf": [{"properties": {"pair": pair}}]})
    assert signature.parse({"pair": [1, "a"]}) == {"pair": [1, "a"]}
    with pytest.raises(ValueError, match="not of type 'integer'"):
        signature.parse({"pair": ["a", "a"]})
