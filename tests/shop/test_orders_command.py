import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bot.cli.orders import TRACKED, app
from bot.errors import OperatorError

SAMPLES = Path(__file__).parent / "orders"


@pytest.fixture
def orders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {"SPORTELLO_HOME": str(tmp_path / "home"), "SPORTELLO_DATABASE_URL": None}

    def run(*words):
        return (
            CliRunner().invoke(app, list(map(str, words)), env=env, catch_exceptions=False).output
        )

    return run


def test_orders_are_imported_and_listed(orders):
    assert orders("import", SAMPLES / "hand-kept.csv").splitlines() == [
        "Imported 4 orders: 3374.40 EUR.",
        "New: 4",
        "Without a shipping or delivery date: 1",
        "Passed over, as not orders: hand-kept.csv, row 9",
        "Columns not read: Cliente",
    ]
    header, *lines = (line.split(",") for line in (SAMPLES / "plain.csv").read_text().splitlines())
    empty = dict.fromkeys(("shipped_on", *TRACKED), "")
    assert json.loads(orders("list", "--json")) == [
        dict(zip(header, x, strict=True), **empty) for x in lines
    ]
    assert orders("list").splitlines()[1].split() == lines[0]


def test_a_refused_file_leaves_nothing_until_its_flags_settle_it(orders):
    Path("f.csv").write_text("id;email;total;delivered_on\n1;a@b.it;5;\n2;a@b.it;1.234;03/04/2026")
    flags = []
    for flag in (["--currency", "EUR"], ["--decimal", "comma"], ["--dates", "dmy"]):
        with pytest.raises(OperatorError, match=" ".join(flag)):
            orders("import", "f.csv", *flags)
        assert json.loads(orders("list", "--json")) == []
        flags += flag
    orders("import", "f.csv", *flags)
    last = json.loads(orders("list", "--json"))[-1]
    assert (last["total"], last["delivered_on"]) == ("1234.00", "2026-04-03")


def test_a_missing_file_is_named(orders):
    with pytest.raises(OperatorError, match=r"Cannot read nowhere\.csv"):
        orders("import", "nowhere.csv")


def test_the_list_has_the_shipping_date(orders):
    orders("import", SAMPLES / "shopify.csv")
    assert json.loads(orders("list", "--json"))[0]["shipped_on"] == "2026-03-02"
    assert "2026-03-02" in orders("list")


def test_the_list_has_the_tracking_of_each_parcel(orders):
    orders("import", SAMPLES / "tracked.csv")
    whole, split, _ = json.loads(orders("list", "--json"))
    assert [whole[name] for name in TRACKED] == [
        *("DHL", "00340434161094042557", "https://example.com/t?id=0034&x=a_b", "2026-03-24")
    ]
    assert "parcels" not in whole
    assert (split["carrier"], split["tracking_number"]) == ("BRT, GLS", "B100, G200")
    assert [parcel["delivered_on"] for parcel in split["parcels"]] == ["2026-03-18", ""]


def test_a_refunded_sum_is_lowered_only_by_its_flag(orders):
    orders("import", SAMPLES / "shopify.csv")
    Path("f.csv").write_text((SAMPLES / "shopify.csv").read_text().replace("123,15.00", "123,5"))
    for _ in range(2):
        said = orders("import", "f.csv")
        assert "1001: 15.00 → 5.00 EUR" in said and "add --lower-refunded" in said
    assert "Lowered: 1" in orders("import", "f.csv", "--lower-refunded")
    assert "→" not in orders("import", "f.csv")
