"""Install Sportello into .venv if need be, then run it.

python3 start.py              serve Telegram
python3 start.py test [ARGS]  run the quick tests in parallel; --slow adds the rest
python3 start.py add EXTRA    install an extra, such as voice
python3 start.py ARGS         any other `sportello` command
"""

# Old Pythons must be able to parse this file, to be told that they are old.

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed"
EXTRAS = ("voice", "stripe", "mcp", "postgres")


def main(arguments: "list[str]") -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Sportello needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    testing, adding = arguments[:1] == ["test"], arguments[:1] == ["add"]
    if adding and not (arguments[1:] and set(arguments[1:]) <= set(EXTRAS)):
        sys.exit(f"Name what to add: {', '.join(EXTRAS)}.")
    provide({"dev"} if testing else set(arguments[1:]) if adding else set())
    if adding:
        return
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
    if testing:
        os.chdir(ROOT)
        # With work stealing, a worker runs neighbouring tests, which share their module's fixtures.
        parallel = ["-n", "auto", "--dist", "worksteal"]
        command = [str(PYTHON), "-m", "pytest", *parallel, *arguments[1:]]
    else:
        command = [str(PYTHON.with_name("sportello")), *(arguments or ["run"])]
    os.execv(command[0], command)


def provide(extras: "set[str]") -> None:
    """Install, unless it has been done. The stamp holds the recipe's digest and the extras.

    The `dev` extra includes the voice packages. The bot reads the stamp, and leaves voice notes
    off if it lists `dev` without `voice`.
    """
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(recipe + bytes(ROOT)).hexdigest()
    done, *had = (STAMP.read_text().split() if STAMP.exists() else []) or [""]
    had = [each for each in had if each in (*EXTRAS, "dev")]  # An upgrade may remove an extra.
    if done != digest or not extras <= set(had) or not PYTHON.exists():
        has_voice = any(VENV.glob("lib/*/site-packages/faster_whisper"))
        if has_voice and done != "unfinished" and not {"dev", "voice"} & set(had):
            had.append("voice")  # The owner installed it with pip.
        wanted = sorted(extras.union(had))
        if STAMP.exists():
            STAMP.write_text(" ".join(["unfinished", *had]))
        install(wanted)
        STAMP.write_text(" ".join([digest, *wanted]))


def install(extras: "list[str]") -> None:
    if not PYTHON.exists():  # Never made, or made by a Python that has since been removed.
        shutil.rmtree(VENV, ignore_errors=True)
    if not PYTHON.with_name("pip").exists():
        made = subprocess.run([sys.executable, "-m", "venv", VENV], stdout=sys.stderr)
        if made.returncode:
            sys.exit("Could not make .venv. On Debian or Ubuntu: sudo apt install python3-venv")
    say("Installing into .venv.")
    if not any(VENV.glob("lib/*/site-packages/llama_cpp")):
        say("The first time, llama.cpp is compiled: about 7 minutes on two cores.")
    pip = [str(PYTHON), "-m", "pip", "install", "--verbose", "--disable-pip-version-check"]
    target = f".[{','.join(extras)}]" if extras else "."
    if not succeeds([*pip, "-c", "constraints.txt", "-e", target]):
        if not any(map(shutil.which, ("c++", "g++", "clang++"))):
            sys.exit(
                "The install failed. It needs a C++ compiler, and none was found.\n"
                "  Debian, Ubuntu: sudo apt install build-essential\n"
                "  Fedora:         sudo dnf install gcc-c++ make\n"
                "  macOS:          xcode-select --install"
            )
        sys.exit("The install failed, for the reason above. Run this again to retry.")


def succeeds(command: "list[str]") -> bool:
    """Run pip. Of its many lines, show how far it is, and the last ones if it fails."""
    last: deque[str] = deque(maxlen=40)
    started = shown = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        # CMAKE_ARGS is split at spaces, which this checkout's path may have.
        hook = shutil.copy(ROOT / "llama-only.cmake", folder)
        flags = f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={hook} {os.environ.get('CMAKE_ARGS', '')}"
        with subprocess.Popen(
            command,
            cwd=ROOT,
            env={**os.environ, "CMAKE_ARGS": flags.strip()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as pip:
            for line in pip.stdout or ():
                last.append(line.rstrip()[:300])
                if (news := progress(line)) and time.monotonic() - shown > 10:
                    shown = time.monotonic()
                    minutes, seconds = divmod(int(shown - started), 60)
                    say(f"  {minutes}:{seconds:02}  {news}")
    if pip.returncode:
        say("\n".join(last))
    return pip.returncode == 0


def progress(line: str) -> str:
    if step := re.match(r"\s*\[(\d+)/(\d+)\] ", line):
        return f"compiling llama.cpp, step {step[1]} of {step[2]}"
    doing = re.match(r"Collecting [\w.-]+|Installing collected packages", line)
    return doing[0].lower() if doing else ""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
