"""Separates the text that a user may see from a model's reasoning and tool calls.

The local worker and the server client both use this module, for drafts and for whole replies. A
mark that is quoted, or that stands in Markdown code, is ordinary text.
"""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

from bot.llm import marks

NAME_KEYS = ("name", "tool_name", "tool", "function", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_CALL_KEYS = {*NAME_KEYS, *ARGUMENT_KEYS, "type", "id", "tool_call_id", "tool_calls", "tool_call"}
_JSON_OPENING = 300
"""JSON that names no tool in this many characters is shown while it streams."""

_FENCE = (
    r"(?m:^)[ \t]*(?P<bar>`{3,}|~{3,})(?P<language>[^`\n]*)(?:\n|\Z)"
    r"(?P<body>(?s:.*?))(?:(?P<closed>(?P=bar)[`~]*[ \t]*(?=\n|\Z))|\Z)"
)
_INLINE_CODE = r"(?P<ticks>`+)(?:[^\n]*?[^`\n](?P=ticks)(?!`)|(?P<unclosed>[^\n]{0,200}\Z))"
_QUOTED_MARK = r"""(?P<quote>["'])[<\[][^\s"']{1,40}[>\]](?P=quote)"""
_KINDS = {
    "fence": _FENCE,
    "inline": _INLINE_CODE,
    "quoted": _QUOTED_MARK,
    "header": marks.HEADER,
    "reasoning": marks.REASONING_START,
    "reasoning_end": marks.REASONING_END,
    "echo": marks.ECHO,
    "call": marks.CALL,
    "frame": marks.FRAME,
    "json": r"""(?:\[\s*)?\{\s*["'](?P<key>\w*)""",
    "python": r"(?:\[|(?m:^)|(?<=: ))(?P<function>[\w.-]{1,64})\((?=\s*(?:\w+\s*=|\)|\w*\s*\Z))",
}
_ANY_KIND = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
_MAY_START = r"""(?=[<\[\]{`"'◁]|assistantfinal|funct|(?<![^\n>])|(?<=: ))"""
"""This test passes over ordinary words many times faster than trying each kind does."""
_TOKEN = re.compile(f"{_MAY_START}(?:{_ANY_KIND})")
_REASONING_END = re.compile(f"{marks.REASONING_END}|{marks.MESSAGE_END}")
_LATE_END = re.compile(f"(?P<start>{marks.REASONING_START})|{marks.REASONING_END}")
_UNFINISHED = re.compile(marks.UNFINISHED)
_NAME = re.compile(rf"""["'](?:{"|".join(NAME_KEYS)})["']\s*:\s*["']([^"']+)""")
_ARGUMENTS_FIRST = re.compile(rf'[\[\s]*{{\s*"(?:{"|".join(ARGUMENT_KEYS)})"')
_LAST_WORD = re.compile(r"(?:\[|(?m:^)|(?<=: ))([\w.-]+)\Z")


@dataclass(frozen=True)
class Parts:
    text: str
    call: str = ""
    """This is the rest of the reply, from the start of its first tool call."""
    started_inside: bool = False
    """If true, the reply closed a block of reasoning that the chat template had opened."""
    in_code: bool = False
    """If true, the reply so far ends inside Markdown code."""


def split(
    reply: str, tools: Collection[str], *, whole: bool, may_start_inside: bool = False
) -> Parts:
    """Split a reply, given the names of the tools that the model was offered.

    Unless the reply is `whole`, its end is held back while it could still become a mark or a call.
    With `may_start_inside`, all that precedes an unmatched end of reasoning is dropped.
    """
    text, position, started_inside = "", 0, False
    while found := _TOKEN.search(reply, position):
        text += reply[position : found.start()]
        kind, position = _classify(found, tools, whole)
        if kind == "call" and may_start_inside:
            # A model that reasons about a call has not made it yet.
            late = _LATE_END.search(reply, position)
            if late and not late["start"] and not started_inside:
                kind, position = "reasoning_end", late.end()
        match kind:
            case "text":
                text += reply[found.start() : position]
            case "reasoning":
                end = _REASONING_END.search(reply, position)
                position = end.end() if end else len(reply)
            case "reasoning_end" if may_start_inside:
                text, started_inside = "", True
            case "call":
                return Parts(text, reply[found.start() :], started_inside)
            case "undecided":
                return Parts(text, "", started_inside, found.lastgroup in ("fence", "inline"))
        if found["fence"] and kind == "text" and not found["closed"]:
            return Parts(text, "", started_inside, in_code=True)
    rest = reply[position:]
    text += rest if whole else _settled(rest, tools, first=not text.strip())
    return Parts(text, "", started_inside)


def calls_in(value: object) -> list[tuple[str, object]]:
    """Return the name and the arguments of each call in a JSON value of one of the usual shapes."""
    if isinstance(value, list):
        return [call for item in value for call in calls_in(item)]
    if not isinstance(value, dict) or value.keys() - _CALL_KEYS:
        return []
    for key in NAME_KEYS:
        if isinstance(value.get(key), str):
            return [(value[key], next((value[k] for k in ARGUMENT_KEYS if k in value), None))]
    return calls_in([value.get(key) for key in ("function", "tool_calls", "tool_call")])


def _classify(found: re.Match[str], tools: Collection[str], whole: bool) -> tuple[str, int]:
    """Return what a match turns out to be, and where the search goes on."""
    kind, reply, end = found.lastgroup or "", found.string, found.end()
    match kind:
        case "fence":
            kind = _fence(found, tools, whole)
        case "inline" if found["unclosed"] is not None:
            kind, end = "text" if whole else "undecided", found.end("ticks")
        case "inline" if found[0] == reply.strip():
            is_call = _is_only_a_call(found[0].strip("`").removeprefix("json"), tools)
            kind = "text" if not is_call else "call" if whole else "undecided"
        case "inline" | "quoted":
            kind = "text"
        case "header" if re.search(marks.CALL_HEADER, found[0]):
            kind = "call"
        case "header":
            kind = "reasoning" if re.search(marks.REASONING_HEADER, found[0]) else "frame"
        case "call" if found[0].endswith(">") and reply[: found.start()].endswith((" ", '"', "'")):
            # A sentence may mention a tag: "The <tool_call> tag starts a call."
            if not whole and re.fullmatch(r" ?[\w.-]*", reply[end:]):
                kind = "undecided"
            elif prose := re.match(r"[,.;)]| ([^\W\d][\w.-]*)", reply[end:]):
                kind = "call" if prose[1] in tools else "text"
        case "reasoning_end" if reply[: found.start()].endswith(" "):
            # "It ends with </think> and then answers."
            if not whole and reply[end:] in ("", " "):
                kind = "undecided"
            elif re.match(r"[,.;)]| [a-z]", reply[end:]):
                kind = "text"
        case "json" if tools and any(key.startswith(found["key"]) for key in _CALL_KEYS):
            kind = _json(reply[found.start() :], tools, whole)
        case "python" if found["function"] in tools and f"def {found['function']}(" not in reply:
            if re.match(r"\s*(\w+\s*=|\))", reply[end:]):
                kind = "call"
            else:
                kind = "text" if whole else "undecided"
        case "json" | "python":
            kind = "text"
    return kind, end


def _fence(found: re.Match[str], tools: Collection[str], whole: bool) -> str:
    """A code block is a call if it holds one in JSON, or if the reply is nothing but the block."""
    body, language, reply = found["body"].strip(), found["language"].strip(), found.string
    if not tools:
        return "text"
    if language in ("tool_code", "tool_call", "tool_calls", "tool"):
        return "call"
    if re.match(r"(\[\s*)?\{", body):
        kind = _json(body, tools, whole or bool(found["closed"]), known_only=True)
        return "undecided" if kind == "call" and not (whole or found["closed"]) else kind
    if not whole and body in ("", "["):
        return "undecided"
    if reply[: found.start()].strip() or reply[found.end() :].strip():
        return "text"
    if not whole:
        named = any(name.startswith(body) or body.startswith(f"{name}(") for name in tools)
        return "undecided" if named or body.startswith(("<", "[")) else "text"
    return "call" if _is_only_a_call(body, tools) else "text"


def _is_only_a_call(code: str, tools: Collection[str]) -> bool:
    inner = split(code, tools, whole=True)
    return not inner.text.strip() and any(name in inner.call for name in tools)


def _json(text: str, tools: Collection[str], whole: bool, *, known_only: bool = False) -> str:
    try:
        calls = calls_in(json.JSONDecoder().raw_decode(text)[0])
    except (ValueError, RecursionError):
        # The JSON may be unfinished, or a call may be malformed.
        named = any(name in tools for name in _NAME.findall(text, 0, _JSON_OPENING))
        if whole:
            return "call" if named else "text"
        held = named or len(text) < _JSON_OPENING or _ARGUMENTS_FIRST.match(text)
        return "undecided" if held else "text"
    is_call = (name in tools or not (known_only or given is None) for name, given in calls)
    return "call" if any(is_call) else "text"


def _settled(text: str, tools: Collection[str], *, first: bool) -> str:
    """Return a streamed text without an end that could be the start of a mark or of a call."""
    if unfinished := _UNFINISHED.search(text, max(0, len(text) - 80)):
        text = text[: unfinished.start()]
    if first and any(words.startswith(text.lstrip()) for words in marks.OPENING_WORDS):
        return ""
    word = _LAST_WORD.search(text, max(0, len(text) - 80))
    return text[: word.start()] if word and any(x.startswith(word[1]) for x in tools) else text
