"""The FAQ from the phone: saving an answer, sending an entry, and /faq."""

import json

import pytest

from bot.chat.faq.drafts import personal_words, without_call_for_a_person
from bot.chat.privacy.purge import purge
from bot.cli import home
from bot.clock import now
from bot.store.tables import Handoff, Outgoing, Person, SavedEntry
from bot.store.user_data import ErasureScope
from tests.support.shop import labels, last, open_shop
from tests.support.waiting_customers import Customers

FAQ = "## Can I pay with PayPal?\nYes, or by card.\n\n## Do you wrap gifts?\nYes, for €3.\n"
MALTA = "Do you deliver to Malta?"


@pytest.fixture
async def shop(bench):
    bench.file = home.agents_folder(bench.home) / "faq" / "ours.md"
    bench.file.write_text(FAQ)
    await open_shop(bench)
    bench.customers = Customers(bench)
    await bench.other.say("/agent shop")
    return bench


async def ask(shop, question):
    return await shop.customers.say(shop.other, "policy", question)


async def answer(shop, words, admin=None):
    admin = admin or shop.admin
    await admin.say(words, reply_to=admin.messages[-1].id)


async def say(actor, *steps):
    """A step in brackets is a tap."""
    for step in steps:
        await (actor.tap(step[1:-1]) if step.startswith("[") else actor.say(step))
    return last(actor)


async def test_one_tap_saves_an_answer_for_the_next_customer(shop):
    await shop.customers.chatting(f"Good morning. {MALTA}", "Anyone there?")
    await answer(shop, "Yes, in five days.")
    assert "five days" not in await ask(shop, MALTA)
    assert f"Question: {MALTA}\nAnswer: Yes, in five days." in await shop.admin.tap("Save to FAQ")
    assert "Yes, in five days." in await ask(shop, "do you deliver to malta")
    await shop.restart()
    assert "Yes, in five days." in await ask(shop, "Do you deliver orders to Malta?")
    assert shop.file.read_text() == FAQ


async def test_the_question_that_the_bot_could_not_answer_is_the_one_saved(shop):
    await ask(shop, MALTA)
    await shop.other.tap("Talk to a person")
    await answer(shop, "Yes.")
    assert labels(shop.admin)[0] == f"Save to FAQ: {MALTA}"
    await answer(shop, "Anything else?")
    assert not any("FAQ" in label for label in labels(shop.admin))


async def test_the_answer_to_a_product_question_can_be_saved(shop):
    await shop.customers.asking("Is the lamp dimmable?")
    await say(shop.admin, "[Answer]", "Yes, with any dimmer.", "[Save to FAQ]")
    assert "any dimmer" in await ask(shop, "Is the lamp dimmable?")


def test_names_addresses_and_long_numbers_look_personal():
    answer = "Dear ann, #A7 and 7100 cost €5.90: call +39 333 123 456 or write to a.b@example.com."
    draft = SavedEntry(question="Is planning free?", answer=answer)
    found = personal_words(draft, Person(name="Ann Li"))
    assert found == ["ann", "#A7", "7100", "+39 333 123 456", "a.b@example.com"]


async def test_what_looks_personal_is_edited_before_anyone_gets_it(shop):
    await shop.customers.chatting(MALTA)
    await answer(shop, "Yes, 7100 takes five days.")
    assert not shop.admin.button("Save to FAQ")
    assert "may be personal: «7100»" in await shop.admin.tap("Edit for the FAQ")
    assert "personal" not in await say(shop.admin, "[Change the answer]", "Yes, in five days.")
    assert "five days" not in await ask(shop, MALTA)
    await shop.admin.tap("Save")
    assert (await ask(shop, MALTA)).endswith("Yes, in five days.")


async def test_a_hand_off_offers_a_close_entry_once(shop):
    customer = await shop.customers.chatting("Could I pay with PayPal please?")
    await shop.sees(shop.second_admin, "Yes, or by card.")
    await shop.admin.tap("Send the FAQ")
    assert last(customer).endswith("Yes, or by card.")
    assert not shop.second_admin.button("Send the FAQ") and not shop.admin.button("Save to FAQ")


async def test_a_hand_off_does_not_offer_an_entry_that_is_only_the_nearest(shop):
    await shop.customers.chatting("Can I order with a friend?")
    while (case := (await shop.rows(Handoff))[0]).needs_search:
        await shop.channel.settle()
    assert case.suggestion is None


async def test_an_entry_that_did_not_help_is_not_offered_again(shop):
    await ask(shop, "Can I pay with PayPal?")
    await shop.other.tap("That didn't help")
    while (case := (await shop.rows(Handoff))[0]).needs_search:
        await shop.channel.settle()
    assert case.suggestion is None
    await answer(shop, "Not for your order.")
    assert "already has the question" in await shop.admin.tap("Save to FAQ")
    await shop.other.tap("Back to the bot")
    assert "or by card" in await ask(shop, "Can I pay with PayPal?")


