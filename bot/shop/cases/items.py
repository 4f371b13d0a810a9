"""The part "pick items". No question has more than three buttons, which is all WhatsApp shows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from bot.api import Flow, Text, quoted
from bot.locales import clipped, joined
from bot.locales import t as common
from bot.runtime.actions import MAX_BUTTONS
from bot.shop.cases import mentions
from bot.shop.orders.items import listed
from bot.shop.texts import t

MAX_LISTED = 30
LABEL_LENGTH = 50
ALL, MORE, DONE, ADD, AGAIN = "/all", "/more", "/done", "/add", "/again"
WHY = "/why"
_LIST_NUMBERS = r"^\s*\d{1,2}(?:[\s,;+]+\d{1,2})*\s*$"


def means_only_some(flow: Flow, available: Mapping[str, int]) -> bool:
    """Return whether the customer's words may mean less than all of these items."""
    words = flow.said.text
    return not mentions.means_everything(flow.goal, available) and (
        mentions.quantities(words, available) not in ({}, available)
        or t.has_word(f"{flow.goal}\n{flow.said.opening}", "some_of")
        or mentions.contrasts(words, available)
    )


def pick_items(flow: Flow, available: Mapping[str, int], question: Text) -> dict[str, int]:
    """Ask which of these items the customer means, and how many of each.

    If their messages say which, the part starts from those items, and they only confirm them.
    """
    return pick_from_words(flow, available, question, flow.said.text)


def pick_from_words(
    flow: Flow, available: Mapping[str, int], question: Text, words: str
) -> dict[str, int]:
    """Pick items as `pick_items` does, but guess from these words only."""
    if sum(available.values()) <= 1:
        return dict(available)
    meant = mentions.meant(words, available) if len(available) > 1 else dict.fromkeys(available)
    if t.has_word(words, "shortfall"):
        # In "only 3 came, one is missing", the first number is not the quantity.
        words, meant = "", dict.fromkeys(meant)
    if meant.keys() == available.keys() and mentions.contrasts(words, available):
        meant = {}
    picked = mentions.given_up(words, available) or _completed(flow, available, meant, words)
    while True:
        left = [name for name in available if name not in picked]
        if picked and not left and not mentions.count(words, max(available.values())):
            return picked  # No item is left to add, and no quantity was guessed.
        answer = _ask_for_more(flow, picked, left) if picked else AGAIN
        if answer == DONE:
            return picked
        if answer == AGAIN:
            picked, left = {}, [*available]
        if answer in (ADD, AGAIN):
            answer = _ask_which(flow, question, left, with_all=not picked) if left[1:] else "/1"
        elif not mentions.named(answer, left):  # The answer corrects the last item's quantity.
            picked |= _quantities(flow, available, [*picked][-1:], words := answer)
            continue
        if answer == ALL:
            return dict(available)
        if re.search(mentions.leaving_out(), answer) and mentions.named(answer, left):
            picked |= mentions.all_but(answer, {name: available[name] for name in left})
            continue
        names, words = _read_choice(answer, left)
        picked |= _quantities(flow, available, names, words)


def choose_or_correct(
    flow: Flow,
    offer: Text,
    buttons: Mapping[str, Text],
    available: Mapping[str, int],
    offered: Mapping[str, int],
    *,
    explains: bool = False,
    **answers: str | None,
) -> str | dict[str, int]:
    """Return a button's key, or the items in a typed correction such as "only the teapot".

    The offer is for the items `offered`, or if there are none for all that are `available`.
    With `explains`, a question about the amount returns `WHY`.
    """
    typed = [mentions.correction(available)] if sum(available.values()) > 1 else []
    typed += [mentions.asks_why()] if explains else []
    if not typed:
        return flow.choose(offer, buttons, **answers)
    if (answer := flow.ask(offer, "|".join(typed), buttons, **answers)) in buttons:
        return answer
    if explains and re.search(mentions.asks_why(), answer):
        return WHY
    answer = re.sub(rf"(?i)^{common.any_word('no')}\b", "", answer)  # It negates no item.
    offered, stated = offered or available, mentions.stated(answer, available)
    if t.has_word(answer, "keep") and not stated:
        items = dict(Counter(offered) - Counter(mentions.listed_in(answer, offered) or offered))
    elif re.search(mentions.leaving_out(), answer):
        items = mentions.all_but(answer, offered)
    else:
        items = _completed(flow, available, stated, answer)
        if items and re.search(mentions.addition(available), answer):
            items = {**offered, **items}
    return items or pick_from_words(flow, available, t("items.which"), "")


