"""The catalogue lists the models that can be downloaded by name, from models/catalogue.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from bot.bundled import bundled
from bot.errors import OperatorError


@dataclass(frozen=True)
class Published:
    """A GGUF file on the hub. The revision is a commit, so the file cannot change."""

    repository: str
    revision: str
    file: str


@dataclass(frozen=True)
class Conversion:
    repository: str
    """The repository holds the model's safetensors."""
    quantization: str
    """The quantization is one of llama.cpp's file types, such as Q4_K_M."""
    pretokenizer: str
    """The pre-tokenizer is llama.cpp's name for the way that the tokenizer splits text."""
    image_side: int = 0
    """A vision model scales a photo's longer side to this many pixels. A text model has 0."""


@dataclass(frozen=True)
class EncoderSource:
    """A sentence encoder's safetensors. The revision is a commit, so its vectors cannot change."""

    repository: str
    revision: str


@dataclass(frozen=True)
class CatalogueEntry:
    name: str
    description: str
    size: int
    """The downloaded model takes this many bytes on disk."""
    memory: int
    """The model needs about this many bytes of memory to run."""
    gguf: Published | None = None
    convert: Conversion | None = None
    """A model is converted if it has no published file, or if the hub refuses that."""
    encoder: EncoderSource | None = None
    """Only a sentence encoder has this source. Any other entry is a chat model."""
    min_cores: int = 1
    """With fewer cores and no GPU, the model is too slow to be the default."""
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
    """Return the chat models, best first."""
    return [entry for entry in everything() if not entry.encoder]


def encoders() -> list[CatalogueEntry]:
    """Return the sentence encoders, best first."""
    return [entry for entry in everything() if entry.encoder]


def everything() -> list[CatalogueEntry]:
    tables = tomllib.loads((bundled("models") / "catalogue.toml").read_text())
    entry = TypeAdapter(CatalogueEntry)
    return [entry.validate_python({"name": name, **fields}) for name, fields in tables.items()]


def find(name: str) -> CatalogueEntry:
    known = {entry.name: entry for entry in everything()}
    if name not in known:
        raise OperatorError(f"No model is called {name!r}. The catalogue has {', '.join(known)}.")
    return known[name]
