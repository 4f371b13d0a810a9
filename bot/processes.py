"""This module starts the bot's own child processes, each of which runs one module of `bot`.

A child inherits only the environment variables that are listed here, so it never receives the
bot's token or a plugin's API key. A child is not sandboxed: it can read the same files as the bot.
"""

import asyncio
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import weakref
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping
from typing import Any, BinaryIO

Argument = str | bytes | os.PathLike[str]

_ALLOWED_NAMES = {
    *("PATH", "HOME", "TMPDIR", "TZ", "LANG", "LANGUAGE", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "GLIBC_TUNABLES", "XDG_DATA_DIRS"),
    *("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "GPU_DEVICE_ORDINAL"),
}
_ALLOWED_PREFIXES = (
    # Python, the locale, the dynamic linker and the memory allocator.
    *("PYTHON", "LC_", "LD_", "DYLD_", "MALLOC_"),
    # llama.cpp, the speech engine and their thread pools.
    *("LLAMA_CPP_", "MTMD_", "GGML_", "CT2_", "OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_"),
    # GPU drivers.
    *("CUDA_", "HIP_", "HSA_", "ROCM_", "ROCR_", "ROCBLAS_", "VK_", "MESA_", "RADV_"),
    *("ONEAPI_", "SYCL_", "ZE_", "ZES_", "OCL_", "MTL_"),
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
"""A name that matches this pattern is left out even if it has an allowed prefix."""
MAX_LINE_BYTES = 1 << 24
"""The longest line that the bot can read from a child that `start_async` started."""


def start(
    module: str,
    *arguments: Argument,
    stderr: int | None = None,
    variables: Mapping[str, str] | None = None,
    new_session: bool = True,
) -> subprocess.Popen[bytes]:
    """Start `module` with blocking pipes for its input and output, and with extra `variables`.

    A child in a new session does not receive the terminal's signals, such as Ctrl-C.
    """
    return subprocess.Popen(
        _command(module, arguments),
        stdin=PIPE,
        stdout=PIPE,
        stderr=stderr,
        env={**_environment(), **(variables or {})},
        start_new_session=new_session,
    )


class Worker:
    """A child that answers each request with one JSON line. The child ends with this object."""

    def __init__(
        self, module: str, *arguments: Argument, variables: Mapping[str, str] | None = None
    ) -> None:
        self.process = start(module, *arguments, variables=variables)
        weakref.finalize(self, _end, self.process)

    def ask(self, request: bytes) -> dict[str, Any]:
        """Send one request, and block until the child answers or is killed."""
        requests, answers = self.process.stdin, self.process.stdout
        assert requests and answers
        with contextlib.suppress(BrokenPipeError):
            requests.write(request)
            requests.flush()
        if not (line := answers.readline()).endswith(b"\n"):
            return {"error": f"the worker ended (status {self.process.wait()})."}
        answer: dict[str, Any] = json.loads(line)
        return answer


def _end(process: subprocess.Popen[bytes]) -> None:
    # Leaving the block closes the pipes and reaps the process.
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()


async def start_async(module: str, *arguments: Argument, stderr: int) -> Process:
    """Start `module` in a new session, with asyncio pipes for its input and output."""
    return await asyncio.create_subprocess_exec(
        *_command(module, arguments),
        stdin=PIPE,
        stdout=PIPE,
        stderr=stderr,
        env=_environment(),
        start_new_session=True,
        limit=MAX_LINE_BYTES,
    )


async def kill(process: Process) -> int:
    """Kill the child if it is still running, and return its exit status."""
    if process.returncode is None:
        # `process.kill()` could reap the child before asyncio has read its exit status.
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    return await process.wait()


def connect_to_parent() -> tuple[BinaryIO, BinaryIO]:
    """In a long-running child, return the pipes from and to the bot.

    The child then ignores SIGINT and SIGTERM, because a service manager sends them to every
    process of the service, and the bot must decide when its children stop. Standard output goes
    to standard error, so that nothing a library prints is mixed into the child's messages.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return pipes


def _command(module: str, arguments: tuple[Argument, ...]) -> list[Argument]:
    # Without -P, Python would import a folder named `bot` from the working directory.
    return [sys.executable, "-P", "-m", module, *arguments]


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _ALLOWED_NAMES
        or (name.startswith(_ALLOWED_PREFIXES) and not _SECRET_NAME.search(name))
    }