def _completed(
    flow: Flow, available: Mapping[str, int], meant: Mapping[str, int | None], words: str
) -> dict[str, int]:
    """Ask for the quantities that are missing, or are more than the customer has."""
    if len(meant) == 1:
        return _quantities(flow, available, [*meant], words)
    return {
        name: count if count and count <= most else ask_how_many(flow, name, most)
        for name, count in meant.items()
        if (most := available[name])
    }


def _quantities(
    flow: Flow, available: Mapping[str, int], names: Sequence[str], words: str
) -> dict[str, int]:
    """Ask how many of each item are meant, unless the words say so for the only item."""
    said = mentions.quantity(words, names[0], available[names[0]]) if len(names) == 1 else None
    return {name: said or ask_how_many(flow, name, available[name]) for name in names}


def _ask_which(flow: Flow, question: Text, names: Sequence[str], *, with_all: bool) -> str:
    """Return a button's key, or the typed names or list numbers."""
    options: dict[str, Text] = {f"/{n}": clipped(x, LABEL_LENGTH) for n, x in enumerate(names, 1)}
    options |= {ALL: t("button.all")} if with_all else {}
    typed = f"{_LIST_NUMBERS}|{mentions.pattern(names)}"
    if len(options) <= MAX_BUTTONS:
        return flow.ask(question, typed, options)
    lines = [f"{n}. {quoted(name, 80)}" for n, name in enumerate(names[:MAX_LISTED], 1)]
    unlisted = f"+{len(names) - MAX_LISTED}" if names[MAX_LISTED:] else None
    text: Text = joined([question, *lines, unlisted, t("items.how")])
    keys, first = [*options], 0
    while True:
        shown = {key: options[key] for key in keys[first : first + MAX_BUTTONS - 1]}
        if (answer := flow.ask(text, typed, shown | {MORE: t("items.more")})) != MORE:
            return answer
        first = first + len(shown) if keys[first + len(shown) :] else 0
        text = question


def _read_choice(answer: str, names: Sequence[str]) -> tuple[list[str], str]:
    """Return the items that an answer picks, and its words if they may hold a quantity."""
    if re.fullmatch(rf"/\d+|{_LIST_NUMBERS}", answer):
        numbers = dict.fromkeys(map(int, re.findall(r"\d+", answer)))
        return [names[n - 1] for n in numbers if 0 < n <= len(names)], ""
    return mentions.named(answer, names), answer


def ask_how_many(flow: Flow, name: str, most: int) -> int:
    count = 1 if most == 1 else None
    buttons = {str(n): str(n) for n in (1, 2, most)}
    question = t("items.how_many", items=listed({name: most}))
    while count is None:
        count = mentions.count(flow.ask(question, mentions.count_answer(), buttons), most)
    return count


def _ask_for_more(flow: Flow, picked: Mapping[str, int], left: Sequence[str]) -> str:
    """Return a button's key, or the typed name of another item, or a typed quantity."""
    buttons: dict[str, Text] = {DONE: t("button.done")}
    if left:
        buttons[ADD] = t("items.add") if left[1:] else f"+ {clipped(left[0], LABEL_LENGTH)}"
    buttons[AGAIN] = t("items.again")
    question = t("items.anything_else" if left else "items.is_right", items=listed(picked))
    answers = {"yes": ADD, "no": DONE} if left else {"yes": DONE, "no": AGAIN}
    typed = f"{mentions.count_answer()}|{mentions.pattern(left)}"
    return flow.ask(question, typed, buttons, **answers)
