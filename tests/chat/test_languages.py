"""The language in which each person is answered."""

from array import array

import pytest

from bot.api import Context, tool, workflow
from bot.locales.detection import _Deduplicated, language_to_answer_in
from bot.shop.orders.samples import EMAIL
from tests.support.bench import ADMIN, USER
from tests.support.shop import PAY_AT_ONCE, labels, last, open_shop

GERMAN = "Guten Tag, ich habe eine Frage zu meiner Bestellung."
ENGLISH = "Sorry, can we go on in English?"
STOPPED = {"en": "nothing to stop", "it": "da fermare", "de": "abbrechen könnte"}


async def language_of(actor):
    reply = await actor.say("/stop")
    [language] = (code for code, words in STOPPED.items() if words in reply)
    return language


@pytest.mark.parametrize(
    ("message", "language"),
    [
        ("Wo ist mein Paket?", "de"),
        ("WO BLEIBT MEINE BESTELLUNG", "de"),
        ("Hi, mein Tracking Link geht nicht: https://example.com/where-is-my-order", "de"),
        ("Ich habe den Wireless Bluetooth Speaker Black Edition bestellt", "de"),
        ('Was heißt "we could not deliver your parcel to the address that you gave"?', "de"),
        (
            "Hi, DHL sent me this and I can't read it: Ihre Sendung konnte nicht zugestellt "
            "werden, weil der Empfänger nicht zu Hause war.",
            "en",
        ),
        ("Order 1002: il pacco non è mai arrivato", "it"),
        ("English please", "en"),
        ("Voglio un rimborso", "it"),
        ("I want a refund", "en"),
        ("Waar is mijn pakket?", None),
        ("Dónde está mi pedido?", "es"),
        ("quiero devolver el pedido 1002", "es"),
        ("quero devolver a encomenda 1002", "pt"),
        ("meu pedido ainda nao chegou", "pt"),
        ("Où est ma commande ?", "fr"),
        ("je veux un remboursement", "fr"),
    ],
)
def test_a_sentence_tells_its_language(message, language):
    assert language_to_answer_in(message) == language


@pytest.mark.parametrize(
    "message",
    [
        *("", "ok", "Ok.", "okay okay", "ok thanks", "ok, thank you", "no problem", "👍", "ciao"),
        *("Sì, grazie", "1002", "order 1002", "WEB-2026-015", "40,50 €", "/refund"),
        *("giuseppe.della.valle@libero.it", "email: ich.bin.das@example.de"),
        *("https://example.de/wo-ist-mein-paket", "example.com/where is"),
        *(
            "Jürgen Müller",
            "Königstraße 5, München",
            "Via della Spiga 12, Milano",
            "Wireless Bluetooth Speaker",
        ),
        "```\nfor each in the list: print the value\n```",
    ],
)
def test_these_tell_no_language(message):
    assert language_to_answer_in(message) is None


async def test_a_chat_starts_in_the_phones_language_and_follows_what_is_written(bench):
    await bench.start()
    user = bench.channel.actor(USER, "it-IT")
    await user.say("ok")
    assert await language_of(user) == "it"
    await user.say(GERMAN)
    await bench.restart()
    for message in (
        "ok",
        EMAIL,
        "1002",
        "https://example.com/where-is-my-order",
        "/chats what is it",
    ):
        await user.say(message)
        assert await language_of(user) == "de", message
    await user.say("Gdzie jest moje zamówienie? Czekam już tydzień.")
    assert await language_of(user) == "de"
    await user.say(ENGLISH)
    assert await language_of(user) == "en"


async def test_an_answer_keeps_the_language_in_which_the_request_was_written(bench):
    shop = await open_shop(bench, PAY_AT_ONCE)
    await shop.user.say("/refund Ich möchte die Bestellung 1002 zurückgeben")
    assert "Sie können" in await shop.user.say(f"{EMAIL} Sent from my phone, sorry for the typos")


