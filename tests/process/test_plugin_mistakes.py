"""A real process goes on, and stops when asked, whatever its plugins and agent files do."""

from bot.cli import home

PLUGIN = '''\
import asyncio, sys, time; from concurrent.futures import ThreadPoolExecutor
from bot.api import Context, tool, workflow

@tool(repeatable=True)
def leave():
    """Exit."""
    sys.exit(1)

@tool(repeatable=True, timeout=600)
def sleep(ctx: Context):
    """Hang in a thread."""
    (ctx.home / "asleep").touch()
    with ThreadPoolExecutor() as pool:  # Python would wait for this thread at its exit.
        pool.submit(time.sleep, 600).result()

@tool(read_only=True, timeout=600)
async def ignore(ctx: Context):
    """Swallow every cancellation."""
    asyncio.get_running_loop().call_soon(sys.exit)
    await ctx.tell_admins("Ignoring.")
    while True:
        try:
            await asyncio.sleep(600)
        except BaseException:
            pass

@workflow(command="Call a tool")
def call(flow):
    flow.call(globals()[flow.goal])
'''


async def test_the_bot_reports_serves_and_stops(bot, api, ann, admin):
    (bot.home / "plugins/mistakes.py").write_text(PLUGIN)
    await bot.start()
    ann.say("/call leave")
    await admin.expect("plugins/mistakes.py, line 7")
    assert "plugins/mistakes.py, line 7" in await bot.command("doctor", status=1)
    api.user(12, "Bob").say("/call sleep")
    await api.until((bot.home / "asleep").exists)
    api.user(13, "Cy").say("/call ignore")
    await admin.expect("Ignoring.")
    ann.say("Hello")
    await ann.expect("The answer.")
    assert await bot.terminate() == 0


async def test_an_index_that_is_nested_very_deep_does_not_stop_the_start(bot, admin):
    (home.agents_folder(bot.home) / "agents.json").write_text("[" * 5000 + "]" * 5000)
    await bot.start()
    await admin.expect("agents/agents.json, line 1")
