"""What the desk needs of the channel: files in and out, photos passed on, and replies."""

from tests.support.bot_api import BotApi
from tests.support.openai_server import OpenAIServer
from tests.support.process import Sportello

ORDERS = b"id,email,total,currency,delivered_on\n7,ann@example.com,45.00,EUR,2020-01-01\n"


async def test_an_upload_a_claim_a_person_and_the_books(tmp_path):
    async with BotApi() as api, OpenAIServer(default="The answer.") as model:
        admin, ann = api.user(1, "Olga"), api.user(11, "Ann")
        bot = Sportello(tmp_path / "home", api, admins=admin.id, access="open", model=model.url)

        async def tap(user, label, pattern=""):
            user.tap(await user.expect(pattern, button=label), label)

        try:
            await bot.start()
            admin.upload("document", ORDERS, name="orders.csv")
            await tap(admin, "Import", "45.00")
            await admin.expect("imported: 1")

            ann.say("/refund 7 ann@example.com")
            await tap(ann, "Faulty")
            await ann.expect("what went wrong")
            ann.upload("photo", b"\x89PNG\r\n\x1a\n a torn scarf", caption="Torn")
            await tap(ann, "Done", "Got it")
            await tap(ann, "Request refund")
            assert (await admin.expect("Photo for")).kind == "photo"
            await tap(admin, "Approve", "«Torn»")
            await ann.expect("45.00.*is approved")

            ann.say("/human")
            admin.say("Hello, Ann.", reply_to=await admin.expect("would like to talk"))
            await ann.expect("Hello, Ann.")
            ann.upload("video", b"a film of the seam", caption="Look")
            assert (await admin.expect("^«Ann»[^:]*$")).kind == "video"

            admin.say("/refunds")
            await tap(admin, "Export")
            name, contents = (await admin.expect("The ledger on")).file
            assert name == "refunds.csv" and b"7,45.00,EUR,approved" in contents
            assert not api.refused()
        finally:
            await bot.kill()
    assert "Traceback" not in bot.log
