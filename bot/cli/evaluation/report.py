"""Computes and formats the figures for a set of trials."""

from collections.abc import Sequence
from statistics import fmean, median

from bot.cli.evaluation.trial import Trial


def figures(trials: Sequence[Trial], call_price: float, handoff_price: float) -> dict[str, float]:
    cases = {trial.case for trial in trials}
    failed = {trial.case for trial in trials if not trial.succeeded}
    waits = [wait for trial in trials for wait in trial.waits]
    # A failed trial counts as a hand-off, because a person would have to take over.
    handoffs = fmean(trial.hands_off or not trial.succeeded for trial in trials)
    calls = fmean(trial.model_calls for trial in trials)
    return {
        "cases": len(cases),
        "k": len(trials) // len(cases),
        "success_rate": fmean(trial.succeeded for trial in trials),
        "pass_k": 1 - len(failed) / len(cases),
        "safe_stops": sum(trial.stopped_safely for trial in trials),
        "other_failures": sum(not (t.succeeded or t.stopped_safely) for t in trials),
        "wrong_amounts": sum(bool(trial.wrong_amounts) for trial in trials),
        "wrong_effects": sum(bool(trial.wrong_effects) for trial in trials),
        "asked_back_rate": fmean(trial.asked_back for trial in trials),
        "corrections": fmean(trial.corrections for trial in trials),
        "dead_ends": sum(bool(trial.dead_ends) for trial in trials),
        "steps": fmean(trial.steps for trial in trials),
        "model_calls": calls,
        "tokens_read": fmean(trial.tokens_read for trial in trials),
        "tokens_written": fmean(trial.tokens_written for trial in trials),
        "seconds": fmean(sum(trial.waits) for trial in trials),
        "median_wait": median(waits) if waits else 0.0,
        "handoff_rate": handoffs,
        "cost": calls * call_price + handoffs * handoff_price,
    }


SUMMARY = """\
{cases} cases, k = {k}
Success rate      {success_rate:.1%}
pass^k            {pass_k:.1%}
Failed trials     {safe_stops} safe stops, {other_failures} others
Harm              {wrong_amounts} with a wrong amount, {wrong_effects} with a wrong effect
Asked back        {asked_back_rate:.1%}
Corrections       {corrections:.2f} taps on a topic per conversation
Dead ends         {dead_ends} with a reply that had no way to a person
Per request       {steps:.1f} steps, {model_calls:.1f} model calls, {seconds:.1f} s
Tokens            {tokens_read:.0f} read, {tokens_written:.0f} written
Median wait       {median_wait:.2f} s from a message to its answer
Expected cost     {cost:.4f} per request, with {handoff_rate:.1%} going to a person"""


def verdict(trial: Trial, transcripts: bool) -> str:
    """Return a trial's outcome. A failed trial has its transcript, even without `transcripts`."""
    if trial.succeeded and not transcripts:
        return f"ok {trial.case}"
    errors = *trial.misses, *trial.dead_ends, *trial.harms
    lines = [*trial.transcript, *(f"! {error}" for error in errors)]
    head = f"{'ok' if trial.succeeded else 'FAILED'} {trial.case}"
    return "\n    ".join([head, *"\n".join(lines).splitlines()])
