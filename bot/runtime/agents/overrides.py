"""Applies an owner's overrides to a shipped agent, and finds the overrides in an edited copy.

Objects are merged key by key, and null removes a key. The lists in `ADDITIVE` add to the shipped
ones, and `without` names the items to take out. Any other value replaces the shipped one.
"""

from collections.abc import Sequence
from typing import Any

from bot.runtime.agents.jsonfile import Where

Values = dict[str, Any]

ADDITIVE = "intents", "examples", "workflows"
_ALTERNATIVES = {"answer": "workflow", "workflow": "answer"}
"""An intent has only one of these keys, so the owner's choice removes the shipped one."""


def applied(shipped: Values, *overrides: Values) -> Values:
    """Return the shipped values after the overrides. Wrong types are left for validation."""
    values = shipped
    for each in overrides:
        values = _without_outdated(values, each)
    for each in overrides:
        values = _merged(values, each)
    return values


def between(shipped: Values, edited: Values) -> Values:
    """Return the overrides that turn `shipped` into `edited`, apart from the order of lists."""
    shipped, overrides, without = _without_outdated(shipped, edited), Values(), Values()
    for key in edited | shipped:
        old, new = shipped.get(key), edited.get(key)
        if old == new:
            continue
        if key in ADDITIVE and isinstance(old, list) and isinstance(new, list):
            if added := _added(old, new):
                overrides[key] = added
            if removed := [_name(x) for x in old if _position(_name(x), new) is None]:
                without[key] = removed
        elif isinstance(old, dict) and isinstance(new, dict):
            overrides[key] = between(old, new)
        else:
            overrides[key] = new
    return overrides | ({"without": without} if without else {})


def locate(where: Where, merged: Any, overrides: Any) -> Where:
    """Translate a path in the merged values to the overrides, as far as they hold that path."""
    if not where:
        return ()
    key = where[0]
    if isinstance(merged, list) and isinstance(overrides, list) and isinstance(key, int):
        names = [_name(each) for each in merged]
        if own := [n for n, each in enumerate(overrides) if _name(each) == names[key]]:
            at = own[min(names[:key].count(names[key]), len(own) - 1)]
            return at, *locate(where[1:], merged[key], overrides[at])
    if isinstance(merged, dict) and isinstance(overrides, dict) and key in overrides:
        return key, *locate(where[1:], merged.get(key), overrides[key])
    return ()


def _without_outdated(shipped: Values, overrides: Values) -> Values:
    """Drop the translations of each text that is overridden, and any action that is replaced."""
    changed = {key for key, value in overrides.items() if value != shipped.get(key)}
    replaced = {other for key, other in _ALTERNATIVES.items() if overrides.get(key)}
    replaced |= {"workflow_words"} if changed & _ALTERNATIVES.keys() else set()
    values = {key: value for key, value in shipped.items() if key not in replaced}
    if isinstance(translations := values.get("translations"), dict):
        values["translations"] = {
            language: {key: text for key, text in texts.items() if key not in changed}
            for language, texts in translations.items()
            if isinstance(texts, dict)
        }
    return values


def _merged(shipped: Values, overrides: Values) -> Values:
    values, without = dict(shipped), overrides.get("without")
    for key, names in without.items() if isinstance(without, dict) else ():
        if isinstance(names, list) and isinstance(values.get(key), list):
            values[key] = [each for each in values[key] if _name(each) not in names]
    for key, new in overrides.items():
        old = values.get(key)
        if new is None:
            values.pop(key, None)
        elif key in ADDITIVE and isinstance(old, list) and isinstance(new, list):
            values[key] = _extended(old, new)
        elif isinstance(old, dict) and isinstance(new, dict):
            values[key] = _merged(old, new)
        else:
            values[key] = new
    return values


def _extended(shipped: list[Any], additions: list[Any]) -> list[Any]:
    items = list(shipped)
    for n, item in enumerate(additions):
        at = _position(_name(item), shipped)
        if at is None or (isinstance(item, dict) and _position(_name(item), additions) != n):
            items.append(item)  # Validation reports an id that the owner has used twice.
        elif isinstance(item, dict) and isinstance(shipped[at], dict):
            items[at] = applied(shipped[at], item)
    return items


def _added(shipped: list[Any], edited: list[Any]) -> list[Any]:
    added = []
    for item in edited:
        at = _position(_name(item), shipped)
        if at is None and isinstance(item, dict) and not any(map(item.get, _ALTERNATIVES)):
            # The model answers this intent, even if one with the same id is shipped later.
            added.append(item | dict.fromkeys(_ALTERNATIVES))
        elif at is None:
            added.append(item)
        elif isinstance(item, dict) and (changes := between(shipped[at], item)):
            added.append({"id": item["id"], **changes})
    return added


def _name(item: Any) -> Any:
    return item.get("id") if isinstance(item, dict) else item


def _position(name: Any, items: Sequence[Any]) -> int | None:
    return next((n for n, each in enumerate(items) if _name(each) == name), None)
