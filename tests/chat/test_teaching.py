import pytest

from bot.store.tables import Example, Outgoing
from tests.support import shop

FORMS = "{}", "{} please", "I need {}", "about {}", "{} again", "more {}"
WORDS = {
    "sales": "prices",
    "repairs": "repairs",
    "hours": "hours",
    "jobs": "jobs",
    "human": "staff",
}
ODD = "The flange is wonky"


@pytest.fixture
async def desk(bench):
    intents = [
        {"id": name, "name": name.title(), "description": word, "answer": f"About {word}."}
        | {"examples": [form.format(word) for form in FORMS]}
        | ({"answer": None, "workflow": "human"} if name in ("sales", "human") else {})
        for name, word in WORDS.items()
    ]
    bench.agent(workflows=["human"], intents=intents)
    return await bench.start()


async def pick(actor, label):
    await actor.tap("More topics")
    return await actor.tap(label)


async def labelled(desk):
    return [(each.text, each.intent, each.accepted) for each in await desk.rows(Example)]


async def test_an_admins_correction_counts_at_once_and_forget_takes_it_back(desk):
    wrong = "I need prices please, the flange is wonky"
    await desk.user.say(wrong)
    assert f"topic of «{wrong}»" in shop.last(desk.admin)
    assert shop.labels(desk.admin)[2] == "Topic: Sales" and len(shop.labels(desk.admin)) == 6
    await desk.admin.tap("Another topic")
    await desk.admin.tap("Topic: Repairs")
    assert "Learnt" in shop.last(desk.admin) and not shop.labels(desk.admin)
    assert await desk.other.say(wrong) == "About repairs."

    await desk.user.say("/forget")
    await desk.user.press(desk.user.button("Erase").data)
    await desk.sees(desk.user, "Erased.")
    assert await labelled(desk) == []
    assert not any("flange" in message.text for message in await desk.rows(Outgoing))
    assert await desk.other.say(wrong) != "About repairs."


async def test_a_second_tap_replaces_the_first_and_the_users_own(desk):
    await desk.user.say(ODD)
    await pick(desk.user, "Human")
    for topic in "Jobs", "Repairs":
        await desk.admin.tap("Another topic")
        await desk.admin.tap(f"Topic: {topic}")
    assert await labelled(desk) == [(ODD, "repairs", True)]


@pytest.mark.parametrize("plea", ["/human", "I need staff"])
async def test_the_question_is_about_the_message_before_the_plea_for_a_person(desk, plea):
    await desk.user.say(ODD)
    await desk.user.say(plea)
    assert f"topic of «{ODD}»" in shop.last(desk.admin)


async def test_a_hand_off_without_a_message_has_no_question(desk):
    await desk.user.say("/human")
    assert len(shop.labels(desk.admin)) == 2


async def test_a_users_tap_counts_only_once_an_admin_accepts_it(desk):
    for text, topic in (ODD, "Repairs"), ("Zebras, obviously", "Jobs"):
        await desk.user.say(text)
        await pick(desk.user, topic)
    assert "Which of these" in await desk.other.say(ODD)
    assert "Only an admin" in await desk.other.say("/examples")
    assert "«Zebras, obviously»" in await desk.admin.say("/examples")
    assert f"«{ODD}»" in await desk.admin.tap("Discard")
    assert "No examples" in await desk.admin.tap("Accept")
    assert await labelled(desk) == [(ODD, "repairs", True)]
    assert await desk.other.say(ODD) == "About repairs."


async def test_two_admins_can_review_the_same_example(desk):
    await desk.user.say(ODD)
    await pick(desk.user, "Repairs")
    for admin in desk.admin, desk.second_admin:
        await admin.say("/examples")
    await desk.admin.tap("Accept")
    await desk.second_admin.tap("Discard")
    assert await labelled(desk) == [(ODD, "repairs", True)]
