"""What a user sees of a reply, in each draft and in the end. Replies stream letter by letter."""

import pytest

from bot.llm.markup import split
from bot.llm.model import ToolCall, ToolSpec
from bot.llm.repetition import LoopDetector
from bot.llm.server.calls import parse

ADD = ToolSpec("add", "Adds.", {"properties": {"a": {"type": "integer"}}})
JSON = '{"name": "add", "arguments": {"a": 1}}'
TAGGED = "<function=add>\n<parameter=a>\n1\n</parameter>\n</function>"
CALLS = [
    JSON,
    f"[{JSON}]",
    f"```json\n{JSON}\n```",
    f"```\n[\n  {JSON}\n]\n```",
    '{"arguments": {"a": 1}, "name": "add"}',
    '{"type": "function", "name": "add", "parameters": {"a": 1}}',
    '{"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{\\"a\\": 1}"}}',
    f'{{"tool_calls": [{{"function": {JSON}}}]}}',
    f"<tools>\n{JSON}\n</tools>",
    f"<TOOLCALL>[{JSON}]</TOOLCALL>",
    f"<|function_call|>{JSON}",
    f"<|python_tag|>{JSON}",
    "[add(a=1)]",
    "add(a=1)",
    "```tool_code\nadd(a=1)\n```",
    "<|tool_call_start|>[add(a=1)]<|tool_call_end|>",
    f"<tool_call>\n{TAGGED}\n</tool_call>",
    f"<seed:tool_call>\n{TAGGED}\n</seed:tool_call>",
    '<function=add>{"a": 1}</function>',
    '<function name="add"><param name="a">1</param></function>',
    "<tool_call>add\n<arg_key>a</arg_key>\n<arg_value>1</arg_value>\n</tool_call>",
    '<minimax:tool_call>\n<invoke name="add">\n<parameter name="a">1</parameter>\n</invoke>',
    '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="add">\n'
    '<｜DSML｜parameter name="a" string="false">1</｜DSML｜parameter>\n</｜DSML｜invoke>',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>add<｜tool▁sep｜>{"a": 1}<｜tool▁call▁end｜>',
    '<|tool_calls_section_begin|>functions.add:0<|tool_call_argument_begin|>{"a": 1}',
    '[TOOL_CALLS]add[ARGS]{"a": 1}',
    '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "add", "parameters": {"a": 1}}]',
    '<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"a": 1}<|call|>',
]


def shown(reply):
    """Return the text in the end, after checking that no draft showed anything else."""
    parts = split(reply, ["add"], whole=True)
    for size in range(len(reply) + 1):
        draft = split(reply[:size], ["add"], whole=False)
        assert parts.text.strip().startswith(draft.text.strip()), reply[:size]
        assert parts.call or not draft.call, reply[:size]
    return parts.text.strip()


@pytest.mark.parametrize("before", ["", "Let me see.\n"])
@pytest.mark.parametrize("call", CALLS)
def test_a_call_is_hidden_and_understood(before, call):
    assert shown(before + call) == before.strip()
    syntax = split(before + call, ["add"], whole=True).call
    assert parse(syntax, [ADD]) == [ToolCall("add", {"a": 1})]


