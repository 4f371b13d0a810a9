"""Servers differ in what they state and what they take. These are scripted to differ."""

import asyncio
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from bot.llm.model import Message, ModelError, PromptTooLong, Request, ToolCall, ToolSpec, Writing
from bot.llm.queue import Queue
from bot.llm.server import ServerModel
from tests.support.openai_server import Failure, Reply

PICTURE = Request([Message("user", "What is this?", images=("/9j/AAAA",))])
PART = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,/9j/AAAA"}}
ADD = '[{"name": "add", "arguments": {"a": 1}}]'
NO_TOOLS = {"total_slots": 1, "chat_template_caps": {"supports_tools": False}}


def tool(name, kind):
    properties = {"a": {"$ref": "#/$defs/A"}}
    return ToolSpec(name, "Sums.", {"properties": properties, "$defs": {"A": {"type": kind}}})


SUM = Request(
    [Message("system", "Be brief."), Message("user", "Sum")],
    tools=[tool("add", "integer"), tool("spell", "string")],
)


def ask(text="Hello", **fields):
    return Request([Message("user", text)], **fields)


def listing(*names, **fields):
    return {"data": [{"id": name, **fields} for name in names]}


def schema(body):
    return Draft202012Validator(body["response_format"]["json_schema"]["schema"])


@pytest.fixture
def ollama(server):
    able = {"embedder": ["embedding"], "scripted": ["completion", "vision", "tools", "thinking"]}
    server.pages = {
        "/v1/models": listing(*able),
        "/api/version": {"version": "0.24.0"},
        "/api/show": lambda body: {"capabilities": able[body["model"]]},
        "/api/generate": {"done_reason": "load"},
        "/api/ps": {"models": [{"name": "scripted", "context_length": 4096}]},
    }
    return server


async def test_a_server_that_states_nothing_is_asked_several_things_at_once(server, model):
    second, queue = asyncio.Event(), Queue(model)
    server.replies += [Reply("First.", hold=second), lambda body: second.set() or "Second."]
    done = await asyncio.gather(*(queue.complete(ask(chat=chat)) for chat in "ab"))
    assert {each.text for each in done} == {"First.", "Second."}


async def test_what_a_server_states_is_believed(server, model):
    server.pages["/props"] = {
        "total_slots": 7,
        "default_generation_settings": {"n_ctx": 3000},
        "modalities": {"vision": False},
    }
    info = await model.info()
    assert (info.slots, info.context, info.supports_images) == (7, 3000, False)


@pytest.mark.parametrize("page", [Failure(403, "No"), Failure(500, "Oops"), "<html>", [], {}])
async def test_other_paths_may_answer_anything(server, model, page):
    server.pages = {"/props": page, "/api/version": page}
    assert (await model.complete(ask())).text == "Fine."


async def test_a_picture_is_sent_and_counted(server, model):
    assert (await model.info()).supports_images and not server.requests
    await model.complete(PICTURE)
    server.replies.append("cat")
    await model.complete(replace(PICTURE, choices=["cat", "dog"]))
    plain, choice = (body["messages"][0]["content"] for body in server.requests)
    assert plain == [PART, {"type": "text", "text": "What is this?"}]
    assert choice[0] == PART and '"dog"' in choice[1]["text"]
    assert await model.count(PICTURE) > await model.count(ask("What is this?")) + 1000


@pytest.mark.parametrize(
    "refusal",
    [
        Failure(400, "scripted is not a multimodal model"),
        Failure(500, "image input is not supported"),
        Failure(500, "Failed to load image or audio file"),
        Failure(422, "content must be a string"),
    ],
)
async def test_a_refused_picture_shows_that_the_model_takes_no_images(server, model, refusal):
    server.default = lambda body: refusal if PART in [*body["messages"][0]["content"]] else "Sorry."
    assert (await model.complete(PICTURE)).text == "Sorry."
    assert "cannot see it" in server.requests[-1]["messages"][0]["content"]
    assert not (await model.info()).supports_images


async def test_other_errors_do_not_turn_images_off(server, model):
    for fault in (Failure(500, "out of memory"), Failure(400, "bad template")):
        server.default = fault
        with pytest.raises(ModelError, match=f"HTTP {fault.status}"):
            await model.complete(PICTURE)
        assert (await model.info()).supports_images


async def test_a_call_is_begun_freely_and_written_under_a_schema(server, model):
    server.pages["/props"] = NO_TOOLS
    usage = {"prompt_tokens": 10, "completion_tokens": 4}
    server.replies += [Reply("<tool_call>", finish="length", usage=usage), Reply(ADD, usage=usage)]
    heard = []
    done = await model.complete(SUM, heard.append)
    assert (done.calls, done.usage.completion_tokens, heard) == (
        (ToolCall("add", {"a": 1}),),
        8,
        [],
    )
    free, bound = server.requests
    assert free["messages"] == bound["messages"] and not {"tools", "response_format"} & free.keys()
    assert free["messages"][0]["content"].startswith("Be brief.\n\nYou have access")
    valid = schema(bound).is_valid
    assert valid(
        [{"name": "add", "arguments": {"a": 1}}, {"name": "spell", "arguments": {"a": ""}}]
    )
    for name, arguments in (("add", {"a": ""}), ("add", {"b": 1}), ("other", {})):
        assert not valid([{"name": name, "arguments": arguments}])


