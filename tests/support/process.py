"""`sportello run` as a real process, against the loopback Bot API."""

import asyncio
import json
import os
import sqlite3
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bot.cli.home import choose_agents, has_chosen_agents
from tests.support.bot_api import PATIENCE
from tests.support.postgres import query

SPORTELLO = Path(sys.executable).with_name("sportello")
EMAIL = "ann@example.com"

# Every effect is a line in `effects`. While `stall` exists, a tool stalls after its effect.
PLUGIN = '''
import asyncio

from bot.api import Card, Context, Flow, tool, workflow


async def act(ctx: Context, parcel: str) -> str:
    with (ctx.home / "effects").open("a") as effects:
        print(parcel, ctx.key, file=effects)
    await asyncio.sleep(0.1)
    while (ctx.home / "stall").exists():
        await asyncio.sleep(0.05)
    return "gone"


@tool(needs_approval=True, timeout=600)
async def ship_once(ctx: Context, parcel: str) -> str:
    """Ship a parcel, by a carrier that would ship it again."""
    return await act(ctx, parcel)


@tool(needs_approval=True, repeatable=True, timeout=600)
async def ship_by_key(ctx: Context, parcel: str) -> str:
    """Ship a parcel, by a carrier that knows a repeated key."""
    return await act(ctx, parcel)


@ship_once.on_request
@ship_by_key.on_request
async def card(ctx: Context, parcel: str) -> Card:
    return Card(f"parcel {parcel}")


@workflow(command="Ship a parcel")
def ship(flow: Flow) -> None:
    flow.call(ship_once, parcel=flow.goal)


@workflow(command="Ship a parcel, with a key")
def keyed(flow: Flow) -> None:
    flow.call(ship_by_key, parcel=flow.goal)
'''


class Sportello:
    def __init__(self, home: Path, api, **settings):
        self.home, self.api = home, api
        self.settings = {"home": home, "token": api.token, "api_url": api.url, "voice": "off"}
        self.settings["encoder"] = "off"
        self.settings |= {name: value for name, value in settings.items() if value}
        self.log = ""
        """All that every start has printed."""
        self.process = None
        (home / "plugins").mkdir(parents=True, exist_ok=True)
        (home / "plugins/shipping.py").write_text(PLUGIN)

    async def launch(self):
        self.process = await self._spawn("run")
        self._reader = asyncio.create_task(self._read(self.process.stdout))

    async def start(self):
        """Launch it, and wait until it has caught up and waits for updates."""

        def polling():
            return any(call.params.get("timeout") for call in self.api.calls[earlier:])

        earlier = len(self.api.calls)
        await self.launch()
        await self.api.until(lambda: polling() or self._reader.done())
        assert not self._reader.done(), self.log

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.ended()

    async def restart(self):
        await self.kill()
        await self.start()

    async def terminate(self) -> int:
        self.process.terminate()
        return await self.ended()

    async def ended(self) -> int:
        async with asyncio.timeout(PATIENCE):
            await self._reader
            return await self.process.wait()

    async def command(self, *arguments, status=0) -> str:
        process = await self._spawn(*arguments)
        output = (await process.communicate())[0].decode()
        assert process.returncode == status, output
        return output

    async def import_orders(self, *ids):
        """Orders of 120.00, delivered 20 days ago: 60.00 is due on each. The personas stay open."""
        if not has_chosen_agents(self.home):
            choose_agents(self.home, shop=False)
        day = (datetime.now(UTC) - timedelta(days=20)).date()
        rows = "".join(f"{order},{EMAIL},120.00,EUR,{day}\n" for order in ids)
        file = self.home / "orders.csv"
        file.write_text(f"id,email,total,currency,delivered_on\n{rows}")
        await self.command("orders", "import", file)

    async def refunds(self) -> list[tuple[str, str, str]]:
        listed = json.loads(await self.command("refunds", "list", "--json"))
        return [(refund["order"], refund["amount"], refund["status"]) for refund in listed]

    @property
    def effects(self) -> list[tuple[str, str]]:
        """The parcel and the key of each."""
        file = self.home / "effects"
        lines = file.read_text().splitlines() if file.exists() else []
        return [tuple(line.split()) for line in lines]

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.home / "sportello.db", timeout=PATIENCE, isolation_level=None)

    def sql(self, statement) -> list[tuple]:
        if url := self.settings.get("database_url"):
            return query(url, statement)
        with closing(self.connect()) as database:
            return database.execute(statement).fetchall()

    async def quiet(self, seconds=PATIENCE):
        """Wait until it has nothing left to do, so that a repeat would have shown by now."""
        work = """SELECT 1 FROM inbox WHERE NOT handled UNION SELECT 1 FROM outbox WHERE pending
                  UNION SELECT 1 FROM runs WHERE state IN ('queued', 'ready')"""
        await self.api.until(lambda: not self.api.updates and not self.sql(work), seconds)

    async def _spawn(self, *arguments):
        env = {name: value for name, value in os.environ.items() if "SPORTELLO_" not in name}
        env |= {f"SPORTELLO_{name.upper()}": str(value) for name, value in self.settings.items()}
        return await asyncio.create_subprocess_exec(
            SPORTELLO, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=env, cwd=self.home
        )

    async def _read(self, output):
        async for line in output:
            self.log += line.decode(errors="replace")
            self.api.changed()
