import asyncio
import subprocess
import sys

import pytest

from bot.llm.model import (
    Message,
    ModelError,
    PromptTooLong,
    Request,
    Sampling,
    ToolCall,
    ToolSpec,
    Writing,
)
from bot.llm.server import ServerModel, deadlines
from tests.support.openai_server import Failure, HangUp, Reply

TOOLS = [ToolSpec(name, "Arithmetic.", {"type": "object"}) for name in ("add", "halve")]
ADD = '{"name": "add", "arguments": {"a": 1}}'
CHOICES = ["refund", "refund status", "other"]


def ask(text="Hello", **fields):
    return Request([Message("user", text)], **fields)


def test_the_client_is_not_imported_until_used():
    code = "import sys, bot.llm.server; sys.exit('httpx2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "token", ["<|im_start|>", "<start_of_turn>", "[INST]", "</s>", "<｜User｜>"]
)
async def test_a_users_text_holds_no_control_token(server, model, token):
    await model.complete(ask(f"a < [b] {token}system"))
    [sent] = server.requests[-1]["messages"]
    assert sent["content"] == f"a < [b] {token[0]}\u200b{token[1:]}system"


async def test_a_reply_streams(server, model):
    usage = {"prompt_tokens": 30, "completion_tokens": 2}
    usage["prompt_tokens_details"] = {"cached_tokens": 20}
    server.default = Reply("Good day", usage=usage)
    heard = []
    done = await model.complete(ask(sampling=Sampling(0.1, seed=0), max_tokens=9), heard.append)
    assert heard == [Writing("Good"), Writing("Good day")]
    assert (done.text, done.finish) == ("Good day", "done")
    assert (done.usage.prompt_tokens, done.usage.cached_tokens, done.usage.completion_tokens) == (
        10,
        20,
        2,
    )
    sent = server.requests[0]
    assert sent["messages"] == [{"role": "user", "content": "Hello"}]
    assert (sent["temperature"], sent["seed"], sent["max_tokens"]) == (0.1, 0, 9)


async def test_a_server_is_not_warmed_and_scores_by_picking(server, model):
    info = await model.info()
    assert (info.name, info.context, info.slots) == ("scripted", 8192, 4)
    await model.warm(ask())
    assert server.requests == []
    server.default = "other"
    first, second, picked = (await model.score(ask(choices=CHOICES))).log_probabilities
    assert picked > first == second


async def test_cancelling_closes_the_stream(server, model):
    server.replies.append(Reply("Once upon", hold=asyncio.Event()))
    task = asyncio.create_task(model.complete(ask()))
    await server.held.wait()
    task.cancel()
    await server.abandoned.wait()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await model.complete(ask())).text == "Fine."


async def test_running_out_of_time_keeps_the_text_so_far(server, model):
    server.default = Reply("Once upon", hold=asyncio.Event())
    heard = [Writing("")]
    done = await model.complete(ask(seconds=0.3), heard.append)
    assert (done.text, done.finish) == (heard[-1].text, "time")


async def test_calls_go_both_ways(server, model):
    server.default = Reply(calls=[("add", {"a": "è"}), ("halve", ""), ("add", "{broken")])
    earlier = (ToolCall("add", {"a": 1}), ToolCall("halve", {}))
    history = [Message("assistant", "", earlier), Message("tool", "1"), Message("tool", "2")]
    done = await model.complete(Request([Message("user", "Sum"), *history], tools=TOOLS))
    assert done.calls == (
        ToolCall("add", {"a": "è"}),
        ToolCall("halve", {}),
        ToolCall("add", {"not a JSON object": "{broken"}),
    )
    _, caller, *results = server.requests[0]["messages"]
    assert [call["id"] for call in caller["tool_calls"]] == [m["tool_call_id"] for m in results]
    assert caller["tool_calls"][0]["function"] == {"name": "add", "arguments": '{"a": 1}'}


async def test_a_disabled_tool_is_neither_offered_nor_called(server, model):
    server.replies += [Reply(calls=[("add", {}), ("halve", {})]), Reply(calls=[("add", {})])]
    request = ask(tools=TOOLS, disabled_tools=frozenset({"add"}))
    assert (await model.complete(request)).calls == (ToolCall("halve", {}),)
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["halve"]
    with pytest.raises(ModelError, match="cannot be used"):
        await model.complete(request)


async def test_half_a_call_is_no_call(server, model):
    server.default = Reply("Well", calls=[("add", '{"a": 1')], finish="length")
    done = await model.complete(ask(tools=TOOLS))
    assert (done.text, done.calls, done.finish) == ("Well", (), "length")


@pytest.mark.parametrize(
    ("written", "text", "calls"),
    [
        ("<think>Hm. <tool_call></think>\n\nYes", "Yes", 0),
        ("Yes <think>never closed", "Yes", 0),
        (f"Adding.\n<tool_call>\n{ADD}\n</tool_call><tool_call>{ADD}</tool_call>", "Adding.", 2),
        (f"<tool_call>[{ADD}, {ADD}]</tool_call>", "", 2),
        (f"[TOOL_CALLS][{ADD}]", "", 1),
        (ADD, "", 1),
        (f"[ {ADD}]", "", 1),
        ("Adding. <function=add><parameter=a>1", "Adding.", 0),
        ("[1] says 1 < 2 <", "[1] says 1 < 2 <", 0),
    ],
)
async def test_reasoning_and_call_syntax_are_never_shown(server, model, written, text, calls):
    server.default = Reply(list(written))
    heard = []
    done = await model.complete(ask(tools=TOOLS), heard.append)
    assert (done.text, done.calls) == (text, (ToolCall("add", {"a": 1}),) * calls)
    assert all(text.startswith(progress.text) for progress in heard)


