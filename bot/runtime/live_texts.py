"""Keeps a running bot's catalogue up to date with the owner's files."""

from pathlib import Path

from bot.locales import owner_files
from bot.locales.owner_files import FOLDER, OwnerFile
from bot.runtime.agents.file_cache import FileCache
from bot.runtime.recovery.faults import TEXTS, Faults


class LiveTexts:
    """The admins are told of a mistake. A file that no longer parses keeps its last good texts."""

    def __init__(self, home: Path, faults: Faults) -> None:
        self._home, self._faults, self._cache = home, faults, FileCache()
        self._files: list[OwnerFile] | None = None
        self._last_good: dict[Path, OwnerFile] = {}
        self.version = 0
        """This number grows whenever the texts may have changed."""

    def refresh(self) -> None:
        """Use the files as they are now. If none has changed, this costs one `stat` for each."""
        files = self._cache.get(FOLDER, self._read)
        if files != self._files:
            known, self._files = self._files or [], files
            self._last_good = {
                file.path: file if file.language else self._last_good.get(file.path, file)
                for file in files
            }
            owner_files.use(self._last_good.values())
            self.version += 1
            self._report(files, known)

    def _read(self) -> list[OwnerFile]:
        self._cache.depend_on(self._home / FOLDER)
        paths = owner_files.paths(self._home)
        for path in paths:
            self._cache.depend_on(path)
        return [owner_files.read(path) for path in paths]

    def _report(self, files: list[OwnerFile], known: list[OwnerFile]) -> None:
        faulty = [file for file in files if file.mistakes]
        self._faults.end_all(TEXTS, keep=[file.path.name for file in faulty])
        for file in faulty:
            if file not in known:
                cause = f"{file.path.relative_to(self._home)}: {file.mistakes[0]}"
                if others := len(file.mistakes) - 1:
                    cause += f" `sportello doctor` lists {others} more."
                self._faults.failed(TEXTS, file.path.name, cause)