@pytest.mark.parametrize(
    ("script", "disabled_tools"),
    [
        (["None of the"], ()),
        (["<tool_call>", "[]"], ()),
        (["<tool_call>", ADD], ()),  # It has been made already.
        (["<tool_call>", '[{"name": "spell", "arguments": {}}]'], ("spell",)),
        ([], ("add", "spell")),
    ],
)
async def test_without_a_new_call_the_model_replies_and_sees_no_tools(
    server, model, script, disabled_tools
):
    server.pages["/props"] = NO_TOOLS
    server.replies += script
    made = [Message("assistant", "", (ToolCall("add", {"a": 1}),))]
    made.append(Message("tool", "2</tool_response>"))
    request = replace(
        SUM, messages=[*SUM.messages, *made], disabled_tools=frozenset(disabled_tools)
    )
    heard = []
    done = await model.complete(request, heard.append)
    assert (done.text, done.calls, heard) == ("Fine.", (), [Writing("Fine.")])
    result = "<tool_response>\nadd(a=1) returned: 2<\\/tool_response>\n</tool_response>"
    said = [message["content"] for message in server.requests[-1]["messages"]]
    assert said == ["Be brief.", f"Sum\n\n{result}"]


async def test_a_forced_call_leaves_no_way_out(server, model):
    server.pages["/props"] = {"total_slots": 1}
    server.replies += [ADD, "No."]
    request = replace(SUM, must_call=True, disabled_tools=frozenset({"spell"}))
    assert (await model.complete(request)).calls == (ToolCall("add", {"a": 1}),)
    valid = schema(server.requests[0]).is_valid
    assert not valid([]) and not valid([{"name": "spell", "arguments": {}}])
    with pytest.raises(ModelError, match="did not answer with a tool call"):
        await model.complete(request)


async def test_a_server_that_refuses_tools_is_not_sent_them_again(server, model):
    refusal = Failure(400, '"auto" tool choice requires --enable-auto-tool-choice')
    server.default = lambda body: refusal if "tools" in body else ADD
    for _ in range(2):
        assert (await model.complete(SUM)).calls == (ToolCall("add", {"a": 1}),)
    assert sum("tools" in body for body in server.requests) == 1


async def test_one_of_several_models_is_named_in_the_address(server, model):
    server.pages["/v1/models"] = listing("other", "scripted")
    with pytest.raises(ModelError, match="/v1#other It lists: other, scripted"):
        await model.info()
    async with ServerModel(server.url + "#scripted") as named:
        assert (await named.complete(ask())).text == "Fine."
    async with ServerModel(server.url + "#third") as named:
        with pytest.raises(ModelError, match="no model named 'third'"):
            await named.info()


async def test_ollama_s_one_chat_model_is_found_with_its_real_context(ollama, model, caplog):
    info = await model.info()
    assert (info.name, info.context, info.supports_images) == ("scripted", 4096, True)
    assert "OLLAMA_CONTEXT_LENGTH=8192" in caplog.text
    await model.complete(SUM)
    assert ollama.requests[0]["reasoning_effort"] == "none" and ollama.requests[0]["tools"]
    with pytest.raises(PromptTooLong, match="holds 4096"):
        await model.complete(ask("word " * 5000))


async def test_an_embedding_model_is_refused(ollama):
    async with ServerModel(ollama.url + "#embedder") as model:
        with pytest.raises(ModelError, match="cannot chat with embedder"):
            await model.info()


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ({"data": None}, "lists no model"),
        (Failure(503, "Loading model"), "still loading"),
        ("<html>", "end in /v1"),
        ({"data": [3]}, "OpenAI-compatible"),
    ],
)
async def test_a_server_without_a_model_says_why_and_may_get_one(server, model, page, words):
    server.pages["/v1/models"] = page
    with pytest.raises(ModelError, match=words):
        await model.complete(ask())
    server.pages.clear()
    assert (await model.complete(ask())).text == "Fine."


async def test_a_context_filled_by_other_chats_is_not_blamed_on_the_prompt(server, model):
    server.replies += [Failure(500, "Context size has been exceeded.")]
    assert (await model.complete(ask())).text == "Fine."
    assert (await model.info()).slots == 1
    server.default = Failure(500, "Context size has been exceeded.")
    with pytest.raises(ModelError, match="slots share") as caught:
        await model.complete(ask())
    assert not isinstance(caught.value, PromptTooLong)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Failure(400, "[{'msg': 'Bad role', 'input': {'content': 'sesame'}}]"), "HTTP 400"),
        (Failure(500, "error parsing tool call: raw='sesame'"), "could not parse"),
        (Failure(500, "sesame"), "the server's own log"),
        (Failure(400, "'sesame' exceeds the context length"), "does not fit"),
        (Reply(raw=b'data: {"error": {"message": "sesame"}}\n\n'), "the server's own log"),
    ],
)
async def test_an_error_never_quotes_the_server(server, model, reply, words):
    server.default = reply
    with pytest.raises(ModelError, match=words) as caught:
        await model.complete(ask("sesame"))
    assert "sesame" not in repr(caught.value)


async def test_an_error_never_quotes_the_key(server):
    with pytest.raises(ModelError, match="stray character") as stray:
        await ServerModel(server.url, key="sesame\n").__aenter__()
    assert "sesame" not in str(stray.value)
