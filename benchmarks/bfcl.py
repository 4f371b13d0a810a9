"""Tool calls on BFCL cases: the engine against the same model prompted as its card says.

    python benchmarks/bfcl.py DIR

DIR holds BFCL v4's simple_python, multiple and irrelevance files and their possible_answer/
folder (the Gorilla team, UC Berkeley). Both ways decode greedily and see the same schemas.
"""

import argparse
import asyncio
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from huggingface_hub import hf_hub_download
from jsonschema import Draft202012Validator
from speed_peers import binding

from bot.llm.local import LocalModel
from bot.llm.model import Message, Request, Sampling, ToolCall, ToolSpec

CATEGORIES = ("simple_python", "multiple", "irrelevance")
CARD = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GREEDY = Sampling(temperature=0, repeat_penalty=1)
TYPES = {"dict": "object", "float": "number", "tuple": "array"}


@dataclass(frozen=True)
class Case:
    id: str
    category: str
    messages: list[Message]
    tools: list[ToolSpec]
    answer: dict | None
    """{function: {parameter: accepted values}}, or None where no call is right."""


def load_cases(folder):
    for category in CATEGORIES:
        name = f"BFCL_v4_{category}.json"
        truths = [] if category == "irrelevance" else read_lines(folder / "possible_answer" / name)
        answers = {row["id"]: row["ground_truth"][0] for row in truths}
        for row in read_lines(folder / name):
            messages = [Message(turn["role"], turn["content"]) for turn in row["question"][0]]
            tools = [
                ToolSpec(f["name"], f["description"], json_schema(f["parameters"]))
                for f in row["function"]
            ]
            yield Case(row["id"], category, messages, tools, answers[row["id"]] if truths else None)


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def json_schema(schema):
    """BFCL names its types as Python does."""
    schema = dict(schema)
    if schema.get("type") == "any":
        del schema["type"]
    elif "type" in schema:
        schema["type"] = TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        schema["items"] = json_schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {k: json_schema(v) for k, v in schema["properties"].items()}
    return schema


def is_valid(call, tools):
    """A tool that exists, with arguments that it has and that its schema accepts."""
    return any(
        Draft202012Validator({"additionalProperties": False, **tool.parameters}).is_valid(
            call.arguments
        )
        for tool in tools
        if tool.name == call.name
    )


def is_right(calls, case):
    if case.answer is None:
        return not calls
    if len(calls) != 1 or not is_valid(calls[0], case.tools):
        return False
    return calls[0].name in case.answer and matches(calls[0].arguments, case.answer[calls[0].name])


def matches(value, accepted):
    """BFCL's comparison: strings loosely, and "" among the accepted values for 'may be absent'."""
    if isinstance(accepted, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= accepted.keys()
            and all(
                any(matches(value[key], option) for option in options)
                if key in value
                else "" in options
                for key, options in accepted.items()
            )
        )
    if isinstance(accepted, list):
        same_length = isinstance(value, list) and len(value) == len(accepted)
        return same_length and all(map(matches, value, accepted))
    if isinstance(accepted, str) and isinstance(value, str):
        return loosely(value) == loosely(accepted)
    return value == accepted and isinstance(value, bool) == isinstance(accepted, bool)


def loosely(text):
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


def card_prompt():
    card = Path(hf_hub_download(CARD, "README.md")).read_text(encoding="utf-8")
    return re.search(r'system_prompt = Template\("""(.*?)"""\)', card, re.DOTALL)[1]


async def by_card(ask, case, prompt):
    """The calls, or None if what the model wrote between the tags cannot be read as calls.

    This asks the binding, because the engine takes such tags out of a reply's text.
    """
    tools = json.dumps([{"type": "function", "function": vars(tool)} for tool in case.tools])
    messages = [Message("system", prompt.replace("{{ tools }}", tools)), *case.messages]
    reply = await ask(case.id, [{"role": x.role, "content": x.content} for x in messages], 512)
    tagged = re.search(r"<tool_call>(.*?)</tool_call>", reply.text, re.DOTALL)
    try:
        listed = json.loads(tagged[1]) if tagged else []
        return [ToolCall(call["name"], call["arguments"]) for call in listed]
    except (ValueError, KeyError, TypeError):
        return None


async def by_engine(model, case):
    """With prompted tool calling a text reply has no calls, so this does not wait for it."""
    request = Request(case.messages, tools=case.tools, max_tokens=512, sampling=GREEDY)
    reply = asyncio.create_task(model.complete(request, lambda seen: seen.text and reply.cancel()))
    await asyncio.wait([reply])
    return () if reply.cancelled() else reply.result().calls


def score(calls, case):
    return {
        "right": is_right(calls or [], case),
        "valid": calls is not None and all(is_valid(call, case.tools) for call in calls),
        "calls": calls and [vars(call) for call in calls],
    }


async def run(cases, model_file, results):
    prompt = card_prompt()
    with tempfile.TemporaryDirectory() as cache:
        async with (
            LocalModel(model_file, cache=Path(cache), disk_budget=0) as model,
            binding(model_file) as ask,
        ):
            for case in cases:
                card = score(await by_card(ask, case, prompt), case)
                engine = score(await by_engine(model, case), case)
                row = {"id": case.id, "category": case.category, "card": card, "engine": engine}
                with results.open("a", encoding="utf-8") as file:
                    print(json.dumps(row), file=file)
                print(f"{case.id}: card {card['right']}, engine {engine['right']}", flush=True)


def report(rows):
    print("\n| Cases | Errors, card | Errors, engine | Invalid, card | Invalid, engine |")
    print("| --- | --- | --- | --- | --- |")
    for category in (*CATEGORIES, "all"):
        group = [row for row in rows if category in (row["category"], "all")]
        counts = [
            str(sum(not row[way][measure] for row in group))
            for measure in ("right", "valid")
            for way in ("card", "engine")
        ]
        print(f"| {category} ({len(group)}) | {' | '.join(counts)} |")


def main():
    models = platformdirs.user_cache_path("sportello") / "models"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--model", type=Path, default=models / "smollm2-1.7b.gguf")
    parser.add_argument("--results", type=Path, help="keep results here; skip the cases it has")
    parser.add_argument("--limit", type=int, help="stop after this many cases")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = options.results or Path(scratch) / "results.jsonl"
        results.touch()
        done = {row["id"] for row in read_lines(results)}
        cases = [case for case in load_cases(options.folder) if case.id not in done]
        # The categories take turns, so that an unfinished run has its share of each.
        cases.sort(key=lambda case: int(case.id.rpartition("_")[2]))
        if cases := cases[: options.limit]:
            asyncio.run(run(cases, options.model, results))
        report(read_lines(results))


if __name__ == "__main__":
    main()
