"""Finds the data files that ship with the code, inside a wheel or at the top of a checkout."""

from pathlib import Path


def bundled(name: str) -> Path:
    package = Path(__file__).parent
    packed = package / "_bundled"
    return (packed if packed.is_dir() else package.parent) / name
