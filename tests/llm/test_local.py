"""LocalModel with its real worker process."""

import asyncio
import signal
import stat
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
import pytest_asyncio

from bot.llm import local
from bot.llm.cache_files import chat_digest
from bot.llm.local import LocalModel
from bot.llm.model import (
    Message,
    ModelCrashed,
    ModelError,
    ModelMisconfigured,
    ModelUnavailable,
    PromptTooLong,
    Request,
    Sampling,
    ToolSpec,
)
from bot.llm.queue import Queue
from bot.llm.worker.service import SAVE_DELAY_SECONDS

pytestmark = [pytest.mark.model, pytest.mark.asyncio(loop_scope="module")]


def say(text, **options):
    options = {"max_tokens": 8, "sampling": Sampling(temperature=0), **options}
    return Request([Message("user", text)], **options)


ESSAY = say("Write a very long essay on the sea.", max_tokens=2000, prefill="The sea")
PASTE = say("The tide came in and the tide went out. " * 700)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def model(tiny_model, tmp_path_factory):
    async with LocalModel(tiny_model, context=99_999, cache=tmp_path_factory.mktemp("c")) as model:
        yield model


def worker_using(cache):
    [worker] = [p for p in psutil.Process().children(True) if str(cache) in " ".join(p.cmdline())]
    return worker


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.05)


async def under_way(model, request):
    heard = asyncio.Event()
    task = asyncio.create_task(model.complete(request, lambda progress: heard.set()))
    await heard.wait()
    return task


async def test_the_context_is_no_larger_than_the_model_was_trained_for(model):
    info = await model.info()
    assert (info.name, info.context) == ("smollm2-135m", 8192)


async def test_a_reply_streams(model):
    request, seen = say("What is the capital of France?", max_tokens=12), []
    reply = await model.complete(request, lambda progress: seen.append(progress.text))
    assert "Paris" in reply.text and seen[0] == "" and seen[-1] == reply.text and len(seen) > 3
    assert all(reply.text.startswith(text) for text in seen)
    assert reply.usage.prompt_tokens + reply.usage.cached_tokens == await model.count(request)


async def test_choices_and_prefill(model):
    request = say("France?", prefill="The capital of France is", max_tokens=1)
    assert (await model.complete(request)).text == " Paris"
    request = replace(request, choices=["Rome, I think", 'Paris "the great"', "Oslo"])
    assert (await model.complete(request)).text == 'Paris "the great"'
    rome, paris, oslo = (await model.score(request)).log_probabilities
    assert paris > max(rome, oslo) + 2


async def test_a_call_follows_its_schema(model):
    schema = {"properties": {"city": {"enum": ["Rome", "Oslo"]}}, "required": ["city"]}
    tools = [ToolSpec("weather", "Get the weather in a city.", {"type": "object", **schema})]
    request = say("Get the weather in Rome.", tools=tools, max_tokens=60)
    reply = await model.complete(request)
    assert all(call.name == "weather" and call.arguments["city"] == "Rome" for call in reply.calls)
    assert bool(reply.calls) != bool(reply.text) and "tool_call" not in reply.text
    reply = await model.complete(replace(request, disabled_tools=frozenset({"weather"})))
    assert not reply.calls and "tool_call" not in reply.text


async def test_seeds_are_fresh_unless_given(model):
    async def texts(seed):
        request = say("Name things.", sampling=Sampling(temperature=3, top_p=1, seed=seed))
        await model.complete(request)
        return {(await model.complete(request)).text for _ in range(3)}

    assert len(await texts(None)) > 1
    assert len(await texts(7)) == 1


@pytest.mark.parametrize("request_", [ESSAY, PASTE])
async def test_time_runs_out_while_writing_or_reading(model, request_):
    assert (await model.complete(replace(request_, seconds=0.1))).finish == "time"


async def test_a_busy_model_counts_and_stops(model):
    task = await under_way(model, replace(PASTE, chat="busy"))
    size = await model.count(PASTE)
    assert size > 7000 and not task.done()
    task.cancel()
    # Idle work runs only once nothing else does.
    assert (await model.complete(say("Hi", idle=True))).text
    again = await model.complete(replace(PASTE, chat="busy", seconds=0.01))
    assert again.usage.cached_tokens < size / 2


@pytest.mark.parametrize("text", ["word " * 9000, "a" * 200_000, "1" * 9000])
async def test_a_prompt_that_cannot_fit_is_refused(model, text):
    for method in (model.complete, model.score, model.warm):
        with pytest.raises(PromptTooLong, match="8192"):
            await method(say(text))


