"""Backup, restore and move, as the owner runs them."""

import pytest

from tests.support.process import EMAIL, Sportello
from tests.support.stripe_server import KEY, StripeServer


@pytest.fixture
async def successor(bot, api, tmp_path, request, database_url):
    """Another machine, with the same settings and a database of its own."""
    own = database_url and request.getfixturevalue("postgres").database()
    new = Sportello(tmp_path / "new", api, database_url=own)
    yield new
    await new.kill()
    assert "Traceback" not in new.log


async def ask_for_a_refund(ann, admin):
    ann.say(f"/refund 1002 {EMAIL}")
    ann.tap(await ann.expect(r"60\.00", button="Request refund"), "Request refund")
    return await admin.expect(r"60\.00.*1002", button="Approve")


async def test_a_refund_paid_after_the_backup_is_not_paid_twice(
    bot, successor, ann, admin, model, tmp_path
):
    async with StripeServer() as stripe:
        stripe.add_payment("pi_1", 12000)
        bot.settings |= {"stripe_url": stripe.url, "stripe_key": KEY}
        successor.settings = bot.settings | successor.settings
        await bot.import_orders("1002")
        (bot.home / "policy.toml").write_text("wait_for_goods = false")
        bot.sql("UPDATE orders SET payment_id = 'pi_1'")
        await bot.start()
        ann.say("My name is Ann")
        await ann.expect("The answer")
        card = await ask_for_a_refund(ann, admin)
        await bot.quiet()
        await bot.command("backup", tmp_path)
        assert "already running" in await bot.command("restore", "--replace", tmp_path, status=1)
        admin.tap(card, "Approve")
        await ann.expect("has been refunded")
        await bot.quiet()
        await bot.kill()
        stripe.idempotency_keys.clear()

        assert "All is well" in await successor.command("doctor")
        await successor.command("restore", tmp_path)
        assert await successor.refunds() == [("1002", "60.00", "pending")]
        await successor.start()
        again = await admin.expect("Restored from a backup", button="Approve")
        await successor.quiet()
        assert "Approved by" in card.text
        assert sum("Restored from" in text for text in admin.texts) == 1
        admin.tap(again, "Approve")
        await successor.quiet()
        assert await successor.refunds() == [("1002", "60.00", "paid")]
        assert len(stripe.refunds) == 1
        ann.say("What is my name?")
        await successor.quiet()
        assert "My name is Ann" in str(model.requests[-1]["messages"])


@pytest.mark.sqlite
async def test_a_request_is_approved_after_a_move_there_and_back(
    bot, ann, admin, postgres, tmp_path
):
    server, file = postgres.database(), f"sqlite:///{tmp_path / 'back.db'}"
    await bot.import_orders("1002")
    (bot.home / "policy.toml").write_text("wait_for_goods = false")
    await bot.start()
    card = await ask_for_a_refund(ann, admin)
    await bot.quiet()
    assert "already running" in await bot.command("move", server, status=1)
    await bot.kill()
    assert "Copied" in await bot.command("move", server)
    assert "was moved" in await bot.command("move", server, status=1)

    bot.settings["database_url"] = server
    assert "already there" in await bot.command("move", server, status=1)
    await bot.start()
    assert "already running" in await bot.command("move", file, status=1)
    await bot.command("backup", tmp_path / "server.zip")
    assert "already running" in await bot.command("restore", tmp_path / "server.zip", status=1)
    admin.tap(card, "Approve")
    task = await admin.expect("To do", button="Mark paid")
    await bot.quiet()
    assert await bot.terminate() == 0
    await bot.command("move", file)

    bot.settings["database_url"] = file
    await bot.start()
    admin.tap(task, "Mark paid")
    await ann.expect("has paid your refund")
    assert await bot.refunds() == [("1002", "60.00", "paid")]
    assert not any("Restored" in text for text in admin.texts)
