import os

import pytest

from bot.errors import OperatorError
from bot.shop.gateways import load
from bot.shop.tables import Order
from tests.support.stripe_server import StripeServer
from tests.support.woocommerce_server import WooServer


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SPORTELLO_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def write(folder, **settings):
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))


def test_without_settings_every_refund_is_manual(home):
    assert load(home).for_order(Order(payment_id="pi_1", remote_id="7")) is None


async def test_an_order_goes_to_the_service_that_took_its_payment(home, monkeypatch):
    async with StripeServer() as stripe, WooServer() as woo:
        write(home, **{**stripe.env, **woo.env, "SPORTELLO_STRIPE_KEY": "overridden"})
        write(home.parent, **stripe.env, SPORTELLO_WOO_KEY="overridden")
        monkeypatch.setenv("SPORTELLO_WOO_KEY", woo.env["SPORTELLO_WOO_KEY"])
        stripe.add_payment("pi_1", 100)
        gateways = load(home)
        for order, name in [
            (Order(payment_id="pi_1"), "stripe"),
            (Order(payment_id="pi_1", remote_id="7"), "woocommerce"),
        ]:
            assert gateways.for_order(order).name == name
            assert await gateways.for_order(order).refunds(order) == []
        assert gateways.for_order(Order(remote_id="7")) is None
        assert gateways.for_order(Order(payment_id="paypal-1")) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SPORTELLO_WOO_URL", "http://shop.invalid"),
        ("SPORTELLO_WOO_URL", "https://me:hush@shop.invalid"),
        ("SPORTELLO_WOO_URL", "shop.invalid"),
        ("SPORTELLO_WOO_URL", ""),
        ("SPORTELLO_WOO_SECRET", ""),
        ("SPORTELLO_WOO_SECRET", "hush hush"),
    ],
)
def test_a_bad_setting_is_named_but_not_shown(home, name, value):
    good = {"URL": "https://shop.invalid", "KEY": "ck", "SECRET": "hush"}
    write(home, **{f"SPORTELLO_WOO_{key}": good[key] for key in good} | {name: value})
    with pytest.raises(OperatorError, match=name) as caught:
        load(home)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"URL": "http://a.invalid", "TOKEN": "hush"}, "https://"),
        ({"URL": "https://a.invalid/admin", "TOKEN": "hush"}, "root address"),
        ({"TOKEN": "hush"}, "SPORTELLO_SHOPIFY_URL"),
        ({"URL": "https://a.invalid"}, "either"),
        ({"URL": "https://a.invalid", "TOKEN": "hush", "CLIENT_ID": "1"}, "not both"),
        ({"URL": "https://a.invalid", "CLIENT_ID": "1"}, "SPORTELLO_SHOPIFY_CLIENT_SECRET"),
    ],
)
def test_bad_shopify_settings_are_explained(home, settings, cause):
    write(home, **{f"SPORTELLO_SHOPIFY_{name}": value for name, value in settings.items()})
    with pytest.raises(OperatorError, match=cause) as caught:
        load(home)
    assert "hush" not in str(caught.value)


def test_two_live_shops_are_refused(home):
    names = "WOO_URL", "WOO_KEY", "WOO_SECRET", "SHOPIFY_URL", "SHOPIFY_TOKEN"
    write(home, **{f"SPORTELLO_{name}": "https://a.invalid" for name in names})
    with pytest.raises(OperatorError, match="one live shop"):
        load(home)
