"""Converts a turn's attachments to text, images and documents before the turn starts."""

import logging
from dataclasses import asdict, dataclass, field
from functools import partial

from bot.chat import chat_language
from bot.chat.authoring.import_agent import import_agent
from bot.chat.handoff import relay
from bot.chat.progress import ProgressReporter
from bot.errors import OperatorError
from bot.llm.model import Model
from bot.locales import Text, as_forwarded, joined, quoted, t
from bot.media import Unreadable, audio, character_card, documents, photos
from bot.media.speech_to_text import SpeechToText
from bot.runtime import lifecycle
from bot.runtime.actions import Attachment
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.dialogue import said
from bot.runtime.prompt import history
from bot.runtime.tools.context import ToolEnvironment
from bot.runtime.tools.definition import Refused
from bot.store.database import Tx
from bot.store.tables import Document, Run, RunState

log = logging.getLogger(__name__)


@dataclass
class _Contents:
    transcripts: list[str] = field(default_factory=list)
    language: str | None = None
    """The language that the transcripts are clearly in, if there is one."""
    images: list[str] = field(default_factory=list)
    documents: list[tuple[str, str]] = field(default_factory=list)
    kept: list[Attachment] = field(default_factory=list)
    """These are not opened. They go with the request that a workflow makes."""
    cards: list[Attachment] = field(default_factory=list)
    """An admin is asked whether to import each of these character cards."""
    refusals: list[Text] = field(default_factory=list)


@dataclass(frozen=True)
class AttachmentProcessor:
    environment: ToolEnvironment
    agents: AgentFolder
    model: Model
    speech_to_text: SpeechToText | None
    progress: ProgressReporter

    async def __call__(self, run: Run) -> None:
        contents = _Contents()
        async with self.progress.watching(run):
            for file in (Attachment(**each) for each in run.pending_attachments):
                try:
                    await self._open(run, file, contents)
                except Refused as error:
                    contents.refusals.append(error.text)
                except Unreadable as error:
                    name = f"{quoted(file.name, 60)}:" if file.name else None
                    contents.refusals.append(joined([name, error.text], " "))
        contents.language = await chat_language.detected(*contents.transcripts)
        await self.environment.db.write_with_retry(partial(_record, seen=run, contents=contents))

    async def _open(self, run: Run, file: Attachment, contents: _Contents) -> None:
        name = file.name.lower()
        if await self._is_card(run, file):
            contents.cards.append(file)
        elif (
            file.is_kept
            and run.conversation
            and self.agents.load(run.conversation.agent).keeps_files
        ):
            contents.kept.append(file)
            if file.has_speech and self.speech_to_text:
                contents.transcripts.append(await self._transcribe(run, file))
        elif file.has_speech:
            contents.transcripts.append(await self._transcribe(run, file))
        elif file.kind in ("other", "video", "contact"):
            raise Refused(t("files.other"))
        elif not (run.conversation and self.agents.load(run.conversation.agent).generates_replies):
            raise Refused(t("files.not_here"))
        elif file.kind == "photo" or name.endswith(photos.SUFFIXES):
            if not (await self.model.info()).supports_images:
                raise Refused(t("files.blind"))
            contents.images.append(await photos.to_jpeg(await self._fetch(file), run.person_id))
        else:
            text = await documents.text_of(name, await self._fetch(file), run.person_id)
            contents.documents.append((file.name, text))

    async def _is_card(self, run: Run, file: Attachment) -> bool:
        may_be = file.kind == "document" and file.name.lower().endswith(character_card.SUFFIXES)
        if not (may_be and run.person.is_admin and run.chat.private):
            return False
        return character_card.is_card(await self._fetch(file))

    async def _transcribe(self, run: Run, file: Attachment) -> str:
        if self.speech_to_text is None:
            raise Refused(t("files.deaf"))
        audio.check_length(file.seconds)
        try:
            text = await self.speech_to_text.transcribe(
                await self._fetch(file), run.chat.language, run.person_id
            )
        except OperatorError as error:
            log.error("A voice note cannot be transcribed: %s", error)
            raise Refused(t("files.deaf")) from None
        if not text:
            raise Refused(t("files.silence"))
        if file.forwarded_from is None:
            return text
        return as_forwarded(text, file.forwarded_from, run.chat.language)

    async def _fetch(self, file: Attachment) -> bytes:
        documents.check_size(file.size)
        try:
            data = await self.environment.fetch(file.ref)
        except OSError as error:
            log.warning("%s", error)
            raise Refused(t("files.not_fetched")) from None
        documents.check_size(len(data))  # A channel may not know the size beforehand.
        return data


async def _record(tx: Tx, seen: Run, contents: _Contents) -> None:
    run = await tx.get(Run, seen.id)
    if not (run and run.state == RunState.QUEUED):
        return
    if run.pending_attachments != seen.pending_attachments:
        return  # Another file has joined the turn, so the loop reads them all again.
    files, run.pending_attachments = [Attachment(**each) for each in run.pending_attachments], []
    await lifecycle.clear_status(tx, run)
    if contents.language:
        await chat_language.follow_writer(tx, run.chat, run.person, contents.language)
    for transcript in contents.transcripts:
        lifecycle.tell(tx, run, t("files.heard", words=quoted(transcript, len(transcript))))
    run.input_text = "\n".join(filter(None, [run.input_text, *contents.transcripts]))
    if await relay.take_queued(tx, run, files):
        return
    has_files = bool(contents.images or contents.documents or contents.kept)
    for card in contents.cards:
        importing = {"workflow": import_agent.name, "builtin_workflow": True}
        theirs = {"chat": run.chat, "person": run.person, "attachment": asdict(card)}
        tx.add(Run(state=RunState.READY, input_text="", **importing, **theirs))
    if contents.cards and not has_files:
        run.input_text = ""  # The model would answer "import this" by saying that it has.
    said.store(run, files=tuple(contents.kept))
    if refusals := [x for n, x in enumerate(contents.refusals) if x not in contents.refusals[:n]]:
        alone = run.input_text.strip() and not has_files
        lifecycle.tell(tx, run, joined([*refusals, t("files.words_alone") if alone else None]))
    if not (run.input_text.strip() or has_files):
        await history.discard(tx, run)
    elif conversation := run.conversation:
        names = [name for name, _ in contents.documents]
        history.set_title(conversation, run.input_text.strip() or " ".join(names))
        run.images = contents.images
        conversation.has_documents |= bool(contents.documents)
        whose = {"conversation_id": conversation.id, "person_id": run.person_id, "run_id": run.id}
        tx.add_all(Document(name=name, text=text, **whose) for name, text in contents.documents)
