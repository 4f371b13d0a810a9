"""The bot as its owner runs it."""

import re
import stat

import psutil
import pytest

from tests.support.bot_api import TOKEN
from tests.support.openai_server import Failure
from tests.support.process import EMAIL


def replies(bot):
    return [text for (text,) in bot.sql("SELECT text FROM messages WHERE role = 'assistant'")]


def worker_of(bot):
    [worker] = psutil.Process(bot.process.pid).children()
    return worker


@pytest.fixture
def real_bot(bot, tiny_model):
    bot.settings["model"] = tiny_model
    return bot


async def answered(bot, person, question):
    """Ask, and check that the model's words, as stored, are on the person's screen."""
    before = len(replies(bot))
    person.say(question)
    await bot.quiet(seconds=400)
    [reply] = replies(bot)[before:]
    assert re.search(r"[A-Za-z]+", reply)[0] in " ".join(person.texts)


@pytest.mark.model
async def test_chat_switch_agent_ask_for_a_refund_restart_and_approve(real_bot, api, ann, admin):
    bot = real_bot
    await bot.start()
    await answered(bot, ann, "What is the capital of France? Answer in one word.")

    ann.say("/agent")
    ann.tap(await ann.expect(button="Red Team"), "Red Team")
    assert (await ann.expect("Red Team")).kind == "photo"

    assert "refund" not in api.menus[None, ""]
    await bot.import_orders("1002")
    await api.until(lambda: "refund" in api.menus[None, "it"])
    ann.say("/refund 1002")
    await ann.expect("email")
    ann.say(EMAIL)
    ann.tap(await ann.expect(r"60\.00", button="Request refund"), "Request refund")
    card = await admin.expect(r"60\.00.*1002", button="Approve")
    await bot.quiet()
    assert await bot.refunds() == [("1002", "60.00", "pending")]

    worker = worker_of(bot)
    await bot.restart()
    admin.tap(card, "Approve")
    await ann.expect(r"60\.00.*is approved")
    await bot.quiet()
    assert "Approved by «Olga»" in card.text and not card.buttons
    assert await bot.refunds() == [("1002", "60.00", "approved")]
    assert bot.sql("SELECT agent FROM conversations ORDER BY opened")[-1] == ("red-team",)
    await api.until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)

    assert await bot.terminate() == 0
    assert not api.refused()
    for file in filter(lambda path: path.is_file(), bot.home.rglob("*")):
        assert TOKEN.encode() not in file.read_bytes()
    assert stat.S_IMODE((bot.home / "sportello.db").stat().st_mode) == 0o600


@pytest.mark.model
async def test_a_message_outlives_one_worker_and_is_set_aside_after_two(real_bot, api, ann):
    bot = real_bot

    async def kill_worker_under(question):
        worker = worker_of(bot)
        worker.suspend()  # So that it cannot finish first.
        ann.say(question)
        await ann.expect("Working on it")
        worker.kill()
        return worker

    await bot.start()
    await answered(bot, ann, "What is the capital of France? Answer in one word.")
    await kill_worker_under("And the capital of Italy? Answer in one word.")
    await bot.quiet(seconds=400)
    assert len(replies(bot)) == 2

    # A token a digit: far more reading than the next worker gets time for.
    first = await kill_worker_under("1234567890" * 400)
    bot_process = psutil.Process(bot.process.pid)
    [second] = await api.until(lambda: set(bot_process.children()) - {first})
    await api.until(lambda: second.cpu_times().user > 6, seconds=400)
    second.kill()
    await ann.expect("crashed the model twice")
    await answered(bot, ann, "And the capital of Spain? Answer in one word.")


async def test_a_model_servers_error_shows_nobodys_words(bot, ann, admin, model):
    model.default = Failure(500, "Failed to parse the reply: Ann lives in Sesame Street")
    await bot.start()
    ann.say("Where do I live?")
    await bot.quiet()
    admin.say("/status")
    await bot.quiet()
    assert "HTTP 500" in bot.log and "Sesame" not in " ".join([bot.log, *admin.texts, *ann.texts])


async def test_a_wrong_token_is_explained(bot, api):
    api.token = "4242:another"
    await bot.launch()
    assert await bot.ended() == 1
    assert "BotFather" in bot.log
