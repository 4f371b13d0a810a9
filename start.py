"""Install Sportello into .venv if need be, then run it.

python3 start.py              serve Telegram
python3 start.py test [ARGS]  run the quick tests in parallel; --slow adds the rest
python3 start.py add EXTRA    install an extra, such as voice
python3 start.py build KIND   compile llama.cpp for this processor (native) or a GPU, such as cuda
python3 start.py ARGS         any other `sportello` command
"""

# Old Pythons must be able to parse this file, to be told that they are old.

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed"
ENGINE_STAMP = VENV / "engine.json"
EXTRAS = ("voice", "stripe", "mcp", "postgres")
NEED_A_MODEL = ("setup", "run", "chat", "demo")

BINDING = "llama-cpp-python"
WHEEL_INDEX = "https://abetlen.github.io/llama-cpp-python/whl/"
INDEX_SECONDS = 15
BUILDS = {
    "default": "",
    "native": "-DGGML_NATIVE=on",
    "cuda": "-DGGML_CUDA=on",
    "metal": "-DGGML_METAL=on",
    "rocm": "-DGGML_HIP=on",
    "vulkan": "-DGGML_VULKAN=on",
}
DEFAULT_ENGINE = {"build": "default", "cmake_args": ""}


def main(arguments: "list[str]") -> None:
    if sys.platform == "win32":
        sys.exit(
            "Sportello needs Linux or macOS. On Windows, use WSL: run `wsl --install` in "
            "PowerShell, open Ubuntu, put Sportello in its home folder, and run this command there."
        )
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Sportello needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    name, *rest = arguments = arguments or ["run"]
    if name == "add" and not (rest and set(rest) <= set(EXTRAS)):
        sys.exit(f"Name what to add: {', '.join(EXTRAS)}.")
    if name == "build" and not (len(rest) == 1 and rest[0] in BUILDS):
        sys.exit(f"Name one build: {', '.join(BUILDS)}.")
    extras = {"dev"} if name == "test" else set(rest) if name == "add" else set()
    provide(extras, rest[0] if name == "build" else "", prefetch=name in NEED_A_MODEL)
    if name in ("add", "build"):
        say("Done. If the bot is running, restart it.")
        return
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
    if name == "test":
        os.chdir(ROOT)
        # With work stealing, a worker runs neighbouring tests, which share their module's fixtures.
        command = [str(PYTHON), "-m", "pytest", "-n", "auto", "--dist", "worksteal", *rest]
    else:
        command = [str(PYTHON.with_name("sportello")), *arguments]
    os.execv(command[0], command)


def provide(extras: "set[str]", build: str, *, prefetch: bool) -> None:
    """Install, unless it has been done. The stamp holds the recipe's digest and the extras.

    The `dev` extra includes the voice packages. The bot reads the stamp, and leaves voice notes
    off if it lists `dev` without `voice`.
    """
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(recipe + bytes(ROOT)).hexdigest()
    done, *had = (STAMP.read_text().split() if STAMP.exists() else []) or [""]
    had = [each for each in had if each in (*EXTRAS, "dev")]  # An upgrade may remove an extra.
    built = json.loads(ENGINE_STAMP.read_text()) if ENGINE_STAMP.exists() else DEFAULT_ENGINE
    # Both choices are remembered, so a shell without CMAKE_ARGS does not undo a GPU build.
    cmake_args = " ".join(os.environ.get("CMAKE_ARGS", built["cmake_args"]).split())
    engine = {"build": build or built["build"], "cmake_args": cmake_args}
    rebuild = bool(build) or engine != built
    if done == digest and extras <= set(had) and not rebuild and venv_works():
        return
    if is_installed("faster_whisper") and done != "unfinished" and not {"dev", "voice"} & set(had):
        had.append("voice")  # The owner installed it with pip.
    wanted = sorted(extras.union(had))
    make_venv()
    # An install that fails must not forget the extras or the build, even in a new .venv.
    STAMP.write_text(" ".join(["unfinished", *had]))
    ENGINE_STAMP.write_text(json.dumps(built))
    say("Installing into .venv.")
    binding, others = requirements()
    if rebuild or not is_installed(f"llama_cpp_python-{binding.split('==')[1]}.dist-info"):
        install(*others)  # Downloading the models needs these.
        flags = f"{BUILDS[engine['build']]} {cmake_args}".strip()
        if flags or not install_prebuilt(binding):
            with downloading_models() if prefetch else nullcontext():
                compile_binding(binding, flags)
        ENGINE_STAMP.write_text(json.dumps(engine))
    install("-e", f".[{','.join(wanted)}]" if wanted else ".")
    STAMP.write_text(" ".join([digest, *wanted]))


def is_installed(folder: str) -> bool:
    return any(VENV.glob(f"lib/*/site-packages/{folder}"))


def venv_works() -> bool:
    """Return False if .venv is missing, or its Python has since been removed or replaced.

    After a system upgrade, .venv's link can lead to python3.13, which ignores lib/python3.12.
    """
    version = re.fullmatch(r"python3\.\d+", PYTHON.resolve().name)
    return PYTHON.exists() and (version is None or (VENV / "lib" / version[0]).is_dir())


