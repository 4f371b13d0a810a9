"""`sportello agents import`."""

import json


async def test_a_card_is_imported_once_and_replaces_nothing_unasked(command, tmp_path):
    file = tmp_path / "card.json"

    async def imported(greeting, *options):
        file.write_text(json.dumps({"name": "Mira", "first_mes": greeting, "tags": ["sea"]}))
        status, output = await command("agents", "import", file, *options)
        assert status == 0
        own = json.loads((tmp_path / "home/agents/prompts/mira.json").read_text())
        return output, own["greeting"]

    for _ in range(2):
        output, _ = await imported("One.")
        assert "is the agent mira." in output and "the fields «tags»" in output
    output, greeting = await imported("Two.")
    assert "mira-2" in output and "--replace" in output and greeting == "One."
    assert (await imported("Three.", "--replace"))[1] == "Three."
    assert (await command("agents", "check"))[0] == 0
    file.write_text("[]")
    status, output = await command("agents", "import", file)
    assert status == 1 and "not a character card" in output
