"""Makes an agent of a character card. A card gives texts and an avatar, and never any other key."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.locales import Text, clipped, joined, quoted, t
from bot.media import Unreadable, written
from bot.media.character_card import Card, Fields
from bot.runtime.agents import characters, edits
from bot.runtime.agents.edits import LIMITS
from bot.runtime.agents.folder import AgentFolder

SLOW_LENGTH = 4000
"""A local model takes long enough over this many characters for the admin to be told."""
_ROLE = (
    "You are {{char}}, in a role-play with {{user}}. Stay in character, and write only {{char}}'s "
    "next reply: never speak or act for {{user}}. Write in the language that {{user}} writes."
)
_MACRO = re.compile(r"\{\{\s*(//|\w+)\s*(?::{0,2})((?:[^{}]|\{\{\w+\}\})*+)\}\}")
_OLD_MACRO = re.compile(r"(?i)<(char|bot|user)>")
_COMMENTS = "//", "comment", "hidden_key"
_BOOKKEEPING = {
    *("spec", "spec_version", "avatar", "chat", "fav", "talkativeness", "metadata"),
    *("create_date", "creation_date", "modification_date", "character_version"),
}
"""These fields are about the file or its editor, so they are not named as left out."""


@dataclass(frozen=True)
class Character:
    name: str
    description: str
    prompt: str
    greeting: str
    avatar: bytes | None
    report: Text
    """The report says what was taken from the card, and what was not."""


def character_of(card: Card) -> Character:
    """Fit a card into a prompt, or raise `Unreadable` if even its main texts are too long."""
    fields, expand = card.fields, _Macros(card.fields.nickname)
    name = quoted(fields.name, LIMITS["name"])[1:-1] or "?"
    greeting, closing = expand(fields.first_mes), expand(fields.post_history_instructions)
    main = [
        expand(fields.system_prompt or _ROLE),
        expand(fields.description),
        _headed("Personality: ", [expand(fields.personality)]),
        _headed("Scenario: ", [expand(fields.scenario)]),
    ]
    needed = len(_paragraphs([*main, closing, greeting]))
    if needed > LIMITS["prompt"]:
        raise Unreadable("long_card", LIMITS["prompt"], length=written(needed))
    entries = [
        x for x in fields.character_book.entries if x.enabled and not x.disable and x.content
    ]
    lore = [expand(re.sub(r"(?m)^@@.*\n", "", x.content)) for x in entries if x.constant]
    examples = [expand(x) for x in re.split(r"(?i)<START>", fields.mes_example) if x.strip()]
    heading = "\n\nExamples of how {{char}} talks, which are not part of this conversation:\n"
    room = LIMITS["prompt"] - needed - len(heading)
    kept_lore = _fitting(lore, room)
    kept_examples = _fitting(examples, room - len(_paragraphs(kept_lore)))
    prompt = _paragraphs([*main, *kept_lore, _headed(heading.lstrip(), kept_examples), closing])
    about = characters.filled(expand(fields.creator_notes), name, "…").partition("\n")[0]
    taken = {
        "greeting": bool(greeting),
        "examples": len(kept_examples),
        "lore": len(kept_lore),
        "avatar": bool(card.avatar),
    }
    left = {
        "long_examples": len(examples) - len(kept_examples),
        "long_lore": len(lore) - len(kept_lore),
        "keyword_lore": len(entries) - len(lore),
        "greetings": len(fields.alternate_greetings) + len(fields.group_only_greetings),
        "assets": len(fields.assets),
    }
    names = {"macros": sorted(expand.unknown), "fields": [*_unused_fields(fields)]}
    report = _report(taken, left, names, len(prompt + greeting))
    return Character(
        name, clipped(about, LIMITS["description"]), prompt, greeting, card.avatar, report
    )


def namesake(folder: AgentFolder, character: Character) -> str | None:
    """Return the id of an earlier character with this name. No other agent can be replaced."""
    folder = folder.on_disk()
    same = (x for x in folder.summaries() if x.name.casefold() == character.name.casefold())
    return next((each.id for each in folder.valid(same) if each.character), None)


def add(folder: AgentFolder, character: Character) -> str:
    """Add a character and return its id. In a shop it is for admins, as the other personas are."""
    folder = folder.on_disk()
    agent_id = edits.create(
        folder,
        character.name,
        character.description,
        character.prompt,
        own={"greeting": character.greeting or None, "character": True},
        admins_only=bool(folder.summary(folder.default_id()).workflows),
    )
    if character.avatar:
        edits.change(folder, agent_id, "image", edits.save_image(folder, character.avatar))
    return agent_id


def replace(folder: AgentFolder, agent_id: str, character: Character, change_id: str) -> None:
    """Give an agent the character's texts and avatar. Each change can be undone."""
    present = folder.on_disk().load(agent_id)
    texts = {key: getattr(character, key) for key in ("description", "greeting", "prompt")}
    image = {"image": edits.save_image(folder, character.avatar)} if character.avatar else {}
    for key, text in (image | texts).items():
        if text != (getattr(present, key) or ""):
            edits.change_text(folder, agent_id, key, text, f"{change_id}:{key}")


