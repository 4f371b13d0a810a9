import pytest

from bot.cli import home
from bot.cli.doctor import telegram
from bot.cli.settings import Settings

HOOK = "https://shop.example/telegram"


@pytest.mark.parametrize(
    ("ours", "at_telegram", "failures"),
    [
        (None, None, []),
        (HOOK, HOOK, []),
        (None, HOOK, ["A webhook at shop.example takes the bot's messages."]),
        (HOOK, None, ["Telegram has no webhook for this bot, so no message arrives."]),
        (HOOK, "https://b.example/x", ["Telegram posts to another address, at b.example."]),
    ],
)
async def test_the_doctor_compares_the_webhook_with_the_settings(
    api, tmp_path, ours, at_telegram, failures
):
    (tmp_path / home.STARTED).touch()
    api.webhook, api.webhook_info["url"] = bool(at_telegram), at_telegram
    settings = Settings(home=tmp_path, token=api.token, api_url=api.url, webhook_url=ours)
    assert [each.text async for each in telegram.webhook(settings) if each.remedy] == failures
