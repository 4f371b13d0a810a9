"""The manual's examples, run as they are printed."""

import json
import re

from bot.cli.evaluation.cases import Case
from tests.support.manual import ROOT, examples


def install_coupons(bench):
    (bench.home / "plugins").mkdir(parents=True)
    (bench.home / "plugins" / "coupons.py").write_text(examples("tools.md", "python")[0])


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
    _, shop, interviewer, special, case = map(json.loads, examples("agents.md", "json"))
    _, agent = map(json.loads, examples("intents.md", "json"))
    install_coupons(bench)
    bench.agent("interviewer", **interviewer)
    bench.agent("special", **special)
    bench.agent(**agent)
    (bench.home / "agents/prompts/shop.json").write_text(json.dumps(shop))
    await bench.start()
    assert list(bench.app.services.agents.problems()) == []
    assert Case.model_validate(case).refunds[0].amount == 60


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