def make_venv() -> None:
    if not venv_works():
        shutil.rmtree(VENV, ignore_errors=True)
    if not PYTHON.with_name("pip").exists():
        made = subprocess.run([sys.executable, "-m", "venv", VENV], stdout=sys.stderr)
        if made.returncode:
            sys.exit("Could not make .venv. On Debian or Ubuntu: sudo apt install python3-venv")


def requirements() -> "tuple[str, list[str]]":
    """Return the binding's requirement, and all the others."""
    import tomllib

    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [binding] = [each for each in needed if each.startswith(f"{BINDING}==")]
    return binding, [each for each in needed if each != binding]


def install_prebuilt(binding: str) -> bool:
    """Install the binding's own wheel. Return False if there is none that works here."""
    from importlib.metadata import distributions

    if not (index := os.environ.get("LLAMA_WHEEL_INDEX", WHEEL_INDEX)):
        return False
    kind = "metal" if (sys.platform, platform.machine()) == ("darwin", "arm64") else "cpu"
    page = f"{index.rstrip('/')}/{kind}/{BINDING}/"
    source = ["--no-index", "--find-links", page, "--only-binary", ":all:"]
    say("Looking for a prebuilt llama.cpp.")
    with tempfile.TemporaryDirectory() as folder:
        # Only this first request is hurried, since the download may be slow.
        listing = pip("index", "versions", BINDING, *source, "--retries", "0", "--timeout", "5")
        if not (
            works(listing, timeout=INDEX_SECONDS)
            and works(pip("download", binding, *source, "--no-deps", "--dest", folder))
        ):
            say("None could be had for this machine.")
            return False
        [wheel] = Path(folder).iterdir()
        shutil.unpack_archive(wheel, folder, "zip")
        [unpacked] = distributions(path=[folder])
        install(*unpacked.requires or ())
        # A wheel may need a newer C library, or instructions that this processor lacks.
        if not works([str(PYTHON), "-c", "import llama_cpp as x; x.llama_backend_init()"], folder):
            say("The prebuilt one does not run on this machine.")
            return False
        install("--no-deps", "--force-reinstall", str(wheel))
    say("Took the prebuilt one. For one that is tuned to this processor: start.py build native")
    return True


def compile_binding(binding: str, flags: str) -> None:
    say(f"llama.cpp is being compiled{flags and ' with '}{flags}: about 7 minutes on two cores.")
    # pip's cache would return a wheel that was compiled with other flags.
    afresh = ["--no-cache-dir", "--no-binary", BINDING] if flags else []
    with tempfile.TemporaryDirectory() as folder:
        # CMAKE_ARGS is split at spaces, which this checkout's path may have.
        hook = shutil.copy(ROOT / "llama-only.cmake", folder)
        cmake_args = f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={hook} {flags}".strip()
        install("--no-deps", "--force-reinstall", *afresh, binding, CMAKE_ARGS=cmake_args)


@contextmanager
def downloading_models() -> "Iterator[None]":
    """Download during the block. The bot finishes the downloads, and reports their errors."""
    with subprocess.Popen(
        [str(PYTHON), "-u", "-P", "-m", "bot.cli.prefetch"],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        stderr=subprocess.DEVNULL,
    ) as download:
        try:
            yield
        finally:
            download.terminate()


def pip(*arguments: str) -> "list[str]":
    return [str(PYTHON), "-m", "pip", "--disable-pip-version-check", *arguments]


def works(command: "list[str]", folder: "str | None" = None, timeout: "int | None" = None) -> bool:
    try:
        done = subprocess.run(
            command, cwd=folder, timeout=timeout, stdin=subprocess.DEVNULL, capture_output=True
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def install(*arguments: str, **environment: str) -> None:
    """Run `pip install`. Of its many lines, show how far it is, and the last ones if it fails."""
    last: deque[str] = deque(maxlen=40)
    started = shown = time.monotonic()
    with subprocess.Popen(
        pip("install", "--verbose", "--prefer-binary", "-c", "constraints.txt", *arguments),
        cwd=ROOT,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            last.append(line.rstrip()[:300])
            if (news := progress(line)) and time.monotonic() - shown > 10:
                shown = time.monotonic()
                minutes, seconds = divmod(int(shown - started), 60)
                say(f"  {minutes}:{seconds:02}  {news}")
    if process.returncode == 0:
        return
    say("\n".join(last))
    if "CMAKE_ARGS" in environment and not any(map(shutil.which, ("c++", "g++", "clang++"))):
        sys.exit(
            "The install failed. It needs a C++ compiler, and none was found.\n"
            "  Debian, Ubuntu: sudo apt install build-essential\n"
            "  Fedora:         sudo dnf install gcc-c++ make\n"
            "  macOS:          xcode-select --install"
        )
    sys.exit("The install failed, for the reason above. Run this again to retry.")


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
