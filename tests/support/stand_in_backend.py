"""A build backend for tiny stand-ins of llama-cpp-python and of Sportello. It compiles nothing."""

import os
from pathlib import Path
from zipfile import ZipFile

VERSION = "1.0"
COMMAND = "import llama_cpp\ndef main(): print(llama_cpp.MADE)"


def wheel(folder, name, files, metadata=""):
    info = f"{name}-{VERSION}.dist-info"
    path = Path(folder, f"{name}-{VERSION}-py3-none-any.whl")
    files = {key.format(info=info): text for key, text in files.items()} | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {VERSION}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with ZipFile(path, "w") as zip:
        for key, text in files.items():
            zip.writestr(key, text)
    return path.name


def binding(folder, made, on_load="pass"):
    source = f"import diskcache\nMADE = {made!r}\ndef llama_backend_init(): {on_load}"
    needs = 'Requires-Dist: diskcache\nRequires-Dist: missing; extra == "server"'
    return wheel(folder, "llama_cpp_python", {"llama_cpp/__init__.py": source}, needs)


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    """Build the binding. It remembers the flags that follow start.py's own."""
    _, *flags = os.environ["CMAKE_ARGS"].split()
    if "-DBROKEN" in flags:
        raise RuntimeError("No CUDA toolkit was found.")
    if (pipe := Path(os.environ["DOWNLOADING"])).exists():
        pipe.read_text()  # This waits until the download has begun.
        pipe.unlink()
    return binding(wheel_directory, " ".join(["compiled", *flags]))


def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    """Build Sportello, whose command says how the binding was made."""
    scripts = "[console_scripts]\nsportello = command:main"
    files = {"command.py": COMMAND, "{info}/entry_points.txt": scripts}
    return wheel(wheel_directory, "sportello", files, f"Requires-Dist: llama-cpp-python=={VERSION}")
