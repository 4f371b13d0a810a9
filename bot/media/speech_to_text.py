"""`SpeechToText` downloads the owner's speech model when the first voice note needs it."""

import asyncio
import logging
from pathlib import Path

from bot.media.speech import Transcriber

log = logging.getLogger(__name__)


class SpeechToText:
    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._transcriber: Transcriber | None = None

    async def transcribe(self, audio: bytes, language: str, sender: int) -> str:
        """Return the transcript. Raise `Unreadable`, or `OperatorError` if the model fails."""
        if self._transcriber is None:
            model = await asyncio.to_thread(self._obtain)
            self._transcriber = self._transcriber or Transcriber(model)
        return await self._transcriber.transcribe(audio, language, sender)

    def _obtain(self) -> Path:
        from bot.media import whisper

        return whisper.obtain(self._name, self._folder, log.info)
