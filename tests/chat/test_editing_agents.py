"""/edit_agent with long prompts, files and undoing."""

import pytest

from tests.support.files import attach

LONG = " ".join(f"rule{n}" for n in range(1500))


@pytest.fixture
async def agents(bench):
    await bench.start()
    return bench.app.services.agents


async def change(admin, what, text="", **more):
    await admin.say("/edit_agent Red Team")
    shown = await admin.tap(what)
    await admin.say(text, **more)
    await admin.tap("Save")
    return shown


async def test_a_prompt_comes_as_a_file_and_is_shown_whole(bench, agents):
    file = attach(bench, "document", LONG.encode("utf-16"), "prompt.md")
    assert "stages still apply" in await change(bench.admin, "Instructions", attachment=file)
    assert agents.load("red-team").prompt == LONG
    assert not any("› Cancel" in each.text for each in bench.admin.messages)
    assert LONG in await change(bench.admin, "Instructions", "Short.")
    assert not bench.model.requests


async def test_an_unusable_file_leaves_the_question_open(bench, agents):
    await bench.admin.say("/edit_agent no-system-prompt")
    assert "stages" not in await bench.admin.tap("Instructions")
    for name, content, words in (
        ("a.pdf", b"%PDF", ".txt or .md"),
        ("a.txt", b"x" * 16_001, "at most 16000"),
        ("b.txt", b" \n", "no text"),
    ):
        assert words in await bench.admin.say(
            "", attachment=attach(bench, "document", content, name)
        )
    assert "Save this" in await bench.admin.say("Be brief.")


async def test_changes_are_undone_newest_first_with_their_translations(bench, agents):
    before = agents.load("red-team")
    for what, text in ("Greeting", "Go."), ("Instructions", "One."), ("Instructions", "Two."):
        await change(bench.admin, what, text)
    await bench.restart()
    for what, back in ("Instructions", "One."), ("Instructions", before.prompt), ("Greeting", ""):
        await bench.admin.say("/edit_agent red-team")
        assert back in await bench.admin.tap(f"Undo: {what}")
        assert "Undone" in await bench.admin.tap("Put it back")
    assert agents.on_disk().load("red-team") == before
    await bench.admin.say("/edit_agent red-team")
    assert not bench.admin.button("Undo") and not list(agents.problems())


async def test_undo_never_overwrites_the_owners_own_edit(bench, agents):
    await change(bench.admin, "Instructions", "One.")
    bench.agent("red-team", prompt="By hand.")
    await bench.admin.say("/edit_agent red-team")
    assert not bench.admin.button("Undo")