@pytest.mark.parametrize(
    "call",
    [
        f"functools[{JSON}]",
        f"`{JSON}`",
        f"```xml\n<tool_call>{JSON}</tool_call>\n```",
        "```python\nadd(a=1)\n```",
        '```json\n[{"tool_name": "add", "parameters": {"a": 1}}]```',
        ' to=functions.add<|channel|>commentary json<|message|>{"a": 1}',
        '<|tools_prefix|>[{"add": {"a": 1}}]<|tools_suffix|>',
        '<|tool_call>call:add{a:<|"|>1<|"|>}<tool_call|>',
        ']<]minimax[>[<tool_call>\n]<]minimax[>[<invoke name="add">',
        'add<|content_invoke_tool_json|>{"name":"add","args":{"a":1}}',
        '{"name": "add", "arguments": {"a": 1',
        "{'name': 'add', 'arguments': {'a': 1}}",
        '{"name": "invented", "arguments": {}}',
        "<tool_response>2</tool_response>",
    ],
)
def test_an_odd_or_broken_call_is_hidden(call):
    assert shown(call) == ""


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Hm `x` <tool_call></think>Yes.",
        "<thinking>Hm</thinking>\nYes.",
        "<seed:think>Hm</seed:think>Yes.",
        "<think:opensource>Hm</think:opensource>Yes.",
        "<think>Hm</think><response>Yes.</response>",
        "[THINK]Hm[/THINK]Yes.",
        "◁think▷Hm◁/think▷Yes.",
        "<|channel>thought\nHm<channel|>Yes.",
        "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
        "analysisHm.assistantfinalYes.",
        " to=self<|message|>Hm<|eom|><|start|>assistant to=user<|message|>Yes.<|eot|>",
        "<|START_THINKING|>Hm<|END_THINKING|><|START_RESPONSE|>Yes.<|END_RESPONSE|>",
        "<|think|>Hm<|end|><|begin|>assistant<|content|>Yes.<|end|>",
        "<|content_thinking|>Hm<|end_message|><|message_model|><|content_text|>Yes.",
        "<|open|>think<|sep|>Hm<|close|>think<|sep|><|open|>response<|sep|>Yes.",
        "Here are my reasoning steps:\nHm\n[BEGIN FINAL RESPONSE]\nYes.[END FINAL RESPONSE]",
        "<tool_response>\nadd() returned: 2\n</tool_response>\nYes.",
        "Yes.[THINK]never closed",
    ],
)
def test_reasoning_is_hidden(reply):
    assert shown(reply) == "Yes."


@pytest.mark.parametrize(
    "reply",
    [
        "```python\ndef add(a, b):\n    return a + b\n\nprint(add(a=1, b=2))\n```\nDone.",
        "def add(a):\n    return a\nadd(a=1)",
        "Write add(1, 2), or [add(s)](https://example.com).",
        "Some models end their reasoning with </think> and then answer.",
        "Qwen writes `<think>` and `</think>`, then ``<tool_call>``. That is all.",
        f"Like this:\n```xml\n<think>Hm</think>\n<tool_call>{JSON}</tool_call>\n```\nSee?",
        'if line == "<think>" or line == "<tool_call>": skip()',
        "The <tool_call> tag starts a call.",
        '{"name": "Bob", "age": 3}',
        '```json\n{"name": "add", "price": 3}\n```',
        '[{"id": 1}, {"name": "Ann"}] and {"a": {',
        "<tools><tool>hammer</tool></tools>",
        "1 < 2, a <|> b, a lone ` and [THIS] <",
        "analysis of the data: add it up",
    ],
)
def test_honest_text_is_kept_whole(reply):
    assert shown(reply) == reply


def test_long_data_is_shown_before_it_is_complete():
    reply = "```json\n[" + '{"name": "Bob"}, ' * 30
    assert split(reply, ["add"], whole=False).text == reply


@pytest.mark.parametrize("end", ["</think>", "[/THINK]", "[BEGIN FINAL RESPONSE]"])
def test_reasoning_that_the_template_opened_may_mention_a_call(end):
    parts = split(f"Hm, {JSON}? No.{end}Yes.", ["add"], whole=True, may_start_inside=True)
    assert (parts.text, parts.call, parts.started_inside) == ("Yes.", "", True)


def kept(reply):
    detector = LoopDetector()
    cuts = (detector.cut(reply[:size]) for size in range(0, len(reply) + 7, 7))
    return reply[: next((cut for cut in cuts if cut is not None), None)]


@pytest.mark.parametrize(
    "unit", ["I can help.\n", "I can help.\n\n", "I can help. ", "Yes?\nNo!\n", "| a | b |\n"]
)
def test_a_loop_is_cut_after_its_first_round(unit):
    assert kept("Well.\n" + unit * 110).strip() == f"Well.\n{unit}".strip()


def test_a_loop_may_number_its_lines():
    assert kept("".join(f"{n}. Be kind.\n" for n in range(1, 111))) == "1. Be kind.\n"


@pytest.mark.parametrize(
    "reply",
    [
        "| Day | Note |\n" + "| | none |\n" * 62,
        "```python\ngrid = [\n" + "    [None, None],\n" * 64 + "]\n```",
        "".join(f"{n}. Step {n}\n- done\n" for n in range(200)),
        "".join(f"{n}\n" for n in range(300)),
        "I will not talk in class.\n" * 25,
    ],
)
def test_tables_lists_and_code_are_no_loop(reply):
    assert kept(reply) == reply
