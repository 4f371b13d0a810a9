"""Notices that a reply has fallen into a loop, so that it can be stopped early."""

import re

REPEATS = 30
"""A reply is in a loop once a sentence or a line, or a group of them, comes this often in a row."""
REPEATS_IN_DATA = 100
"""Code, tables and lines without words may repeat for a good reason, so they get this limit."""
LONGEST_GROUP = 8

_UNIT = re.compile(r"[^\n]*?(?:\n|(?<=[^\W\d])[.!?] |[。！？])")
_LIST_NUMBER = re.compile(r"\d+[.)] ")


class LoopDetector:
    """A detector follows one reply, and reads each of its lines and sentences once."""

    def __init__(self) -> None:
        self._position = 0
        self._in_code = False
        self._units: list[tuple[str, int]] = []
        """This holds each line or sentence, and where it ends."""
        self._matches = dict.fromkeys(range(1, LONGEST_GROUP + 1), 0)
        """For each size of group, this counts the latest units that repeat the group before."""

    def cut(self, reply: str) -> int | None:
        """If the growing reply is in a loop, return where the loop's first round ends."""
        while found := _UNIT.match(reply, self._position):
            self._position = found.end()
            unit = found[0].strip()
            self._in_code ^= unit.startswith(("```", "~~~"))
            if unit and (end := self._add(unit)) is not None:
                return end
        return None

    def _add(self, unit: str) -> int | None:
        is_data = self._in_code or "|" in unit or not re.search(r"[^\W\d_]{2}", unit)
        if not is_data and (number := _LIST_NUMBER.match(unit)):
            unit = unit[number.end() :]
        units = self._units
        units.append((unit, self._position))
        for size, count in self._matches.items():
            same = len(units) > size and units[-1 - size][0] == unit
            count = self._matches[size] = count + 1 if same else 0
            if count >= size * ((REPEATS_IN_DATA if is_data else REPEATS) - 1):
                return units[-1 - count][1]
        return None
