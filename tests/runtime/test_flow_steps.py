"""The steps of a workflow other than questions and calls."""

import pytest

from bot.api import Flow, workflow


def tour(*, before=(), after=()):
    def tour(flow: Flow) -> str:
        for text in before:
            flow.say(text)
        name = flow.ask("Your name?")
        for text in after:
            flow.say(text)
        flow.choose("Ready?", {"yes": "Yes"})
        return f"Goodbye, {name}."

    return workflow(command="Take the tour")(tour)


async def test_a_message_is_sent_once_and_in_order(bench):
    await bench.start(tour(before=["Hello.", {"it": "Ciao.", "en": "Hi."}], after=["Thanks."]))
    assert await bench.user.say("/tour") == "Hello.\nHi.\nYour name?"
    await bench.restart()
    assert await bench.user.say("Ada") == "Thanks.\nReady?"
    assert await bench.user.tap("Yes") == "Goodbye, Ada."
    assert "1. message Hello." in await bench.user.say("/trace")


@pytest.mark.parametrize("edited", [[], ["Welcome."], ["Hello.", "And welcome."]])
async def test_editing_messages_does_not_restart_a_waiting_run(bench, edited):
    await bench.start(tour(before=["Hello."]))
    await bench.user.say("/tour")
    await bench.stop()
    await bench.start(tour(before=edited))
    assert await bench.user.say("Ada") == "Ready?"
