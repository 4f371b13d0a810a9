"""The manual's examples, run as they are printed."""

import json
import re

from bot.channels.whatsapp import settings as whatsapp
from bot.cli import settings
from bot.cli.evaluation.cases import Case
from bot.shop.gateways import settings as gateways
from bot.shop.mail import smtp
from tests.support.manual import ROOT, examples

TOOL_GUIDE = "guides/add-a-tool.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]


def install_coupons(bench):
    (bench.home / "plugins").mkdir(parents=True)
    (bench.home / "plugins" / "coupons.py").write_text(examples(TOOL_GUIDE, "python")[0])


async def test_the_coupon_is_issued_only_after_a_tap(bench):
    install_coupons(bench)
    await bench.start()
    assert "/coupon – Ask for a discount" in await bench.user.say("/help")
    await bench.user.say("/coupon")
    await bench.user.say("It came late")
    await bench.user.tap("20%")
    assert "Reason: «It came late»" in bench.admin.messages[-1].text
    await bench.restart()
    assert list(bench.home.glob("coupon-*")) == []
    await bench.admin.tap("Approve")
    [coupon] = bench.home.glob("coupon-*")
    assert coupon.read_text() == "20% for user 10\n"
    assert bench.user.messages[-1].text == f"Your code for 20% off is {coupon.stem[7:]}."


async def test_the_agents_are_sound_and_the_case_is_valid(bench):
    _, shop, special = map(json.loads, examples("agents.md", "json"))
    _, _, interviewer = map(json.loads, examples("guides/write-a-persona.md", "json"))
    _, stock = map(json.loads, examples(TOOL_GUIDE, "json"))
    [case] = map(json.loads, examples("evaluation.md", "json"))
    _, agent = map(json.loads, examples("intents.md", "json"))
    install_coupons(bench)
    bench.agent("interviewer", **interviewer)
    bench.agent("special", **special)
    bench.agent(**agent)
    (bench.home / "agents/prompts/shop.json").write_text(json.dumps(shop))
    bench.agent("stock", **stock)
    (bench.home / "plugins/stock.py").write_text(examples(TOOL_GUIDE, "python")[1])
    await bench.start()
    assert list(bench.app.services.agents.problems()) == []
    assert Case.model_validate(case).refunds[0].amount == 60


def anchors(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    """Yield the file and the anchor of each link to the project's own files."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for target, anchor in links(page):
            assert target.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {target.name}#{anchor}"


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links(index)} == {index}


def test_the_reference_names_every_setting():
    groups = settings.Settings, gateways.Settings, smtp.Settings, whatsapp.Settings
    real = {f"SPORTELLO_{name.upper()}" for group in groups for name in group.model_fields}
    page = (ROOT / "docs/running/settings.md").read_text(encoding="utf-8")
    tables = page.partition("## Misspelt names")[0]
    assert set(re.findall(r"SPORTELLO_\w+", tables)) == real
