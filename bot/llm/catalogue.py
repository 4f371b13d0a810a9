"""The catalogue lists the models that can be downloaded by name, from models/catalogue.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from bot.bundled import bundled
from bot.errors import OperatorError


@dataclass(frozen=True)
class Conversion:
    quantization: str
    """The quantization is one of llama.cpp's file types, such as Q4_K_M."""
    pretokenizer: str
    """The pre-tokenizer is llama.cpp's name for the way that the tokenizer splits text."""
    image_side: int = 0
    """A vision model scales a photo's longer side to this many pixels. A text model has 0."""


@dataclass(frozen=True)
class CatalogueEntry:
    name: str
    description: str
    repository: str
    size: int
    """The downloaded model takes this many bytes on disk."""
    memory: int
    """The model needs about this many bytes of memory to run."""
    pattern: str = "*.gguf"
    convert: Conversion | None = None
    named_only: bool = False
    """If true, the model is used only when the owner names it, never as a fallback."""

    def path(self, folder: Path) -> Path:
        """Return the path of the model's file. The file exists only once it is complete."""
        return folder / f"{self.name}.gguf"

    def files(self, folder: Path) -> list[Path]:
        """Return every file that a pull creates, with the model's own file last."""
        path = self.path(folder)
        return [projector_path(path), path] if self.convert and self.convert.image_side else [path]


def projector_path(model: Path) -> Path:
    """Return the path where a vision model's projector is expected. The file may not exist."""
    return model.with_name(f"{model.name.removesuffix('.gguf')}.mmproj.gguf")


def entries() -> list[CatalogueEntry]:
    """Return the catalogue's entries, with the best model first."""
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
