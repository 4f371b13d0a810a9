"""This is the worker's entry point, which `bot.llm.local` starts."""

import os
import sys

from bot import processes


def main() -> None:
    requests, events = processes.connect_to_parent()
    os.umask(0o077)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # By default, OpenMP threads busy-wait for milliseconds at each barrier. If another program is
    # using one of the cores, that makes the model many times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "300")

    from bot.llm.wire import WorkerConfig, decode
    from bot.llm.worker.service import Service

    Service(requests, events).run(decode(WorkerConfig, sys.argv[1]))
    os._exit(0)


if __name__ == "__main__":
    main()
