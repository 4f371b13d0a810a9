"""Against real servers, with smollm2-135m. LLAMA_SERVER and OLLAMA name the programs.

The model is too small to be right. What these check is that whatever it says is well-formed.
"""

import asyncio
import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace

import httpx2
import psutil
import pytest
from jsonschema import validate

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
from bot.llm.queue import Queue
from bot.llm.server import ServerModel
from tests.support.loopback import free_port

pytestmark = pytest.mark.model

KEY = "sesame"
WEATHER = ToolSpec(
    "weather",
    "The weather in a city.",
    {
        "type": "object",
        "properties": {"city": {"$ref": "#/$defs/City"}, "days": {"enum": [1, 3]}},
        "required": ["city"],
        "$defs": {"City": {"type": "string", "enum": ["Rome", "Forlì"]}},
    },
)
CLOCK = ToolSpec("clock", "The time now.", {"type": "object", "properties": {}})
TOOL_TEMPLATE = """\
{% if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content or "" }}{% for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def ask(text, **fields):
    return Request(
        [Message("user", text)], **{"sampling": Sampling(0), "max_tokens": 300, **fields}
    )


def endless(chat=""):
    """Greedy and with no repeat penalty, the model counts on until it is stopped."""
    counting = ", ".join(map(str, range(1, 20)))
    request = ask("Count to 5000.", chat=chat, prefill=counting, max_tokens=900)
    return replace(request, sampling=Sampling(0, 1, 1))


def program(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} does not name the program")


@contextmanager
def serving(command, ready, environment=lambda port: None):
    port = free_port()
    root = f"http://127.0.0.1:{port}"
    with psutil.Popen(command(port), env=environment(port), stdout=subprocess.DEVNULL) as process:
        try:
            while not answers(root + ready):
                assert process.poll() is None
                time.sleep(0.1)
            yield root
        finally:
            for each in (*process.children(recursive=True), process):
                each.kill()


def answers(url):
    try:
        return httpx2.get(url).is_success
    except httpx2.TransportError:
        return False


def llama_server(model, *options):
    command = [program("LLAMA_SERVER"), "-m", model, "-t", "1", "--host", "127.0.0.1", *options]
    return serving(lambda port: [*command, "--api-key", KEY, "--port", str(port)], "/health")


@pytest.fixture(scope="module")
def llama(tiny_model):
    with llama_server(tiny_model, "-np", "2", "-c", "2048") as root:
        yield root


@pytest.fixture(scope="module")
def llama_with_tools(tiny_model, tmp_path_factory):
    template = tmp_path_factory.mktemp("llama") / "tools.jinja"
    template.write_text(TOOL_TEMPLATE)
    with llama_server(
        tiny_model, "-np", "1", "-c", "2048", "--chat-template-file", template
    ) as root:
        yield root


@pytest.fixture(scope="module")
def ollama(tiny_model, tmp_path_factory):
    path, home = program("OLLAMA"), tmp_path_factory.mktemp("ollama")
    settings = {"HOME": str(home), "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "2048"}
    (home / "Modelfile").write_text(f"FROM {tiny_model}\nPARAMETER num_thread 1\n")
    with serving(
        lambda port: [path, "serve"], "/", lambda p: settings | {"OLLAMA_HOST": f"127.0.0.1:{p}"}
    ) as root:
        for name in ("tiny", "twin"):
            env = settings | {"OLLAMA_HOST": root}
            subprocess.run([path, "create", name], cwd=home, env=env, check=True)
        yield root


@pytest.fixture
def root(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def model(root, request):
    name = "#tiny" if request.node.callspec.params["root"] == "ollama" else ""
    async with ServerModel(f"{root}/v1{name}", key=KEY) as model:
        yield model


def on(*servers):
    return pytest.mark.parametrize("root", servers, indirect=True)


async def slots(root):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}) as client:
        return (await client.get(f"{root}/slots", timeout=None)).json()


async def writing(model, request):
    """The task of a request, once its first words have come."""
    begun = asyncio.Event()
    task = asyncio.create_task(
        model.complete(
            request, lambda news: isinstance(news, Writing) and news.text and begun.set()
        )
    )
    task.add_done_callback(lambda _: begun.set())
    await begun.wait()
    assert not task.done(), task.result()
    return task


@on("llama")
async def test_llama_server_says_what_it_can_do(model):
    info = await model.info()
    assert (info.slots, info.context, info.supports_images) == (2, 1024, False)


@on("llama", "ollama")
async def test_a_reply_streams_and_its_size_was_not_underestimated(model):
    heard, request = [], ask("Say hello.", max_tokens=8)
    done = await model.complete(request, heard.append)
    assert len(heard) > 1 and heard[-1].text == done.text
    assert 0 < done.usage.prompt_tokens + done.usage.cached_tokens <= await model.count(request)


@on("llama")
async def test_chats_are_served_at_once_and_cancelling_frees_their_slots(root, model):
    queue = Queue(model)
    tasks = [await writing(queue, endless(chat)) for chat in "ab"]
    assert [slot["is_processing"] for slot in await slots(root)] == [True, True]
    for task in tasks:
        task.cancel()
    while any(slot["is_processing"] for slot in await slots(root)):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    # They stopped early: the slots did not come free by finishing.
    assert all(slot["next_token"][0]["n_decoded"] < 100 for slot in await slots(root))
    assert (await queue.complete(ask("Hello", max_tokens=3))).text


async def test_requests_that_overfill_a_shared_context_are_answered_in_turn(tiny_model):
    with llama_server(tiny_model, "-np", "3", "--kv-unified", "-c", "512") as root:
        async with ServerModel(f"{root}/v1", key=KEY) as model:
            assert (await model.info()).slots == 3
            requests = [replace(endless(), messages=[Message("user", f"{n}," * 70)]) for n in "123"]
            done = await asyncio.gather(
                *(model.complete(replace(each, max_tokens=20)) for each in requests)
            )
            assert all(each.text for each in done) and (await model.info()).slots == 1


@on("llama", "llama_with_tools", "ollama")
async def test_a_choice_is_one_of_the_options(model):
    choices = ['Paris "the great"', "sì", "zq_9"]
    request = ask("Tell me a story.", choices=choices, prefill="Intent:")
    assert (await model.complete(request)).text in choices


@on("llama", "llama_with_tools", "ollama")
@pytest.mark.parametrize(("left", "disabled_tools"), [(WEATHER, CLOCK), (CLOCK, WEATHER)])
async def test_a_forced_call_is_valid_and_not_of_a_disabled_tool(model, left, disabled_tools):
    request = ask("What is the weather in Oslo?", tools=[WEATHER, CLOCK], must_call=True)
    done = await model.complete(replace(request, disabled_tools=frozenset({disabled_tools.name})))
    assert done.calls and done.usage.prompt_tokens
    for call in done.calls:
        assert call.name == left.name
        validate(call.arguments, {**left.parameters, "additionalProperties": False})


@on("llama", "llama_with_tools", "ollama")
async def test_a_schema_that_the_server_cannot_compile_disables_no_call(model):
    code = {"type": "string", "pattern": r"(?<=a)\d+"}
    odd = ToolSpec("odd", "Odd.", {"type": "object", "properties": {"code": code}})
    done = await model.complete(ask("What time is it?", tools=[odd, CLOCK], must_call=True))
    assert done.calls and {call.name for call in done.calls} <= {"odd", "clock"}


@on("llama", "llama_with_tools", "ollama")
async def test_a_call_that_the_model_begins_freely_ends_valid(model, request):
    call = '{"name": "weather", "arguments": {"city": "Oslo"}}'  # Not a city of the schema.
    native = request.node.callspec.params["root"] == "llama_with_tools"
    written = f"<tool_call>\n{call}\n</tool_call>" if native else f"<tool_call>[{call}]</tool_call>"
    question = Message("user", "Weather in Oslo?")
    examples = [question, Message("assistant", written)] * 3
    heard, asked = [], replace(ask("", tools=[WEATHER]), messages=[*examples, question])
    done = await model.complete(asked, heard.append)
    assert done.calls and not heard
    for call in done.calls:
        validate(call.arguments, WEATHER.parameters)


@on("llama", "ollama")
async def test_a_result_is_read_and_answered_in_text(model):
    messages = [
        Message("user", "What time is it?"),
        Message("assistant", "", (ToolCall("clock", {}),)),
        Message("tool", "tick " * 200),
        Message("assistant", "It is noon."),
        Message("user", "Thank you. What is the capital of France?"),
    ]
    request = ask("", tools=[CLOCK], disabled_tools=frozenset({"clock"}), max_tokens=8)
    done = await model.complete(replace(request, messages=messages))
    assert done.text and not done.calls and done.usage.prompt_tokens > 200


@on("llama")
async def test_llama_server_s_refusals_are_named(root, model):
    for key, remedy in ((None, "Set"), ("wrong", "Check")):
        async with ServerModel(f"{root}/v1", key=key) as locked_out:
            with pytest.raises(ModelError, match=f"{remedy} SPORTELLO_MODEL_KEY"):
                await locked_out.info()
    async with ServerModel(f"{root}/v1/chat", key=KEY) as lost:
        with pytest.raises(ModelError, match="end in /v1"):
            await lost.info()
    with pytest.raises(PromptTooLong, match="does not fit"):
        await model.complete(ask("1234567 " * 300))


@on("ollama")
async def test_ollama_is_not_left_to_cut_a_prompt(model, caplog):
    info = await model.info()
    assert (info.name, info.context, info.supports_images) == ("tiny:latest", 2048, False)
    assert "OLLAMA_CONTEXT_LENGTH=8192" in caplog.text
    digits = Message("user", "1234567 " * 300)
    # Ollama would cut the first prompt short, and drop the second one's old turn.
    for messages in ([digits], [digits, Message("assistant", "Yes."), Message("user", "Hi")]):
        with pytest.raises(PromptTooLong, match="does not fit"):
            await model.complete(Request(messages))


@on("llama", "ollama")
async def test_the_server_judges_a_prompt_that_is_estimated_not_to_fit(model):
    context = (await model.info()).context
    request = ask("understanding " * (context // 5), max_tokens=2)
    assert await model.count(request) > context
    usage = (await model.complete(request)).usage
    assert await model.count(request) == usage.prompt_tokens + usage.cached_tokens < context


@pytest.mark.parametrize(
    ("path", "words"),
    [("", "end in /v1"), ("/v1", "several models"), ("/v1#huge", "no model named 'huge'")],
)
async def test_a_wrong_address_for_ollama_is_named(ollama, path, words):
    async with ServerModel(ollama + path) as model:
        with pytest.raises(ModelError, match=words):
            await model.info()