class _Macros:
    """This leaves only `{{char}}` and `{{user}}` in a text, and notes the macros that it drops."""

    def __init__(self, nickname: str) -> None:
        self.unknown: set[str] = set()
        char = clipped(nickname, LIMITS["name"]) or "{{char}}"
        self._known = {"char": char, "bot": char, "user": "{{user}}"}

    def __call__(self, text: str) -> str:
        return _MACRO.sub(self._value, _OLD_MACRO.sub(r"{{\1}}", text)).strip()

    def _value(self, macro: re.Match[str]) -> str:
        name = macro[1].lower()
        if name in self._known:
            return self._known[name]
        if name == "original":
            return self(_ROLE)
        if name in ("random", "pick"):
            return self(re.split(r"::|(?<!\\),", macro[2])[0].replace("\\,", ","))
        if name not in _COMMENTS:
            self.unknown.add(name)
        return ""


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _headed(heading: str, texts: Sequence[str]) -> str:
    return heading + _paragraphs(texts) if any(texts) else ""


def _fitting(texts: Sequence[str], room: int) -> list[str]:
    kept = []
    for text in texts:
        if (size := len(text) + len("\n\n")) <= room:
            kept.append(text)
            room -= size
    return kept


def _unused_fields(fields: Fields) -> Iterator[str]:
    for name, value in ((fields.model_extra or {}) | fields.extensions).items():
        is_blank_note = (
            name == "depth_prompt" and isinstance(value, dict) and not value.get("prompt")
        )
        if value and name not in _BOOKKEEPING and not is_blank_note:
            yield name


def _report(
    taken: dict[str, int], left: dict[str, int], names: dict[str, list[str]], length: int
) -> Text:
    def listed(counts: dict[str, int]) -> list[Text]:
        return [t(f"character.{key}", count=int(count)) for key, count in counts.items() if count]

    named = [t(f"character.{k}", names=quoted(", ".join(v), 200)) for k, v in names.items() if v]
    missing = [joined(["•", each], " ") for each in (*listed(left), *named)]
    lines = [
        t("character.taken", parts=joined([t("character.persona"), *listed(taken)], ", ")),
        joined([t("character.not_taken"), *missing]) if missing else None,
        t("character.slow", length=written(length)) if length > SLOW_LENGTH else None,
    ]
    return joined(lines)


def audience(folder: AgentFolder, agent_id: str) -> Text:
    """Return the text that says who can use an imported agent."""
    is_hidden = folder.on_disk().summary(agent_id).admins_only
    return t("character.for_admins" if is_hidden else "character.for_everyone", id=agent_id)
