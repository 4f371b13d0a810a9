import asyncio
import json
import os
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest
from mcp_types import CallToolResult

from bot.errors import OperatorError
from bot.runtime.tools import mcp
from bot.runtime.tools.mcp import server
from bot.runtime.tools.mcp.results import as_text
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
    monkeypatch.setattr(server, "RECONNECT_SECONDS", 0.1)
    configure(bench, url=f"http://127.0.0.1:{port}/mcp")
    await bench.start()  # The bot starts first, to show that it runs while a server is down.
    process = await asyncio.create_subprocess_exec(sys.executable, SERVER, str(port))
    await bench.until(lambda: "notes_add" in bench.app.services.registry.tools)
    yield bench
    await bench.stop()
    if process.returncode is None:
        process.kill()
    await process.wait()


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
    signature = server._Schema({**draft7, "allOf": [{"properties": {"pair": pair}}]})
    assert signature.parse({"pair": [1, "a"]}) == {"pair": [1, "a"]}
    with pytest.raises(ValueError, match="not of type 'integer'"):
        signature.parse({"pair": ["a", "a"]})


@pytest.fixture
async def notes(bench):
    configure(bench, command=sys.executable, args=[SERVER], timeout=20, read_only=["read", "pid"])
    bench.agent(tools=["notes_read", "notes_pid"])
    return await bench.start()


async def call(bench, tool):
    bench.model.replies = [calls((f"notes_{tool}", {}))]
    await bench.user.say("Go")
    return bench.model.last[-1][1]


@pytest.mark.slow
async def test_a_server_that_died_while_idle_is_started_again_for_the_next_call(notes):
    os.kill(first := int(await call(notes, "pid")), signal.SIGKILL)
    assert int(await call(notes, "pid")) != first


@pytest.mark.slow
async def test_a_server_that_hangs_is_replaced(bench, monkeypatch):
    monkeypatch.setattr(server, "SHORTEST_CHECK_TIMEOUT", 2)
    configure(bench, command=sys.executable, args=[SERVER], timeout=2, read_only=["pid", "hang"])
    bench.agent(tools=["notes_hang", "notes_pid"])
    await bench.start()
    first = int(await call(bench, "pid"))
    assert "timed out" in await call(bench, "hang")
    await bench.until(lambda: bench.db.outages.failing)
    await bench.until(lambda: not bench.db.outages.failing)
    assert int(await call(bench, "pid")) != first and not psutil.pid_exists(first)


@pytest.mark.slow
async def test_a_server_that_cannot_start_is_an_outage(bench):
    bench.home.mkdir()
    script = bench.home / "server.py"
    configure(bench, command=sys.executable, args=[str(script)])
    await bench.start()
    await bench.pass_time(seconds=31)
    await bench.sees(bench.admin, "MCP server notes is not working")
    script.write_text(Path(SERVER).read_text())
    await bench.sees(bench.admin, "MCP server notes works again")
    assert len(bench.admin.messages) == 2


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "notes://a", **fields}}


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([text("Found:"), resource(text="milk")], None, "Found:\n[notes://a]\nmilk"),
        ([resource(blob="bWlsaw==")], None, "[notes://a]\nmilk"),
        ([resource(blob="/wA=")], None, "[notes://a: binary data, which cannot be shown]"),
        ([{"type": "resource_link", "uri": "notes://a", "name": "A"}], None, "[Link A: notes://a]"),
        ([{"type": "image", "data": "", "mimeType": "image/png"}], None, "[image/png data, which"),
        ([text("Done.")], {"città": 7}, 'Done.\n{"città": 7}'),
        ([], {"id": 7}, '{"id": 7}'),
    ],
)
def test_no_part_of_a_result_is_dropped(content, structured, expected):
    result = CallToolResult.model_validate({"content": content, "structuredContent": structured})
    assert as_text(result).startswith(expected)


@pytest.mark.parametrize(
    ("texts", "structured"),
    [(['{"id": 7}'], {"id": 7}), (["7"], {"result": "7"}), (["1", "2"], {"result": [1, 2]})],
)
def test_structured_content_that_repeats_the_text_is_shown_once(texts, structured):
    fields = {"content": [text(each) for each in texts], "structuredContent": structured}
    assert as_text(CallToolResult.model_validate(fields)) == "\n".join(texts)
