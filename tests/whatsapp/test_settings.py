import pytest

from bot.channels.whatsapp import settings
from bot.cli.doctor import channels as doctor
from bot.cli.settings import Settings
from bot.errors import OperatorError
from tests.support.cloud_api import TOKEN


@pytest.fixture
def change(meta, monkeypatch):
    def change(name, value):
        monkeypatch.setenv(f"SPORTELLO_WHATSAPP_{name}", value)

    for name, value in meta.env.items():
        monkeypatch.setenv(name, value)
    return change


async def findings():
    return [each async for each in doctor.whatsapp(Settings())]


async def test_it_is_off_by_default(tmp_path):
    assert settings.load(tmp_path) is None
    assert [(each.text, each.remedy) for each in await findings()] == [("It is off.", None)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "") for name in ("TOKEN", "PHONE_ID", "SECRET", "VERIFY")),
        ("PHONE_ID", "+39 02 1234"),
        ("URL", "http://graph.example"),
        ("TEMPLATE", "Order news"),
        ("TEMPLATE_LANGUAGES", "English"),
    ],
)
def test_a_missing_or_wrong_setting_is_named(change, tmp_path, name, value):
    change(name, value)
    with pytest.raises(OperatorError, match=f"SPORTELLO_WHATSAPP_{name} "):
        settings.load(tmp_path)


@pytest.mark.parametrize("path", ["", "/", "/v26.0/"])
async def test_the_doctor_names_the_number(change, meta, path):
    change("URL", meta.url + path)
    found = await findings()
    assert "Bottega" in found[0].text and not any(each.remedy for each in found)


@pytest.mark.parametrize("name", ["TOKEN", "PHONE_ID", "SECRET"])
async def test_the_doctor_finds_a_value_that_meta_refuses(change, name):
    change(name, f"{TOKEN}0")
    [finding] = await findings()
    assert name in finding.remedy and TOKEN not in finding.text
