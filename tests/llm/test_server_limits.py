"""A server may ignore limits, break off, or show what it should hide."""

import asyncio
import json
from email.utils import formatdate
from time import time

import pytest

from bot.llm.model import (
    Message,
    ModelError,
    ModelMisconfigured,
    ModelStalled,
    ModelUnavailable,
    PromptTooLong,
    Request,
    ToolSpec,
)
from bot.llm.server import ServerModel, deadlines, exchange
from tests.support.openai_server import Failure, Reply

HELLO = Request([Message("user", "Hello")], max_tokens=50)
RUSSIAN = Request([Message("user", "Я хочу вернуть две кружки. " * 100)])


def event(**delta):
    return f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode()


@pytest.mark.parametrize(
    "piece",
    [
        event(content=" word"),
        event(content="a"),
        event(content="a" * 100_000),
        event(reasoning_content=" hm"),
        event(tool_calls=[{"index": 0, "function": {"name": "add", "arguments": "11"}}]),
        event(tool_calls=[{"index": 0}]),
    ],
    ids=["words", "letters", "pages", "reasoning", "arguments", "empty calls"],
)
async def test_a_server_that_ignores_max_tokens_is_cut_off(server, model, piece):
    server.default = Reply(endless=piece)
    done = await model.complete(HELLO)
    assert (done.finish, done.calls) == ("length", ()) and len(done.text) <= 400
    await server.abandoned.wait()


@pytest.mark.parametrize("piece", [b"a" * 50_000, b"data: a\n" * 50_000], ids=["line", "event"])
async def test_an_event_without_an_end_is_an_error(server, model, piece):
    server.default = Reply(endless=piece)
    with pytest.raises(ModelError, match="OpenAI-compatible"):
        await model.complete(HELLO)


async def test_a_reply_in_a_loop_is_cut_off(server, model):
    server.default = Reply("Well.\n", endless=event(content="I can help.\n"))
    done = await model.complete(Request(HELLO.messages))
    assert (done.text, done.finish) == ("Well.\nI can help.", "repetition")


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Half", finish="abort"),
        Reply("Half", finish="error"),
        Reply("Half", finish=None, raw=b"data: [DONE]\n\n"),
        Reply("Half", raw=b'event: error\ndata: {"object": "error", "message": "No"}\n\n'),
    ],
)
async def test_a_reply_that_was_broken_off_is_not_taken_for_whole(server, model, reply):
    server.default = reply
    with pytest.raises(ModelUnavailable):
        await model.complete(HELLO)


async def test_retry_after_is_read_as_seconds_or_as_a_date(server, model):
    later = formatdate(time() + 200, usegmt=True)
    for header, least, most in (("7", 7, 7), (later, 100, 200), ("soon", 0, 0), ("9999", 300, 300)):
        server.default = Failure(429, "Slow down", header)
        with pytest.raises(ModelUnavailable) as caught:
            await model.complete(HELLO)
        assert least <= caught.value.retry_after <= most


async def test_a_silent_server_has_stalled_unless_it_writes_for_someone(server, model, monkeypatch):
    monkeypatch.setattr(deadlines, "SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(exchange, "SECONDS_PER_TOKEN", 0)
    server.replies += [Reply(hold=asyncio.Event()), Reply(endless=event(reasoning="."))]
    waiting = asyncio.create_task(model.complete(HELLO))
    await server.held.wait()
    await model.complete(Request(HELLO.messages, max_tokens=10**6, seconds=1))
    assert not waiting.done()
    with pytest.raises(ModelStalled):
        await waiting


async def test_the_server_judges_what_the_estimate_would_refuse(server, model):
    server.context = 4096
    server.default = Reply("Да.", usage={"prompt_tokens": 900})
    assert await model.count(RUSSIAN) > 4096
    assert (await model.complete(RUSSIAN)).text == "Да."
    assert server.requests[0]["max_tokens"] == 1024
    later = [*RUSSIAN.messages, Message("assistant", "Да."), Message("user", "Why?")]
    assert 900 < await model.count(Request(later)) < 950


@pytest.mark.parametrize("read", [4096, 300])
async def test_a_prompt_that_the_server_truncated_is_too_long(server, model, read):
    server.context = 4096
    server.default = Reply("What?", usage={"prompt_tokens": read})
    with pytest.raises(PromptTooLong, match=f"only {read}"):
        await model.complete(RUSSIAN)


async def test_a_prompt_that_fits_only_with_a_shorter_reply_is_answered(server, model):
    refusal = Failure(400, "The maximum context length is 90. 'max_tokens' is too large")
    server.default = lambda body: refusal if "max_tokens" in body else "Short."
    assert (await model.complete(HELLO)).text == "Short."


@pytest.mark.parametrize("sign", ["name", "template", "an earlier reply"])
async def test_reasoning_that_the_template_opens_is_in_no_draft(server, model, sign):
    server.default = "Private words.</think>Yes, it is."
    if sign == "name":
        server.model = "DeepSeek-R1"
    elif sign == "template":
        template = "{% if add_generation_prompt %}<think>{% endif %}"
        server.pages["/props"] = {"chat_template": template}
    else:
        await model.complete(HELLO)
    drafts = []
    await model.complete(HELLO, drafts.append)
    assert [draft.text for draft in drafts] == ["Yes,", "Yes, it", "Yes, it is."]
    server.default = Reply("Private words", finish="length")
    assert (await model.complete(HELLO)).text == ""


async def test_one_stray_end_of_reasoning_hides_no_later_reply(server, model):
    for server.default in "Hm.</think>Yes.", "Fine.", Reply("Half of it", finish="length"):
        done = await model.complete(HELLO)
    assert done.text == "Half of it"


async def test_a_model_that_was_only_suspected_of_reasoning_gets_drafts_again(server, model):
    server.model, drafts = "a-thinking-model", []
    for _ in range(2):
        assert (await model.complete(HELLO, drafts.append)).text == "Fine."
    assert len(drafts) == 1


async def test_a_call_is_hidden_in_the_text_of_prompted_tool_calling(server, model):
    server.pages["/props"] = {"chat_template_caps": {"supports_tools": False}}
    server.default = 'Let me see.\n{"name": "add", "arguments": {}}'
    done = await model.complete(Request(HELLO.messages, tools=[ToolSpec("add", "Adds.", {})]))
    assert done.text == "Let me see."


async def test_a_proxy_that_cannot_be_used_is_named_without_its_password(server, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks4://me:sesame@127.0.0.1:1")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ModelMisconfigured, match="ALL_PROXY") as caught:
        await ServerModel(server.url).__aenter__()
    assert "sesame" not in str(caught.value)


async def test_a_socks_proxy_that_talks_nonsense_is_a_passing_failure(server, monkeypatch):
    pytest.importorskip("socksio")

    def nonsense(_, writer):
        writer.write(b"nonsense")
        writer.close()

    async with await asyncio.start_server(nonsense, "127.0.0.1") as proxy:
        for name in ("NO_PROXY", "no_proxy", "HTTP_PROXY", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        async with ServerModel(server.url) as model:
            with pytest.raises(ModelUnavailable, match="cannot be reached"):
                await model.info()
