"""Keep a backup of today's format: `python -m tests.formats.make`, before each release.

A file that was released is never made again or deleted: it stands for what owners have stored.
"""

import asyncio
import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.cli.backup import back_up
from bot.cli.settings import Settings
from bot.store import schema_version
from tests.support import shop
from tests.support.bench import BotHarness
from tests.support.files import attach

FOLDER = Path(__file__).parent


async def play(bench):
    """A few chats, a fact, a document, a paid refund and a pending one."""
    await shop.open_shop(bench, shop.PAY_AT_ONCE + "transit_days = 4\n")
    bench.model.replies = ["Ciao, è un piacere 👋", "Under the flowerpot.", "Hello."]
    await bench.user.say("Good morning")
    await bench.user.say("/remember I am vegan")
    notes = attach(bench, "document", b"The keys are under the flowerpot.", "notes.txt")
    await bench.user.say("Where are the keys?", attachment=notes)
    await bench.other.say("Hello from someone else")
    await shop.approve(bench, "1001")
    await bench.admin.tap("Mark paid")
    await shop.request(bench.user, "1002")
    bench.agent("mine", default=False, prompt="The owner wrote this.")


async def make(home: Path, path: Path):
    bench = BotHarness(home)
    try:
        await play(bench)
    finally:
        await bench.stop()
    await asyncio.to_thread(back_up, Settings(home=home), path)


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith("SPORTELLO_")]:
        del os.environ[name]
    with TemporaryDirectory() as scratch, chdir(scratch):
        asyncio.run(make(Path(scratch, "home"), FOLDER / f"{schema_version.known()[-1]}.zip"))
