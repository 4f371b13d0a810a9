"""What only admins do: read the books, and send in orders."""

import asyncio
import csv
import json

from typer.testing import CliRunner

from bot.cli.main import app
from bot.runtime.actions import Attachment
from bot.shop.tables import Order
from tests.support.shop import PAY_AT_ONCE, approve, labels, open_shop, quote


async def command(bench, *arguments):
    env = {"SPORTELLO_DATABASE_URL": bench.database_url}
    return await asyncio.to_thread(CliRunner().invoke, app, arguments, env=env)


async def upload(bench, actor, text, size=100):
    bench.channel.files["ref"] = text.encode()
    return await actor.say("", attachment=Attachment("document", "ref", "Ordini.CSV", size))


async def test_the_books_say_who_decided_and_keep_words_as_text(bench, tmp_path):
    shop = await open_shop(bench, PAY_AT_ONCE)
    assert "no refunds" in await shop.admin.say("/refunds")
    await quote(shop.user, "1002")
    await shop.user.tap("Add a reason")
    await shop.user.say('=SUM(A1);+1,"però"')
    await shop.user.tap("Done")
    await shop.user.tap("Request refund")
    await shop.admin.tap("Approve")
    await shop.second_admin.tap("Mark paid")
    assert "Only an admin" in await shop.user.say("/refunds")
    assert "paid: €60.00 (1)" in await shop.admin.say("/refunds")
    await shop.admin.tap("Export CSV")
    sent = shop.admin.messages[-1].file.content.encode()
    [row] = csv.DictReader(sent.decode("utf-8-sig").splitlines())
    assert row["reason"] == "'=SUM(A1);'+1,\"però\""
    assert (row["order"], row["amount"], row["status"]) == ("1002", "60.00", "paid")
    assert "id 1)" in row["decided_by"] and "id 2)" in row["paid_by"]
    assert row["requested_at"] <= row["decided_at"] <= row["paid_at"]
    await command(bench, "refunds", "export", str(tmp_path / "x.csv"))
    assert (tmp_path / "x.csv").read_bytes() == sent
    result = await command(bench, "refunds", "export", str(tmp_path / "x.csv"), "--period", "2020")
    assert "Wrote 0 refunds" in result.stdout


async def test_refunds_list(bench):
    await approve(await open_shop(bench), "1002")
    result = await command(bench, "refunds", "list", "--json")
    [row] = json.loads(result.stdout)
    assert (
        row.items()
        >= {"order": "1002", "amount": "60.00", "currency": "EUR", "status": "approved"}.items()
    )


async def test_an_upload_is_settled_previewed_and_confirmed(bench):
    await bench.start()
    file = "Ordine;E-mail;Importo;Data di consegna\n77;a@example.com;1.234,50;03/04/2026\n"
    await upload(bench, bench.admin, file)
    await bench.admin.say("eur")
    preview = await bench.admin.tap("The day")
    assert "€1,234.50" in preview and "3 Apr 2026" in preview
    assert await bench.rows(Order) == []
    assert "imported: 1" in await bench.admin.tap("Import")
    assert [order.id for order in await bench.rows(Order)] == ["77"]


async def test_uploads_that_import_nothing(bench):
    await bench.start()
    file = "id,email,total,currency,delivered_on\n1,a@example.com,5,EUR,2026-01-01\n"
    assert "What would you like to know" in await upload(bench, bench.user, file)
    assert "20 MB" in await upload(bench, bench.admin, file, size=21 * 2**20)
    assert "row 2" in await upload(bench, bench.admin, file.replace(",5,", ",five,"))
    assert labels(bench.admin) == ["Read it as a document", "Cancel"]
    await upload(bench, bench.admin, file)
    assert "Nothing was imported" in await bench.admin.tap("Cancel")
    assert await bench.rows(Order) == []


async def test_a_sheet_is_a_document_unless_it_has_orders_or_is_sent_to_the_desk(bench):
    await bench.start()
    bench.channel.files["ref"] = b"No.;Item;Cost\n1;Rent;900\n"
    bench.model.replies = ["The rent.", "One order."]
    budget = Attachment("document", "ref", "budget.csv", 30)
    assert "The rent." in await bench.admin.say("What costs most?", attachment=budget)
    assert "1;Rent;900" in str(bench.model.requests[-1])
    await upload(bench, bench.admin, "id,email,total,currency,delivered_on\n1,a@b.it,5,EUR,\n")
    assert "What would you like to know" in await bench.admin.tap("Read it as a document")
    assert await bench.rows(Order) == []
    await bench.admin.say("/agent shop")
    assert "no header names" in await upload(bench, bench.admin, "Item;Cost\nRent;900\n")


async def test_an_order_of_the_ledger_cannot_become_anothers(bench):
    await approve(await open_shop(bench), "1002")
    file = "id,email,total,currency,delivered_on\n7,a@b.it,5,EUR,\n1002,a@b.it,5,EUR,\n"
    assert "row 3: order 1002 has refunds" in await upload(bench, bench.admin, file)
    preview = await upload(bench, bench.admin, file.replace("1002", "1001"))
    assert "New: 1. Changed: 0." in preview and "is kept (1): «1001»" in preview


async def test_a_question_about_a_file_names_no_flag(bench):
    await bench.start()
    file = "Ordine;E-mail;Importo;Data di consegna\n7;a@b.it;5 €;03/04/2026\n"
    question = await upload(bench, bench.channel.actor(1, "it"), file)
    assert "Non so come leggere" in question and "«03/04/2026»" in question and "--" not in question