async def test_a_changed_phone_counts_until_another_language_is_written(bench):
    await bench.start()
    assert await language_of(bench.user) == "en"
    await bench.in_group(bench.channel.actor(USER, "it")).say("/help")
    assert await language_of(bench.channel.actor(USER, "it")) == "it"
    await bench.channel.actor(USER, "it").say(GERMAN)
    assert await language_of(bench.user) == "de"


@pytest.mark.parametrize("word", ["it", "Italiano", "italian", "Italienisch"])
async def test_a_chosen_language_stays_chosen(bench, word):
    await bench.start()
    assert await bench.user.say(f"/language {word}") == "Scriverò in italiano."
    await bench.user.say(GERMAN)
    assert await language_of(bench.channel.actor(USER, "de")) == "it"
    await bench.user.say("/language Klingon")
    assert {"English", "Deutsch", "Italiano"} <= set(labels(bench.user))
    await bench.user.tap("La lingua in cui scrivo")
    await bench.user.say(GERMAN)
    assert await language_of(bench.user) == "de"


async def test_each_member_of_a_group_keeps_their_language(bench):
    await bench.start()
    german, italian = bench.in_group(bench.user), bench.in_group(bench.channel.actor(12, "it"))
    await german.say(GERMAN)
    assert [await language_of(each) for each in (italian, german, italian)] == ["it", "de", "it"]


async def test_a_refund_in_german_has_each_admins_card_in_their_own_language(bench):
    shop = await open_shop(bench, PAY_AT_ONCE)
    italian = shop.channel.actor(ADMIN, "it")
    await italian.say(GERMAN)
    assert await language_of(italian) == "de"
    await shop.in_group(shop.user).say("/refund Ich möchte die Bestellung 1002 zurückgeben")
    assert last(shop.user).startswith("Welche E-Mail-Adresse")
    assert "Sie können 60,00\xa0€ zurückerhalten" in await shop.user.say(EMAIL)
    await shop.user.say("Ja, bitte")
    assert last(italian).startswith("Richiesta 1: rimborso di 60,00")
    assert last(shop.second_admin).startswith("Request 1: refund of €60.00")
    await shop.second_admin.tap("Approve")
    assert "ist genehmigt" in last(shop.user)
    assert not any("Erstattung" in message.text for message in italian.messages)


async def test_answering_a_customer_does_not_change_an_admins_language(bench):
    await bench.start()
    await bench.user.say("/human Kann ich bitte mit jemandem sprechen?")
    assert "Ich habe diesen Chat an das Team übergeben" in last(bench.user)
    assert "Sent to" in await bench.admin.say(GERMAN, reply_to=bench.admin.messages[-1].id)
    await bench.admin.tap("Answer")
    assert "Sent to" in await bench.admin.say(GERMAN)
    assert await language_of(bench.admin) == "en"


async def test_an_admin_who_chose_a_language_keeps_the_admins_menu_on_any_phone(bench):
    await bench.start()
    await bench.admin.say("/language de")
    menus = await bench.app.menus("telegram")()
    [fallback] = (x for x in menus if (x.external_id, x.language) == (str(ADMIN), "en"))
    assert dict(fallback.commands)["pending"] == "Anfragen, die auf Sie warten"


async def test_a_plugin_sees_the_language_of_the_chat(bench):
    @tool(read_only=True)
    async def user_language(ctx: Context) -> str:
        """Return the user's language."""
        return ctx.user.language

    @workflow(command="Which language")
    def which(flow):
        return f"{flow.user.language} {flow.call(user_language)}"

    await bench.start(user_language, which)
    assert await bench.user.say(f"/which {GERMAN}") == "de de"


def test_the_detectors_compact_table_has_the_same_items():
    table = array("I", [*range(70_000, 70_040)] * 9)
    compact = _Deduplicated(table)
    assert [compact[index] for index in range(len(table))] == list(table)
