"""The models that can be had by name, as listed in models/catalogue.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from bot.bundled import bundled
from bot.errors import OperatorError


@dataclass(frozen=True)
class Conversion:
    quantization: str
    """A file type of llama.cpp, such as Q4_K_M."""
    pretokenizer: str
    """llama.cpp's name for the way this tokenizer splits text."""
    image_side: int = 0
    """For a vision model: the pixels that a photo's longer side is scaled to before tiling."""


@dataclass(frozen=True)
class CatalogueEntry:
    name: str
    description: str
    repository: str
    size: int
    """Bytes on disk."""
    memory: int
    """Bytes needed to run it."""
    pattern: str = "*.gguf"
    convert: Conversion | None = None
    named_only: bool = False
    """It never stands in for the default."""

    def path(self, folder: Path) -> Path:
        """Where it is kept. A file by this name is always whole."""
        return folder / f"{self.name}.gguf"

    def files(self, folder: Path) -> list[Path]:
        """All that a pull makes, with the model itself last."""
        path = self.path(folder)
        return [projector_path(path), path] if self.convert and self.convert.image_side else [path]


def projector_path(model: Path) -> Path:
    """The file that lets a model see, if there is one."""
    return model.with_name(f"{model.name.removesuffix('.gguf')}.mmproj.gguf")


def entries() -> list[CatalogueEntry]:
    """Best first."""
    found = []
    for name, fields in tomllib.loads((bundled("models") / "catalogue.toml").read_text()).items():
        convert = fields.pop("convert", None)
        found.append(
            CatalogueEntry(name, convert=Conversion(**convert) if convert else None, **fields)
        )
    return found


def find(name: str) -> CatalogueEntry:
    known = {entry.name: entry for entry in entries()}
    if name not in known:
        raise OperatorError(f"No model is called {name!r}. The catalogue has {', '.join(known)}.")
    return known[name]
