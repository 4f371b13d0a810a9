"""Detects the language of a text."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

CONFIDENT = 0.75
"""A name, an email address or "ok" stays far below this probability in every language."""
SAMPLE_LENGTH = 1000
_CANDIDATES = "ar cs de el en es fr hi it ja ko nl pl pt ro ru sv tr uk zh"
"""With all the library's languages, a short Italian or Spanish text has too many close rivals."""


def detect(text: str) -> str | None:
    """Return the text's language code, or None if the text is too short to tell.

    The first call takes half a second, so make it in a thread.
    """
    language, probability = _identifier().classify(text[:SAMPLE_LENGTH])
    return str(language) if probability >= CONFIDENT else None


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(_CANDIDATES.split())
    return identifier
