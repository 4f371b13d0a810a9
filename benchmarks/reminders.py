"""How often a reminder is set at the time that its sentence means.

    python -m benchmarks.reminders

The cases are not for tuning. A sentence that leads to a change belongs in the tests' own file.
"""

import time
from collections import Counter
from pathlib import Path
from statistics import median

from bot.assistant.reminders.understanding import understand
from tests.support.reminder_cases import NOW, ROME, cases, written


def judge(understood, meant):
    offered = [written(each.schedule) for each in understood.options]
    if understood.is_sure and not understood.gap:
        return "right" if offered == [meant] else "wrong"
    return "offered" if meant in offered else "asked"


def main():
    counts, seconds = Counter(), []
    for language, sentence, meant in cases(Path(__file__).parent / "cases" / "reminders.txt"):
        began = time.process_time()
        understood = understand(sentence, [], NOW, ROME, language)
        seconds.append(time.process_time() - began)
        counts[verdict := judge(understood, meant)] += 1
        if verdict != "right":
            print(f"{verdict}: {sentence}")
    print(dict(counts), f"in a median of {median(seconds) * 1000:.0f} ms of CPU time")


if __name__ == "__main__":
    main()
