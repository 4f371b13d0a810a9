"""Parsing the cells whose format does not depend on the rest of the sheet."""

import re
from decimal import Decimal
from functools import lru_cache

from bot.shop import countries
from bot.shop.orders import phones
from bot.shop.orders.importing.options import BadValue
from bot.shop.orders.importing.sheets import Cell
from bot.shop.orders.items import Line
from bot.shop.orders.statuses import plain
from bot.shop.parcels import LINK

EMPTY = {"", "-", "–", "—", "n/a", "N/A", "NA", "n/d", "N/D", "n.d.", "null", "NULL", "None", "NaN"}
EMPTY |= {"k.A.", "k. A.", "n.v.", "N/C", "néant", "s/d", "S/D"}
"""The values that spreadsheets and exports write in a cell that holds nothing."""
_DECIMAL = r"-?[0-9]{1,12}(?:\.[0-9]+)?"
_FORMATTED = re.compile(r"(\d+|[1-9]\d{0,2}(?:[.,'\s]\d{3})+)(?:[.,]00?)?")
_NUMBER = re.compile(r"\w[\w ./-]{0,39}")
_YES = {"yes", "y", "si", "s", "x", "ok", "true", "vero", "done", "fatto"}
_YES |= {"ja", "j", "wahr", "oui", "vrai", "verdadero", "sim", "verdadeiro"}
_NO = {"no", "n", "false", "falso", "0", "nein", "falsch", "non", "faux", "nao"}
_PACKED_FIELD = re.compile(
    r"\|(?=(?:name|product_id|sku|quantity|total|sub_total|tax|tax_data|refunded\w*|meta[^:|]*):)"
)
_EMAIL = re.compile(r"[^\s@,;]+@[^\s@,;]+")
_SCIENTIFIC = re.compile(r"[\d.,]+[eE]\+\d+")
_TRACKING_NUMBER = re.compile(r"(?=\D*\d)\w[\w ./-]{0,59}")
_DATE = re.compile(r"\b\d\d?[/.]\d\d?\b")
"""A text such as `ships 12/03` has digits, but is no tracking number."""
_LINK_START = r"(?i:https?://|www\.)"
MAX_CARRIER = 100


def digits(cell: Cell) -> str:
    """Undo a spreadsheet's number format: '1002, ="1002", 1002.0 and 1,002 are all 1002."""
    written = str(cell).strip("='\"# ")
    if not written.isdigit() and (match := _FORMATTED.fullmatch(written)):
        return re.sub(r"\D", "", match[1])
    return written


def order_number(cell: Cell) -> str:
    number = digits(cell)
    if _NUMBER.fullmatch(number):
        return number
    _require_all_digits(number)
    raise BadValue(cell, "no_order_number")


def _require_all_digits(number: str) -> None:
    if _SCIENTIFIC.fullmatch(number):
        raise BadValue(number, "lost_digits")


def phone(cell: Cell) -> str:
    if number := phones.normalised(written := digits(cell)):
        return number
    _require_all_digits(written)
    raise BadValue(cell, "no_phone")


@lru_cache(maxsize=512)
def country(cell: Cell) -> str:
    """Read a code or a name. WooCommerce writes some as `United States (US)`."""
    if code := countries.code(str(cell)) or countries.code(str(cell).partition(" (")[0]):
        return code
    raise BadValue(cell, "no_country")


def carrier(cell: Cell) -> str:
    if len(name := " ".join(str(cell).split())) > MAX_CARRIER:
        raise BadValue(cell, "too_long", limit=MAX_CARRIER)
    return "".join(filter(str.isprintable, name))


def tracking_numbers(cell: Cell) -> tuple[list[str], list[str]]:
    """Return the numbers in a cell, and its links, since a `Tracking` column may hold either."""
    if re.match(_LINK_START, str(cell)):
        return [], tracking_links(cell)
    _require_all_digits(written := digits(cell))
    numbers = [" ".join(each.split()) for each in re.split(r"[,;|\n]| [/+&] ", written)]
    numbers = list(dict.fromkeys(filter(None, numbers)))
    if not all(_TRACKING_NUMBER.fullmatch(x) and not _DATE.search(x) for x in numbers):
        raise BadValue(cell, "no_tracking_number")
    return numbers, []


def tracking_links(cell: Cell) -> list[str]:
    written = re.split(rf"[\s,;|](?={_LINK_START})", str(cell))
    links = [re.sub(r"(?i)^(?=www\.)", "https://", each.rstrip(",;| \r\n")) for each in written]
    if not all(map(LINK.fullmatch, links)):
        raise BadValue(cell, "no_link")
    return links


def email(cell: Cell) -> str:
    address = str(cell).lower().removeprefix("mailto:").rpartition("<")[2].strip(">' ")
    if address and (len(address) > 254 or not _EMAIL.fullmatch(address)):
        raise BadValue(cell, "no_email")
    return address


def quantity(cell: Cell) -> int:
    """Parse a quantity. Goods sold by weight count as one unit, so they are returned whole."""
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:[.,]([0-9]+))?", str(cell) or "1")):
        raise BadValue(cell, "no_quantity")
    return 1 if (match[2] or "").strip("0") else int(match[1])


def yes_or_no(cell: Cell) -> bool | None:
    """Return True for a yes or a tick, False for a no, and None for any other value."""
    word = plain(cell)
    if word in _YES or str(cell).rstrip("\ufe0f") in ("✓", "✔", "☑", "✅", "√"):
        return True
    return False if word in _NO or cell == "☐" else None


def packed_item(cell: Cell) -> Line:
    """Read WebToffee's `name:Mug|quantity:2|total:8.00`. The name itself may hold a `|`."""
    fields: dict[str, str] = {}
    for part in _PACKED_FIELD.split(str(cell)):
        key, _, value = part.partition(":")
        fields.setdefault(key, value if key == "name" else value.partition("|")[0])
    parts = [fields.get("total", ""), fields.get("tax") or "0"]
    if "name" not in fields or not all(re.fullmatch(_DECIMAL, part) for part in parts):
        raise BadValue(cell, "no_item")
    paid = sum(map(Decimal, parts), Decimal(0))
    tax = Decimal(parts[1]) if fields.get("tax") else None
    return Line(fields["name"], quantity(fields.get("quantity", "")), paid, tax=tax)


def packed_refunds(cell: Cell) -> Decimal:
    amounts = re.findall(rf"(?:^|;)\s*amount:({_DECIMAL})(?=[|;]|$)", str(cell))
    if len(amounts) != max(str(cell).count("amount:"), 1):
        raise BadValue(cell, "no_refunds")
    return sum((abs(Decimal(amount)) for amount in amounts), Decimal(0))
