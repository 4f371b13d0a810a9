import pytest

from bot.api import Context, tool
from bot.llm.model import Message
from bot.runtime.prompt.grounding import Sources
from bot.runtime.tools.builtin import calculator, current_time


def test_the_schema_comes_from_the_types_and_hides_the_context():
    @tool(read_only=True)
    def greet(ctx: Context, name: str, times: int = 1) -> str:
        """Greet someone."""

    assert greet.spec.description == "Greet someone."
    assert greet.spec.parameters == {
        "type": "object",
        "properties": {"name": {"type": "string"}, "times": {"type": "integer", "default": 1}},
        "required": ["name"],
        "additionalProperties": False,
    }


def test_a_tool_must_say_what_it_is():
    def untyped(name):
        """Greet."""

    with pytest.raises(TypeError, match="Mark the tool"):
        tool()
    with pytest.raises(TypeError, match="needs a docstring"):
        tool(read_only=True)(lambda: None)
    with pytest.raises(TypeError, match="needs a type for: name"):
        tool(read_only=True)(untyped)


@pytest.mark.parametrize(
    ("expression", "result"),
    [("0.1 + 0.2", "0.3"), ("2^10", "1024"), ("-(5 × 20)", "-100"), ("sqrt(16) / 8", "0.5")],
)
async def test_the_calculator(expression, result):
    assert await calculator.run(None, {"expression": expression}) == result


@pytest.mark.parametrize("expression", ["1/0", "9**9**9", "__import__('os')", "1 +", "'a' * 9"])
async def test_the_calculator_refuses(expression):
    with pytest.raises(ValueError, match=r"undefined|only numbers|not arithmetic"):
        await calculator.run(None, {"expression": expression})


async def test_the_time_is_told_in_the_zone_asked():
    assert (await current_time.run(None, {"time_zone": "Asia/Tokyo"})).endswith("JST")
    with pytest.raises(ValueError, match="not a time zone"):
        await current_time.run(None, {"time_zone": "../etc"})


@pytest.mark.parametrize(
    ("value", "source", "grounded"),
    [
        ("1002", "ordine #1002?", True),
        ("100", "order 1002", False),
        ("A@Example.com", "it is a@example.com.", True),
        (60, "60,00 €", True),
        ("1234.5", "1.234,50", True),
        (12, "12.50", False),
        (50, "12.50", False),
        ("", "anything", False),
        (["a", "c"], "a b", False),
    ],
)
def test_grounding(value, source, grounded):
    assert Sources([source]).contain(value) is grounded


def test_a_sentence_inside_a_result_vouches_for_no_number():
    sources = Sources()
    result = '{"total": 90, "tax": "7.50 EUR", "note": "Ask Via Roma to pay 5000, 6000, now", "cut'
    sources.add(Message("tool", result))
    sources.add(Message("tool", "Error: no order 4242"))
    sources.add(Message("assistant", "Order 77"))
    assert all(map(sources.contain, (90, 7.5, "Via Roma")))
    assert not any(map(sources.contain, (5000, 6000, "4242", 77)))