async def test_admins_add_change_and_delete_without_touching_the_file(shop):
    admin = shop.admin
    assert "2 entries" in await admin.say("/faq")
    assert "Saved" in await say(admin, "[Add an entry]", MALTA, "No.", "[Save]")
    assert (await ask(shop, MALTA)).endswith("No.")
    assert "1 FAQ entry" in await admin.say("/faq PAYPAL")
    for words in "Only by card.", "Only in cash.":
        await say(admin, "/faq", "[PayPal]", "[Change]", "[Change the answer]", words, "[Save]")
        assert (await ask(shop, "Can I pay with PayPal?")).endswith(words)
    for entry in "[PayPal]", "[Malta]", "[gifts]":
        await say(admin, "/faq", entry, "[Delete]", "[Yes, delete]")
    assert "no entries" in last(admin)
    assert "card" not in await ask(shop, "Can I pay with PayPal?")
    assert shop.file.read_text() == FAQ and [*shop.file.parent.glob("[!.]*")] == [shop.file]


async def test_a_later_edit_of_the_file_counts(shop):
    await say(shop.admin, "/faq", "[gifts]", "[Change]", "[Change the answer]", "For €4.", "[Save]")
    shop.file.write_text(FAQ.replace("€3", "€5"))
    assert "€5" in await ask(shop, "Do you wrap gifts?")
    assert "2 entries" in await shop.admin.say("/faq")


async def test_a_refused_entry_keeps_what_was_typed(shop):
    await say(shop.admin, "/faq", "[Add an entry]", "do you wrap gifts", "For free.")
    assert "already has the question" in await shop.admin.tap("Save")
    await say(shop.admin, "[Change the question]", "Why? " * 100)
    assert "the limit is 300" in await shop.admin.tap("Save")
    await say(shop.admin, "[Change the question]", "Do you add a card?", "[Save]")
    assert "For free." in await ask(shop, "Do you add a card?")


async def test_only_admins_change_the_faq(shop):
    await say(shop.admin, "/people 11", "[User 11]", "[staff]")
    await shop.customers.chatting(MALTA)
    await answer(shop, "Yes.", shop.other)
    assert not shop.other.button("FAQ")
    assert "Only an admin" in await shop.other.say("/faq")


async def test_forget_takes_the_customers_words_and_leaves_the_shops_answer(shop):
    customer = await shop.customers.chatting(question := "Do you deliver to my hospice?")
    await answer(shop, "We deliver anywhere.")
    await shop.admin.tap("Save to FAQ")
    await ask(shop, "Would you deliver to a hospice?")
    await customer.say("/export")
    assert json.loads(customer.messages[-1].file.data)["faq_questions"] == [question]
    await say(customer, "/forget", "[Erase]")
    assert [(x.question, x.answer) for x in await shop.rows(SavedEntry)] == [
        ("", "We deliver anywhere.")
    ]
    assert not any("hospice" in each.text for each in shop.admin.messages)
    assert "hospice" not in await ask(shop, "Do you deliver anywhere?")


async def test_forget_takes_their_question_out_of_another_customers_handoff(shop):
    customer = await shop.customers.chatting("Do you deliver to my hospice in Malta?")
    await answer(shop, "We deliver anywhere.")
    await shop.admin.tap("Save to FAQ")
    await shop.customers.chatting("Do you deliver to my hospice in Malta too?")
    await shop.until(lambda: "We deliver anywhere." in last(shop.admin))
    await say(customer, "/forget", "[Erase]")
    stored = [x.text for x in await shop.rows(Outgoing)]
    stored += [str(x.suggestion) for x in await shop.rows(Handoff)]
    assert not any("in Malta?" in text for text in stored)
    assert any("in Malta too?" in text for text in stored)


async def test_retention_erases_drafts_and_an_answered_chats_log(shop):
    await shop.customers.chatting(MALTA)
    await answer(shop, "Yes.")
    async with shop.db.write() as tx:
        await purge(tx, ErasureScope(before=now()))
    assert await shop.rows(SavedEntry) == [] and (await shop.rows(Handoff))[0].log == []
    assert not any("Malta" in f"{x.text}{x.buttons}" for x in await shop.rows(Outgoing))


@pytest.mark.parametrize(
    ("message", "question"),
    [
        (f"Can I talk to a human? {MALTA}", MALTA),
        ("Posso parlare con un operatore?", ""),
        ("Can I pay in person?", "Can I pay in person?"),
    ],
)
def test_a_call_for_a_person_is_no_part_of_the_question(message, question):
    assert without_call_for_a_person(message) == question


async def test_a_complaint_gets_no_entry_that_is_merely_near(shop):
    words = "PayPal charged me twice and I am furious"
    services = shop.app.services
    found = await services.faq.find(services.agents.load("shop"), words, "en")
    assert found.suggestions and not found.answer
    await shop.customers.chatting(words)
    while (case := (await shop.rows(Handoff))[0]).needs_search:
        await shop.channel.settle()
    assert case.suggestion is None