@pytest.mark.parametrize("text", ["", "\0", "\ud83d", "\u2028{{ 1 }}", " " * 3000, "\ufdd3"])
async def test_odd_text_is_answered(model, text):
    assert (await model.complete(say(text, max_tokens=1))).finish in ("length", "done")


async def test_a_malformed_request_fails_alone(model):
    with pytest.raises(ModelError, match="ValidationError") as failure:
        await model.complete(Request([Message("narrator", "Hi")]))
    assert not isinstance(failure.value, ModelCrashed) and "narrator" not in str(failure.value)


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"junk" * 99, "GGUF")])
async def test_a_failed_load_is_told_to_every_caller(tmp_path, content, cause, capfd):
    path = tmp_path / "broken.gguf"
    if content:
        path.write_bytes(content)
    async with LocalModel(path, cache=tmp_path) as model:
        for method in (model.count, model.complete, model.score, model.warm):
            with pytest.raises(ModelError, match=rf"broken\.gguf.*{cause}"):
                await method(say("Hi"))
    assert capfd.readouterr() == ("", "")


async def test_a_worker_that_is_killed_while_it_loads_is_started_until_it_works(
    tiny_model, tmp_path, monkeypatch
):
    (killer := tmp_path / "sitecustomize.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr("bot.retry.FIRST_SECONDS", 0.01)
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        for _ in range(3):
            with pytest.raises(ModelUnavailable, match=r"smollm2.*status -9"):
                await model.info()
        killer.unlink()
        assert (await Queue(model).complete(say("Hi"))).text


async def test_a_model_file_that_is_replaced_is_loaded(tiny_model, tmp_path):
    (path := tmp_path / "model.gguf").write_bytes(b"junk" * 99)
    async with LocalModel(path, cache=tmp_path) as model:
        with pytest.raises(ModelMisconfigured, match="GGUF"):
            await model.info()
        path.unlink()
        path.symlink_to(tiny_model)
        await until(lambda: model._loaded)
        assert (await model.complete(say("Hi"))).text


async def test_a_reply_in_a_loop_is_stopped(model):
    line = "No way.\n"
    request = say("Go on.", prefill=line * 12 + "No", max_tokens=500)
    done = await model.complete(replace(request, sampling=Sampling(0, 1, 1)))
    assert done.finish == "repetition" and done.text.count("way") <= 2


async def test_leaving_during_the_load_ends_the_worker_and_its_callers(tiny_model, tmp_path):
    children = set(psutil.Process().children())
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        waiting = asyncio.create_task(model.info())
        await until(lambda: set(psutil.Process().children()) - children)
    with pytest.raises(ModelError, match="stopped"):
        await waiting
    await until(lambda: set(psutil.Process().children()) <= children)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_dead_or_hung_worker_is_replaced(tiny_model, tmp_path, monkeypatch, blow):
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        tasks = [await under_way(model, replace(PASTE, chat=chat)) for chat in "AB"]
        with monkeypatch.context() as patch:
            patch.setattr(local, "SILENCE_SECONDS", 5.0)
            await model.complete(say("Hi", max_tokens=1))
            worker_using(tmp_path).send_signal(blow)
            for task in tasks:
                with pytest.raises(ModelCrashed):
                    await task
        assert (await model.complete(say("Hi"))).text


async def test_an_idle_worker_sends_nothing_and_is_not_taken_for_hung(
    tiny_model, tmp_path, monkeypatch
):
    kinds, decode = [], local.decode

    def record(kind, line):
        kinds.append((event := decode(kind, line)).kind)
        return event

    monkeypatch.setattr(local, "decode", record)
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        await model.complete(say("Hi"))
        await until(lambda: kinds[-1] == "idle")
        worker = worker_using(tmp_path)
        await model.count(say("Hi"))
        kinds.clear()
        await asyncio.sleep(SAVE_DELAY_SECONDS + 0.5)
        assert kinds == [] and model._watchdog.when() is None
        # A worker that hangs while idle is found by the next request.
        worker.suspend()
        monkeypatch.setattr(local, "SILENCE_SECONDS", 0.2)
        with pytest.raises(ModelCrashed):
            await model.complete(say("Hi"))


async def test_a_crash_is_logged_by_its_location_and_not_by_its_message(
    tiny_model, tmp_path, monkeypatch, caplog
):
    (tmp_path / "sitecustomize.py").write_text(
        "from bot.llm.worker.engine import Engine\n"
        "def add(self, job): raise ValueError('sesame')\n"
        "Engine.add = add\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        with pytest.raises(ModelCrashed):
            await model.complete(say("sesame"))
        await until(lambda: "worker ended" in caplog.text)
    assert "worker/service.py, line" in caplog.text and "sesame" not in caplog.text


async def test_the_worker_is_quiet_and_knows_no_secret(tiny_model, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("SPORTELLO_TOKEN", "1:secret")
    monkeypatch.setenv("CRM_LOGIN", "secret")
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        await model.info()
        worker = worker_using(tmp_path)
        assert not {"SPORTELLO_TOKEN", "CRM_LOGIN"} & set(worker.environ())
        worker.send_signal(signal.SIGINT)
        assert (await model.complete(say("Hi"))).text and worker.is_running()
    assert not worker.is_running() and capfd.readouterr() == ("", "")


async def test_the_kv_cache_outlives_a_clean_stop_in_private_files(tiny_model, tmp_path):
    cache = tmp_path / "states"
    for read in (range(10, 99), [1]):
        async with LocalModel(tiny_model, cache=cache) as model:
            assert (
                await model.complete(say("Is the sea salt?", chat="A"))
            ).usage.prompt_tokens in read
    modes = {stat.S_IMODE(path.stat().st_mode) for path in cache.iterdir()}
    assert (stat.S_IMODE(cache.stat().st_mode), modes) == (0o700, {0o600})


def files_of(chat, cache):
    return [file for file in cache.iterdir() if file.name.startswith(chat_digest(chat))]


def litter(chat, cache):
    """What another process, another model or a torn write leaves: files that no worker knows."""
    for name in ("1.state", "1.json", "2.state", "3.json"):
        (cache / f"{chat_digest(chat)}-{name}").write_text("words")


async def test_a_forgotten_chat_leaves_nothing_now_or_later(tiny_model, tmp_path):
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        for chat in "AB":
            await model.complete(say("Is the sea salt?", chat=chat))
        await until(lambda: ".json" in {file.suffix for file in files_of("B", tmp_path)})
        litter("A", tmp_path)
        cancelled = await under_way(model, replace(PASTE, chat="A"))
        running = await under_way(model, replace(ESSAY, chat="A"))
        await model.complete(say("Is the sea deep?", chat="A"))
        cancelled.cancel()
        await asyncio.wait([cancelled])
        await model.forget("A")
        assert not files_of("A", tmp_path)
        with pytest.raises(ModelError, match="forgotten"):
            await running
    assert not files_of("A", tmp_path) and len(files_of("B", tmp_path)) == 2


@pytest.mark.parametrize("moment", ["loading", "broken", "dying", "stopping"])
async def test_forgetting_needs_no_running_model(tiny_model, tmp_path, moment):
    litter("A", tmp_path)
    path = tmp_path / "missing.gguf" if moment == "broken" else tiny_model
    async with LocalModel(path, cache=tmp_path) as model:
        asking = asyncio.create_task(model.complete(say("Is the sea salt?", chat="A")))
        await (asyncio.sleep(0) if moment == "loading" else asyncio.wait([asking]))
        if moment == "dying":
            worker_using(tmp_path).kill()
        if moment == "stopping":
            leaving = asyncio.create_task(model.__aexit__())
            await asyncio.sleep(0)
        await model.forget("A")
        assert not files_of("A", tmp_path)
        [outcome] = await asyncio.gather(asking, return_exceptions=True)
        assert isinstance(outcome, ModelError) == (moment in ("loading", "broken"))
        if moment == "stopping":
            await leaving
    assert not files_of("A", tmp_path)


BOT = """
import asyncio, pathlib, sys
from bot.llm.local import LocalModel
from bot.llm.model import Message, Request

async def main(model, cache):
    async with LocalModel(model, cache=cache) as model:
        await model.complete(Request([Message("user", "Is the sea salt?")], "A", max_tokens=2))
        await asyncio.Event().wait()

asyncio.run(main(*map(pathlib.Path, sys.argv[1:])))
"""


async def test_after_kill_9_the_worker_is_gone_and_the_kv_cache_is_not(tiny_model, tmp_path):
    bot = subprocess.Popen([sys.executable, "-c", BOT, tiny_model, tmp_path])  # noqa: ASYNC220
    try:
        await until(lambda: any(file.stat().st_size for file in tmp_path.glob("*.json")))
        [worker] = psutil.Process(bot.pid).children()
    finally:
        bot.kill()
        bot.wait()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(gone)
    async with LocalModel(tiny_model, cache=tmp_path) as model:
        assert (await model.complete(say("Is the sea salt?", chat="A"))).usage.prompt_tokens == 1
