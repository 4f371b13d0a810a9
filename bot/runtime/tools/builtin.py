"""The built-in tools that are safe for any user to call."""

import ast
import operator
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal, DecimalException, localcontext
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field

from bot.clock import now
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import tool
from bot.store.tables import Person

_OPERATORS: dict[type[ast.AST], Callable[..., Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


@tool(read_only=True)
def calculator(expression: Annotated[str, Field(max_length=200)]) -> str:
    """Work out arithmetic, such as (12.5 + 7) * 3 or sqrt(2)."""
    source = expression.strip().translate(str.maketrans({"^": "**", "×": "*", "÷": "/"}))
    try:
        # Decimals make 0.1 + 0.2 exactly 0.3, and their size limit makes 9**9**9 fail at once.
        with localcontext(prec=28, Emax=100, Emin=-100):
            return f"{_value(ast.parse(source, mode='eval').body).normalize():f}"
    except SyntaxError:
        raise ValueError("That is not arithmetic.") from None
    except DecimalException:
        raise ValueError("The result is undefined or too large.") from None


def _value(node: ast.AST) -> Decimal:
    match node:
        case ast.Constant(int() | float() as number):
            return Decimal(str(number))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left), _value(right))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand))
        case ast.Call(ast.Name("sqrt"), [operand], []):
            return _value(operand).sqrt()
    raise ValueError("Use only numbers, + - * / % **, brackets and sqrt().")


@tool(read_only=True)
async def current_time(ctx: Context, time_zone: str = "") -> str:
    """Today's date and the time: here, or in a time zone such as Asia/Tokyo."""
    if not time_zone:
        async with ctx.read() as tx:
            time_zone = (await tx.get_one(Person, ctx.user.id)).time_zone or ""
    try:
        zone = ZoneInfo(time_zone) if time_zone else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{time_zone!r} is not a time zone such as Europe/Rome.") from None
    return now().astimezone(zone).strftime("%A %Y-%m-%d %H:%M %Z")


@tool(read_only=True)
def utc_time() -> datetime:
    """The date and time in UTC."""
    return now()