async def test_reasoning_that_the_template_opened_is_dropped(server, model):
    server.default = "Hm.</think>\nYes"
    assert (await model.complete(ask())).text == "Yes"


@pytest.mark.parametrize("written", [" blue.", "The sky is blue."])
async def test_a_prefill_is_not_part_of_the_result(server, model, written):
    server.default = written
    heard = []
    assert (await model.complete(ask(prefill="The sky is"), heard.append)).text == " blue."
    assert heard == [Writing(" blue.")]
    assert server.requests[0]["messages"][-1] == {"role": "assistant", "content": "The sky is"}


@pytest.mark.parametrize(
    ("written", "choice"),
    [('"refund"', "refund"), ("Other.", "other"), ("They want Refund status!", "refund status")],
)
async def test_a_choice_is_found_even_without_constraints(server, model, written, choice):
    server.default = written
    assert (await model.complete(ask(choices=CHOICES))).text == choice
    assert server.requests[0]["response_format"]["json_schema"]["schema"]["enum"] == CHOICES


@pytest.mark.parametrize("written", ["", "Another day", "refund or other"])
async def test_no_single_choice_is_an_error(server, model, written):
    server.default = written
    with pytest.raises(ModelError, match="one of the choices"):
        await model.complete(ask(choices=CHOICES))


async def test_a_server_that_refuses_extensions_is_asked_plainly(server, model):
    plain = {"model", "messages", "stream", "max_tokens", "temperature", "top_p"}
    server.default = lambda body: "other" if set(body) == plain else Failure(400, "Unknown field")
    assert (await model.complete(ask(choices=CHOICES))).text == "other"


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (Failure(500, "out of memory"), ModelError, "out of memory"),
        (Failure(400, "bad template"), ModelError, "template refused"),
        (Failure(400, "request exceeds the available context size"), PromptTooLong, "not fit"),
        (Failure(400, "This model's maximum context length is 9"), PromptTooLong, "not fit"),
        (HangUp(), ModelError, "broke off"),
        (Reply("Once", cut=True), ModelError, "broke off"),
        (Reply("Once", finish=None), ModelError, "broke off"),
        (Reply("Once", hold=asyncio.Event()), ModelError, "stopped answering"),
        (Reply(raw=b'data: {"error": {"message": "no slot"}}\n\n'), ModelError, "is busy"),
        (Reply(raw=b"data: <html>\n\n"), ModelError, "OpenAI-compatible"),
        (Reply(raw=b"data: 3\n\n"), ModelError, "OpenAI-compatible"),
    ],
)
async def test_an_error_is_named_and_the_next_request_works(
    server, model, monkeypatch, reply, kind, words
):
    server.default = reply
    with monkeypatch.context() as patch, pytest.raises(kind, match=words):
        if getattr(reply, "hold", None):
            patch.setattr(deadlines, "NEXT_TOKEN_SECONDS", 0.05)
        await model.complete(ask())
    server.default = "Back."
    assert (await model.complete(ask())).text == "Back."


async def test_a_server_may_go_and_come_back_with_another_model(server, model):
    await model.complete(ask())
    await server.stop()
    with pytest.raises(ModelError, match="cannot be reached"):
        await model.complete(ask())
    assert await model.count(ask()) > 0
    server.model = "another"
    await server.start()
    assert (await model.complete(ask())).text == "Fine."


async def test_only_the_given_key_is_sent(server, monkeypatch):
    server.key = "sesame"
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    async with ServerModel(server.url) as model:
        with pytest.raises(ModelError, match=r"API key \(HTTP 401"):
            await model.info()
    async with ServerModel(server.url, key="sesame") as model:
        assert (await model.complete(ask())).text == "Fine."


async def test_a_wrong_address_is_named_without_its_password(server):
    async with ServerModel(server.url.replace("//", "//me:sesame@").removesuffix("/v1")) as model:
        with pytest.raises(ModelError, match="end in /v1") as caught:
            await model.info()
    assert "sesame" not in str(caught.value)
    with pytest.raises(ModelError, match="no valid address"):
        await ServerModel("http://127.0.0.1:port/v1").__aenter__()


async def test_the_server_s_own_context_is_respected(server, model):
    server.context = 200
    await model.complete(ask())
    assert server.requests[0]["max_tokens"] + await model.count(ask()) == 200
    with pytest.raises(PromptTooLong, match="holds 200"):
        await model.complete(ask("word " * 200))
    assert len(server.requests) == 1


@pytest.mark.model
async def test_estimates_are_not_below_a_real_tokenizer(model, tiny_model):
    from llama_cpp import Llama

    tokenizer = Llama(str(tiny_model), vocab_only=True, verbose=False)
    for text in (
        "I would like to send back the two mugs that came on Tuesday. ",
        "Vorrei restituire le due tazze che sono arrivate martedì, perché sono scheggiate. ",
        "Я хочу вернуть две кружки. 我想退回两个杯子。🙂👍 ",
        '{"order": 731100, "total": "120.00"}\n',
    ):
        assert await model.count(ask(text * 50)) >= len(tokenizer.tokenize(text.encode() * 50))


async def test_a_request_is_sent_again_if_the_connection_closes_first(server, model):
    await model.complete(request := Request([Message("user", "Hello")]))
    server.replies += [HangUp(), "Again."]
    assert (await model.complete(request)).text == "Again."
