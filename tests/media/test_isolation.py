"""These tests run real child processes. Standard functions stand in for misbehaving parsers."""

import asyncio
import ctypes
import os
import re
import signal
import time
from functools import partial

import psutil
import pytest

from bot.media import Unreadable, isolation
from bot.media.isolation import Limits, parse

FOREVER = partial(time.sleep, 600)
QUICK = partial(len, b"seventeen bytes..")


def parsers():
    found = []
    for child in psutil.Process().children():
        try:
            found += [child] * ("bot.media.isolated_parser" in child.cmdline())
        except psutil.Error:
            continue  # The child has just ended.
    return found


async def until(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return value


async def cancelled(*tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


@pytest.mark.parametrize(
    ("parser", "limits", "english", "italian"),
    [
        (partial(bytearray, 10**9), Limits(megabytes=50), "memory.* 50 MB", "memoria.* 50 MB"),
        (FOREVER, Limits(seconds=0.5), "0.5 seconds", "0,5 secondi"),
        (partial(bytes, 30 * 10**6), Limits(result_megabytes=1), "unpacked.* 1 MB", "dati.* 1 MB"),
        (partial(ctypes.string_at, 0), Limits(), "damaged", "danneggiato"),
        (partial(int, "a private word"), Limits(), "damaged", "danneggiato"),
        (partial(signal.raise_signal, signal.SIGKILL), Limits(), "interrupted", "interrotta"),
    ],
    ids=["memory", "time", "result", "segfault", "exception", "killed"],
)
async def test_a_refusal_names_its_cause(parser, limits, english, italian, caplog):
    with pytest.raises(Unreadable) as caught:
        await parse(parser, limits, sender=1)
    assert re.search(english, caught.value.text["en"])
    assert re.search(italian, caught.value.text["it"])
    assert not parsers() and "private" not in caplog.text


async def test_a_parser_gets_no_secret(monkeypatch):
    monkeypatch.setenv("SPORTELLO_TOKEN", "sesame")
    assert await parse(partial(os.getenv, "SPORTELLO_TOKEN"), Limits(), sender=1) is None


async def test_one_senders_files_take_one_slot_and_end_when_cancelled(monkeypatch):
    monkeypatch.setattr(isolation, "QUICK_SECONDS", 600)
    slow = [asyncio.create_task(parse(FOREVER, Limits(), sender=1)) for _ in range(5)]
    assert await parse(QUICK, Limits(), sender=2) == 17
    assert len(parsers()) == 1
    await cancelled(*slow)
    assert not parsers()


async def test_many_senders_slow_files_hold_up_no_quick_one(monkeypatch):
    monkeypatch.setattr(isolation, "QUICK_SECONDS", 0.05)
    slow = [asyncio.create_task(parse(FOREVER, Limits(), sender)) for sender in range(6)]
    slots = isolation._slots_of(asyncio.get_running_loop())
    await until(lambda: slots.slow.locked() and not slots.quick.locked() and len(parsers()) == 1)
    monkeypatch.setattr(isolation, "QUICK_SECONDS", 600)
    assert await parse(QUICK, Limits(), sender=9) == 17
    assert len(parsers()) == 1 and not any(task.done() for task in slow)
    await cancelled(*slow)
    assert not parsers()


async def test_slow_files_all_finish_in_turn(monkeypatch):
    monkeypatch.setattr(isolation, "QUICK_SECONDS", 0.01)
    assert await asyncio.gather(*(parse(QUICK, Limits(), n) for n in range(3))) == [17] * 3
