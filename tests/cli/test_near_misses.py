"""A setting or file with a slightly wrong name stops the bot, unless a plugin uses that name."""

import pytest

from bot.cli import near_misses


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("file", "text", "remedy_text"),
    [
        ("home/.env", "SPORTELLO_SMTP_URI=secret", "Rename it SPORTELLO_SMTP_URL"),
        ("home/.env", "sportello_stripe_kye=secret", "Rename it SPORTELLO_STRIPE_KEY"),
        ("home/.env", "SPORTELLO_ADMIN=1", "Rename it SPORTELLO_ADMINS"),
        ("home/.env", "SPORTELLO_KEEPDAYS=1", "Rename it SPORTELLO_KEEP_DAYS"),
        ("home/.env", "SPORTELLO_SMTP_HOST=secret", "Rename it SPORTELLO_SMTP_URL"),
        ("home/.env", "SPORTELLO_STRIPE_SECRET_KEY=secret", "Rename it SPORTELLO_STRIPE_KEY"),
        ("home/.env", "SPORTELLO_SMTP_URL: smtp://secret", "Write it as SPORTELLO_SMTP_URL=value"),
        ("home/.env", "smtp_url=secret", "Rename it SPORTELLO_SMTP_URL"),
        (".env", "SPORTELLO_TOKEN=secret\nSMTP_URL=secret", "Rename it SPORTELLO_SMTP_URL"),
        (".env", "SPORTELO_SMTP_URL=secret", "Rename it SPORTELLO_SMTP_URL"),
        (".env.txt", "SPORTELLO_TOKEN=secret", "Rename it .env"),
        ("home/.env.txt", "", "Rename it .env"),
        ("home/env", "", "Rename it .env"),
        ("home/policy.toml.txt", "", "Rename it policy.toml"),
        ("home/Policy.toml", "", "Rename it policy.toml"),
        ("home/policy.tml", "", "Rename it policy.toml"),
        ("home/policy.yaml", "", "Rename it policy.toml"),
        ("home/policy (1).toml", "", "Rename it policy.toml"),
        ("home/refund-policy.toml", "", "home/policy.toml"),
        ("home/agents/policy.toml", "", "home/policy.toml"),
        ("home/.env", "SPORTELLO_MAIL_URL=secret", "Rename it SPORTELLO_SMTP_URL"),
        ("home/.env", "SPORTELLO_RETENTION_DAYS=30", "Rename it SPORTELLO_KEEP_DAYS"),
        ("home/mcp.json.txt", "", "Rename it mcp.json"),
        ("home/plugin/crm.py", "", "Rename it plugins"),
        ("home/plugins/crm.py.txt", "", "Rename it crm.py"),
    ],
)
def test_a_near_miss_is_named_with_its_remedy(tmp_path, file, text, remedy_text):
    write(tmp_path, {file: text})
    [found] = near_misses.find(tmp_path / "home")
    assert remedy_text in found.remedy and "secret" not in found.error


OWN = "CRM_URL COUPON_KEY SHOPIFY_URL SHOPIFY_TOKEN SMS_URL API_KEY INVOICE ADMIN_EMAIL PORT"


@pytest.mark.parametrize(
    "files",
    [
        {"home/.env": "\n".join(f"SPORTELLO_{name}=x" for name in OWN.split())},
        {"home/.env": "sportello_smtp_url=x\n# SPORTELLO_SMTP_URI=x\nexport SPORTELLO_TOKEN = x"},
        {"home/.env": "SPORTELLO_STRIPE_KEY=x\nSPORTELLO_STRIPE_COUPON=x\nHF_TOKEN=x"},
        {"home/.env": "SPORTELLO_ZOO_URL=x", "home/plugins/zoo.py": 'URL = "SPORTELLO_ZOO_URL"'},
        {"home/policy.txt": "", "home/plugins/terms.py": 'FILE = "policy.txt"'},
        {".env": "DATABASE_URL=x\nTOKEN=x"},
        {".env": "DATABASE_URL=x\nSPORTELLO_DATABASE_URL=\nSPORTELLO_TOKEN=x"},
        {".env.txt": "COLOUR=red", ".env.example": "SPORTELLO_TOKEN="},
        {f"home/policy.toml{end}": "" for end in ("", "~", ".bak", ".txt")},
        {"home/mcp.json.off": "", "home/policy.pdf": "", "home/.venv/x.py": "", "home/env/x": ""},
    ],
)
def test_what_is_right_or_belongs_to_others_passes(tmp_path, files):
    write(tmp_path, files)
    assert near_misses.find(tmp_path / "home") == []


@pytest.mark.parametrize("name", ["run", "chat", "doctor"])
async def test_the_commands_share_the_check(command, tmp_path, name):
    write(tmp_path, {"home/policy.toml.txt": ""})
    status, out = await command(name, smtp_uri="smtp://127.0.0.1")
    assert status == 1 and "SPORTELLO_SMTP_URI" in out and "policy.toml.txt" in out
    assert not (tmp_path / "home/sportello.db").exists()
