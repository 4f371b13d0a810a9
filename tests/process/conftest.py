import pytest

from tests.support.bot_api import TOKEN
from tests.support.openai_server import OpenAIServer
from tests.support.process import Sportello


@pytest.fixture
def admin(api):
    return api.user(1, "Olga")


@pytest.fixture
async def model():
    async with OpenAIServer(default="The answer.") as model:
        yield model


@pytest.fixture
async def bot(tmp_path, api, model, admin, database_url):
    """Not yet started. However the test goes, the log holds no token and no traceback.

    The daily backup is off, because it would race with the damage that a test does at start-up.
    """
    settings = {"access": "open", "model": model.url, "database_url": database_url}
    bot = Sportello(tmp_path / "home", api, admins=admin.id, backup_days="0", **settings)
    yield bot
    await bot.kill()
    print(bot.log)
    assert TOKEN.partition(":")[2] not in bot.log
    assert "Traceback" not in bot.log
