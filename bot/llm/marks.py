"""These patterns match the marks that models write around reasoning, tool calls and messages.

They come from the chat templates that llama.cpp ships. `bot.llm.markup` applies them.
"""

_THINK = r"(?:\w+[:|])?(?:think(?:ing)?|thought|reasoning)(?:[:_]\w+)?"
_PREAMBLE = "Here are my reasoning steps:"

REASONING_START = "|".join(
    [
        rf"<{_THINK}>|\[THINK\]|◁think▷",
        r"<\|(?:START_THINKING|begin_of_thought|think|content_thinking|inner_prefix)\|>",
        r"<\|channel>|<\|open\|>think<\|sep\|>",
        rf"\A\s*{_PREAMBLE}|\Aanalysis(?=[A-Z])",
    ]
)
REASONING_END = "|".join(
    [
        rf"</{_THINK}>|\[/THINK\]|◁/think▷",
        r"<\|(?:END_THINKING|end_of_thought|inner_suffix)\|>",
        r"<channel\|>|<\|close\|>think<\|sep\|>",
        r"\[BEGIN FINAL RESPONSE\]|assistantfinal",
    ]
)
MESSAGE_END = r"<\|(?:end|eom|end_message)\|>|(?=<\|channel\|>final)"
"""Some models write their reasoning as a message of its own, which one of these ends."""

HEADER = (
    r"(?:<\|(?:start|begin|channel)\|>|\A\s*to=)[^\n]{0,200}?"
    r"(?:<\|message\|>|(?=<\|(?:think|content|tool_calls)\|>)|\Z)"
)
"""The header of such a message names its channel or its recipient."""
REASONING_HEADER = r"analysis|to=self"
CALL_HEADER = r"to=(?!user|self)[\w.-]+[<\s]"

ECHO = r"\A\s*<tool_response>(?s:.*?)(?:</tool_response>|\Z)"
"""A small model may repeat a tool's result before it answers."""

CALL = "|".join(
    [
        r"</?[|｜]?(?:\w+[:|｜])?"
        r"(?i:(?:tool|function)[_▁]?(?:call|response|use))[^\s<>]*>",
        r"<(?:\w+:)?(?:function|invoke)(?:=| name=)",
        r"<tools?>(?=\s*[\[{])|functools(?=\[)|\[TOOL_(?:CALLS|REQUEST)\]",
        r"<\|(?:python_tag|python_start|START_ACTION|tools_prefix|action_start)\|>",
        r"<\|open\|>tools|function call<\|role_sep\|>|[\w.-]{0,64}<\|content_invoke\w*\|>",
    ]
)
"""A tool call, or a result that the model has made up, starts with one of these."""

FRAME = "|".join(
    [
        r"<\|(?:open|close)\|>\w*(?:<\|sep\|>)?|<[|｜][\w▁:|]+[|｜]>|\[END FINAL RESPONSE\]",
        r"\]<\]minimax\[>\[",
        r"(?<=think>)\s*<(?:response|answer)>|</(?:response|answer)>\s*\Z",
    ]
)
"""These marks are dropped, and the text around them is kept."""

UNFINISHED = "|".join(
    rf"(?:{start})\Z"
    for start in (
        r"<[^\s<>]{0,40}|<(?:\w+:)?(?:function|invoke) \w{0,4}|<tools?>\s*",
        r"\[[A-Z_/ ]{0,24}|\[\s*\{?\s*|\{\s*|◁[/a-z]*",
    )
)
"""A streamed text that ends like this may be in the middle of a mark."""
OPENING_WORDS = (_PREAMBLE, "analysis", "to=", "functools[", "function call<", "]<]minimax[>[")
"""A reply that starts with one of these may go on as reasoning or as a call."""
