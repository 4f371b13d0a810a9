"""This child process runs one parser for `bot.media.isolation`.

Its arguments are the limits in megabytes and seconds. It reads the pickled parser from standard
input, and writes a pickled pair: "result", "refusal" or "error", and the value.
"""

import gc
import os
import pickle
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from bot import processes
from bot.errors import OperatorError
from bot.media import Unreadable


def main(megabytes: int, seconds: float) -> None:
    # The alarm ends this process if the bot is killed and so cannot enforce the time limit.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    # openpyxl imports NumPy, which would reserve memory for a thread on every core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    requests, answers = processes.connect_to_parent()
    parser = pickle.load(requests)
    _limit(resource.RLIMIT_CORE, 0)  # A core dump would hold the sender's file.
    # The address space that Python starts with differs between systems, so it is not counted.
    _limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + megabytes * 10**6)
    with suppress(OSError):  # If the machine runs out of memory, Linux kills this process first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    gc.set_threshold(100_000)  # A parser keeps most of what it allocates.
    try:
        answer = pickle.dumps(("result", parser()))
    except (Unreadable, OperatorError) as refusal:
        answer = pickle.dumps(("refusal", refusal))
    except BaseException as error:  # A panic in a Rust library is not an `Exception`.
        if _is_out_of_memory(error):
            os.abort()
        # The error's message is left out, because it could quote the file.
        answer = pickle.dumps(("error", type(error).__name__))
    answers.write(answer)
    answers.close()
    os._exit(0)  # Freeing the parser's objects would only keep the bot waiting.


def _is_out_of_memory(error: BaseException | None) -> bool:
    """A library may catch a `MemoryError` and raise an error of its own."""
    if error is None:
        return False
    return isinstance(error, MemoryError) or _is_out_of_memory(error.__context__)


def _limit(kind: int, value: int) -> None:
    # The call fails if a lower hard limit already applies, or if the system has no such limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (value, value))


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
