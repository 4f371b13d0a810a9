"""The engine and its peers behind one interface, on the same file with the same threads."""

import asyncio
import contextlib
import socket
import subprocess
import time
from dataclasses import dataclass

import llama_cpp
import openai

from bot.llm.hardware import threads
from bot.llm.local import LocalModel
from bot.llm.model import Message, Request, Sampling
from bot.llm.worker.llama import LlamaContext, Weights

CONTEXT = 8192
RAM_BUDGET = 512 << 20
GREEDY = Sampling(temperature=0, repeat_penalty=1)
PINNED = ("-np", "6", "-no-kvu", "--cache-ram", "0")


@dataclass
class TimedReply:
    text: str = ""
    first_token: float | None = None
    """Seconds from the request to the first text."""
    written: int = 0
    read: int = 0

    def __post_init__(self):
        self._began = time.perf_counter()

    def hear(self, text):
        self.text = text
        if text and self.first_token is None:
            self.first_token = time.perf_counter() - self._began


@contextlib.asynccontextmanager
async def engine(path, cache):
    async with LocalModel(path, context=CONTEXT, cache=cache, ram_budget=RAM_BUDGET) as model:
        await model.info()

        async def ask(chat, messages, limit, tools=()):
            turns = [Message(**message) for message in messages]
            request = Request(turns, str(chat), tools, max_tokens=limit, sampling=GREEDY)
            answer = TimedReply()
            usage = (await model.complete(request, lambda seen: answer.hear(seen.text))).usage
            answer.written, answer.read = usage.completion_tokens, usage.prompt_tokens
            return answer

        yield ask


@contextlib.asynccontextmanager
async def binding(path):
    model = llama_cpp.Llama(
        str(path),
        n_ctx=CONTEXT,
        n_threads=threads(),
        n_threads_batch=threads(),
        flash_attn=True,
        verbose=False,
    )

    async def ask(chat, messages, limit):
        answer = TimedReply()
        stream = model.create_chat_completion(
            messages, max_tokens=limit, temperature=0, stream=True
        )
        for chunk in stream:
            answer.hear(answer.text + (chunk["choices"][0]["delta"].get("content") or ""))
        return answer

    with contextlib.closing(model):
        yield ask


@contextlib.asynccontextmanager
async def llama_server(path, program, more_options):
    """Yield the server's URL and process id, once it has loaded the model."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["-m", path, "-c", CONTEXT, "-t", threads(), "-tb", threads(), "-fa", "on"]
    options += ["--host", "127.0.0.1", "--port", port, *more_options]
    process = await asyncio.create_subprocess_exec(
        program, *map(str, options), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    url = f"http://127.0.0.1:{port}/v1"
    try:
        async with openai.AsyncOpenAI(base_url=url, api_key="-", max_retries=0) as client:
            while not await _answers(client):
                if process.returncode is not None:
                    raise SystemExit(f"{program} ended with status {process.returncode}")
                await asyncio.sleep(0.2)
        yield url, process.pid
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def _answers(client):
    with contextlib.suppress(openai.APIConnectionError, openai.InternalServerError):
        return await client.completions.create(model="", prompt="Hi", max_tokens=1)
    return None


@contextlib.asynccontextmanager
async def server(path, program, *, pinned):
    async def ask(chat, messages, limit):
        answer = TimedReply()
        async for chunk in await client.chat.completions.create(
            model="",
            messages=messages,
            max_tokens=limit,
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
            extra_body={"id_slot": chat} if pinned else {},
        ):
            answer.hear(answer.text + "".join(c.delta.content or "" for c in chunk.choices))
            answer.written = chunk.usage.completion_tokens if chunk.usage else 0
        return answer

    async with (
        llama_server(path, program, PINNED if pinned else ()) as (url, _),
        openai.AsyncOpenAI(base_url=url, api_key="-", max_retries=0) as client,
    ):
        yield ask


class Bare:
    """llama.cpp with nothing around it: the floor for reading and for writing."""

    def __init__(self, path):
        self._context = LlamaContext(Weights(path), 2048)
        self._length = 0
        self.file_size = path.stat().st_size

    def hold(self, length):
        """Have this many tokens in the context. Which ones makes no difference to the time."""
        self._length = min(self._length, length)
        self._context.cut(0, self._length)
        while self._length < length:
            self._read(range(100, 100 + min(256, length - self._length)))

    def seconds_to_read(self, held, count):
        self.hold(held)
        began = time.perf_counter()
        self._read(range(100, 100 + count))
        return time.perf_counter() - began

    def tokens_per_second(self, held, count):
        self.hold(held)
        began, token = time.perf_counter(), 100
        for _ in range(count):
            token = self._read([token])
        return count / (time.perf_counter() - began)

    def bytes_per_token(self):
        self.hold(256)
        return self._context.state_size(0) / 256

    def _read(self, tokens):
        row = self._context.add(0, self._length, tokens, output=True)
        self._context.decode()
        self._length += len(tokens)
        return int(self._context.logits(row).argmax())
