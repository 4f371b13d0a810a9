"""Reading what a customer's messages already say: which items, how many, and what they want.

Each finding is a guess from word lists. The workflows show it, and the customer confirms it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from bot.locales import languages
from bot.locales import t as common
from bot.locales.catalogue import unaccented
from bot.shop.orders.shops import digits_of
from bot.shop.texts import t

_SIZE = re.compile(r"X{0,3}[SL]|M|\d\d")
_ENDING = re.compile(r"(?<=\w{3})(?:[aeio]s|en|[aeiosn]|(?<=au)x)$")
_POSTCODE = re.compile(r"\b\d{4,5} [A-ZÀ-Þ]|\b[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}\b")
_NAME, _NUMBER = r"[A-ZÀ-Þ][\w.]+", r"\d{1,4}[a-z]?"
_HOUSE_NUMBER = re.compile(rf"\b(?:{_NAME} {_NUMBER}|{_NUMBER}(?: {_NAME}){{2,3}}), *[A-ZÀ-Þ]")
_DAY = re.compile(r"\b\d{1,2}(?:[/.]\d{1,2}\b|st\b|nd\b|rd\b|th\b)")
_CLAUSE_END = r"[,;.!?\n]"
_NOUN = re.compile(r"(?<=\w )[A-ZÄÖÜ][a-zäöüß]{3,}")
_FEW_WORDS, _MOST = 2, 999
_NUMBER_WORDS = "two", "three", "four", "five"


def wished(text: str, *word_lists: str) -> list[str]:
    """Return the lists that have a word in the text, unless it is refused, as in "no refund"."""
    refusal = rf"(?i)(?<![\w']){common.any_word('negation')}(?: [\w']+){{0,3}}? "
    wanted = re.sub(refusal + t.whole_word(*word_lists), "", text.replace("’", "'"))
    return [name for name in word_lists if t.has_word(wanted, name)]


def named(text: str, names: Iterable[str]) -> list[str]:
    """Return the items that the text names.

    "The S shirt" names "Shirt S" and not "Shirt M", whose matching words are only some of the
    first one's. "The shirt" names both. A size alone names nothing.
    """
    sizes = _sizes(text)
    found = {x: words | (_sizes(x) & sizes) for x in names if (words := _shared(text, x))}
    return [name for name, words in found.items() if not any(words < x for x in found.values())]


def quantities(text: str, available: Mapping[str, int]) -> dict[str, int]:
    """Return the items that the text names, each with the quantity that it gives, or else all."""
    return {x: quantity(text, x, available[x]) or available[x] for x in named(text, available)}


def meant(text: str, names: Collection[str]) -> dict[str, int | None]:
    """Return the `stated` items, or none if one may be an exception, as in "all but the mug"."""
    found = stated(text, names)
    doubt = t.whole_word("rest_of_order", "exception")
    clauses = [each for each in re.split(_CLAUSE_END, text) if re.search(doubt, each)]
    return {} if any(named(clause, found) for clause in clauses) else found


def given_up(text: str, available: Mapping[str, int]) -> dict[str, int]:
    """Return what "cancel all but the mug" or "return a mug and the teapot" asks for.

    Return nothing for a single item, and for a text that may mean something else, such as "I like
    everything except the mug".
    """
    verb, exception = t.whole_word("give_up"), t.whole_word("exception")
    text = re.sub(rf",\s*(?={exception})", " ", text)
    clauses = [each for each in re.split(_CLAUSE_END, text) if named(each, available)]
    if len(clauses) != 1 or t.has_word(clause := clauses[0], "keep"):
        return {}
    if re.search(rf"{verb}.*{exception}|{exception}(?:\s+\S+){{1,3}}\s+{verb}", clause):
        return all_but(clause, available) if wished(clause, "give_up") else {}
    if t.has_word(clause, "exception") or not wished(clause, "give_up"):
        return {}
    items = listed_in(clause, available)
    unsure = (x for x, n in stated(clause, available).items() if not n and available[x] > 1)
    return items if len(items) > 1 and not any(may_be_singular(clause, x) for x in unsure) else {}


def stated(text: str, names: Collection[str]) -> dict[str, int | None]:
    """Return the items in "two mugs and the teapot broke, but the towel is fine".

    Each has its quantity, if the text gives one. Return nothing if the words cannot be shared out
    among the items, as in "the mug doesn't match the teapot".
    """
    items: dict[str, int | None] = {}
    for clause in re.split(f"{_CLAUSE_END}|{t.whole_word('but')}", text):
        if re.search(t.whole_word("fine", "keep"), clause) and not t.has_word(clause, "faulty"):
            continue
        for part in re.split(rf"\b(?i:{common.any_word('and')})\b", clause):
            if (found := named(part, names))[1:]:
                return {}
            items |= {name: quantity(part, name, _MOST) or items.get(name) for name in found}
    return items


def correction(names: Collection[str]) -> str:
    """Return a regular expression for a short answer such as "no, only the teapot"."""
    before = rf"{t.whole_word('only', 'exception', 'keep', 'give_up')}\W+(?:\w+\W+){{0,3}}"
    other_matter = rf"\?|\d{{3}}|{t.whole_word('faulty')}"
    wish = rf"(?:.*{before}{pattern(names)}|{addition(names)})"
    return rf"^(?=.{{0,80}}$)(?!.*(?:{other_matter})){wish}"


def asks_why() -> str:
    """Return a regular expression for "why?" and "why only half?", but not "why is it late?"."""
    amount = f"{t.whole_word('too_little')}|[%€$£]"
    return rf"^(?=.{{0,60}}$)\W*(?:\w+\W+)?{t.whole_word('why')}(?:\s*\?*\s*$|.*(?:{amount}))"


def addition(names: Collection[str]) -> str:
    """Return a regular expression for "the mug too" and "also the mug", but not for "too small"."""
    too, item = rf"\b(?i:{common.any_word('too')}|{common.any_word('also')})\b", pattern(names)
    return rf"(?:\w+\W+){{0,4}}(?:{item}\W+{too}\W*$|{too} (?:\w+ ){{0,2}}{item})"


def is_about_the_order(text: str, name: str) -> bool:
    """Return whether a word of the name may be chance, as in "return my order, it was a gift"."""
    whole = re.search(rf"{t.whole_word('give_up')}\s+(?:\w+\s+)?{t.whole_word('order')}", text)
    return bool(whole) and _shared(text, name) != _stems(name)


def means_everything(text: str, names: Iterable[str]) -> bool:
    """Return whether the text is about "the whole order" or "the rest", with no exception."""
    is_qualified = named(text, names) or re.search(t.whole_word("exception", "keep"), text)
    return t.has_word(text, "rest_of_order") and bool(wished(text, "give_up")) and not is_qualified


def contrasts(text: str, names: Iterable[str]) -> bool:
    """Return whether the text names several items and may set one apart from the others.

    "Just the tray, I still want the candle" names the whole order, and means a part of it.
    """
    limit = f"{t.whole_word('only', 'keep', 'but', 'fine')}|{leaving_out()}"
    return len(named(text, names)) > 1 and bool(re.search(limit, text))


def may_be_singular(text: str, name: str) -> bool:
    """Return whether the text has a word of the name unchanged, as "the mug" has of "Mug"."""
    theirs, own = (set(re.findall(r"\w+", each.lower())) for each in (text, name))
    is_inflected = any(_stems(word) & _stems(name) for word in theirs - own)
    return not is_inflected and not t.has_word(text, "every")


def all_but(text: str, available: Mapping[str, int]) -> dict[str, int]:
    """Return what remains in "all but one mug", or in "the teapot but not the mugs"."""
    before, *after = re.split(leaving_out(), text, maxsplit=1)
    if not after or not (excepted := listed_in(re.split(_CLAUSE_END, after[0])[0], available)):
        return {}
    wanted = listed_in(before, available) if named(before, available) else available
    return dict(Counter(wanted) - Counter(excepted))


def leaving_out() -> str:
    """Return a regular expression for the words before an item that is not meant."""
    return rf"{t.whole_word('exception')}|\b(?i:{common.any_word('negation')})(?= )"


def listed_in(text: str, available: Mapping[str, int]) -> dict[str, int]:
    """Return the items in "a mug and the teapot", or nothing if the text is no such list."""
    items: dict[str, int] = {}
    for part in re.split(rf"\b(?i:{common.any_word('and')})\b", text):
        names = named(part, available)
        if names[1:] or (names and items and len(_stems(part) - _stems(names[0])) > _FEW_WORDS):
            return {}
        items |= quantities(part, available)
    return items


def count(text: str, most: int) -> int | None:
    """Return the smallest number in the text that can be a quantity: 2 in "2 of the 4 plates".

    In many languages "one" is also an article, so any other number below `most` comes before it.
    """
    text = re.sub(
        rf"\w+\s+{t.whole_word('durations', 'units')}", _unless_pieces, _without_homonyms(text)
    )
    numbers = [int(x) for x in re.findall(r"(?<![\w#/.,:-])\d{1,3}(?![\w/%€]|[.,:-]\d)", text)]
    numbers += [number for number, word in enumerate(_NUMBER_WORDS, 2) if t.has_word(text, word)]
    smallest = min((number for number in numbers if 0 < number <= most), default=None)
    return 1 if smallest in (None, most) and t.has_word(text, "one") else smallest


def _without_homonyms(text: str) -> str:
    """Drop the "dos" of the Portuguese "um dos pratos", which is not the Spanish for two."""
    numbers = t.whole_word(*_NUMBER_WORDS)
    words = set(re.findall(r"\w+", re.sub(numbers, "", text).lower()))
    hits = {code: len(words & common.words("stop", code)) for code in languages()}
    likeliest = [code for code in hits if hits[code] == max(hits.values())]
    homonyms = common.words("stop", *likeliest).difference(
        *(t.words(name, *likeliest) for name in _NUMBER_WORDS)
    )
    return re.sub(numbers, lambda word: "" if word[0].lower() in homonyms else word[0], text)


def _unless_pieces(measure: re.Match[str]) -> str:
    return measure[0] if t.has_word(measure[0], "pieces") else ""


def quantity(text: str, name: str, most: int) -> int | None:
    """Return how many of this item the text means. "A mug" is one, and "a question" is none."""

    def read(article: re.Match[str]) -> str:
        following = f"{article[0]} {article[1]}"
        return "1" if _shared(following, name) else "" if _stems(article[1]) else article[0]

    return count(re.sub(rf"{t.whole_word('article')}(?= (\w+))", read, text), most)


def count_answer() -> str:
    """Return a regular expression for a quantity such as "just two of them", not "one moment"."""
    several = rf"(?:\d{{1,3}}|{t.whole_word(*_NUMBER_WORDS)})(?:\s+\w+){{0,2}}"
    return rf"^\s*(?:\w+,?\s+){{0,2}}(?:{several}|{t.whole_word('one')})\W*$"


def pattern(names: Collection[str]) -> str:
    """Return a regular expression for any word of these names, with any ending."""
    found = {each for name in names for each in _stems(name)}
    # A stem has lost its accents, so the names supply the spellings that have them.
    written = re.findall(r"\w+", " ".join(names).lower())
    stems = sorted(found | {_ENDING.sub("", word) for word in written if stem(word) in found})
    ends = sorted({each[n:].title() for each in stems for n in range(3, len(each) - 3)})
    words = "|".join([f"(?i:{'|'.join(stems) or '(?!)'})", *ends])
    return rf"\b(?:{words})(?i:[aeio]s|en|[aeiosnx])?\b"


def names_variant(text: str, own: Iterable[str], order: str) -> bool:
    """Return whether the text names a size or a colour that the items `own` do not have."""
    theirs = set(re.findall(r"\w+", " ".join([*own, order]).lower()))
    rest = re.sub(r"\w+", lambda word: "" if word[0].lower() in theirs else word[0], text)
    return bool(_sizes(rest)) or t.has_word(rest, "variants")


def kind_of_change(text: str, order: str) -> str:
    """Return `address`, `date` or `item` if the text is about just one of them, or else `other`."""
    kinds = "address", "date", "item"
    found = [kind for kind in kinds if t.has_word(text, f"change_{kind}")]
    found = found or [kind for kind in kinds[:2] if states_change(text, kind, order)]
    return found[0] if len(found) == 1 else "other"


def states_change(text: str, kind: str, order: str) -> bool:
    """Return whether the text seems to give the new address, date or item."""
    number = f"{re.escape(order)}|{digits_of(order) or '(?!)'}"
    text = re.sub(rf"(?i)\S+@\S+|#?\b(?:{number})\b", "", text)
    street = t.has_word(text, "street") and re.search(r"\d", text)
    found = {
        "address": _POSTCODE.search(text) or street or _HOUSE_NUMBER.search(text),
        "date": t.has_word(text, "days")
        or _DAY.search(text)
        or re.search(rf"(?i)\d\w*\.? {t.any_word('months')}|\b{t.any_word('months')} \d", text),
        "item": names_variant(text, (), order),
    }
    return bool(found[kind] if kind in found else found["address"] or found["date"])


def stem(word: str) -> str:
    """Return a word without its accents and its ending, so that "tazze" matches "tazza"."""
    return _ENDING.sub("", unaccented(word))


def _stems(text: str) -> set[str]:
    """Return the telling words without their endings."""
    words = set(re.findall(r"(?<![\w@.])[^\W\d_]{3,}(?![\w@])", text.lower()))
    return set(map(stem, words - common.words("stop")))


def _shared(text: str, name: str) -> set[str]:
    """Return the name's words that the text has. The German "Tassen" stands for "Kaffeetasse"."""
    said = _stems(text)
    nouns = _stems(" ".join(x for x in _NOUN.findall(text) if not t.has_word(x, "order")))
    ends = tuple(noun for noun in nouns if len(noun) > 3)
    return {each for each in _stems(name) if each in said or each[3:].endswith(ends)}


def _sizes(text: str) -> set[str]:
    text = re.sub(rf"\d+\s*{t.whole_word('durations')}", "", text)
    return set(filter(_SIZE.fullmatch, re.findall(r"(?<![\w'’])\w+(?![\w'’])", text)))


def says_of_goods(message: str, phrases: str) -> bool:
    """Return whether the message has one of the phrases, in a clause that is about the goods.

    "I never received the tracking email" does not say that the parcel is lost.
    """
    clauses = re.split(_CLAUSE_END, message.replace("’", "'"))
    phrase, notice = (rf"(?i)\b{t.any_word(name)}\b" for name in (phrases, "notices"))
    return any(re.search(phrase, each) and not re.search(notice, each) for each in clauses)
