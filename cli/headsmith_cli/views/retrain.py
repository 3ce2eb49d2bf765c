"""A retrain's rounds in a terminal."""

import math
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headsmith_cli.terminal import print_json, printable, report
from headsmith_workflows.options import Plan, RetrainResult, RoundResult

if TYPE_CHECKING:
    from headsmith_evaluator.retraining.verdicts import Verdict

_TRAINING = {
    "taste": "Reading the articles and learning a taste",
    "adapter": "Training an adapter",
    "full": "Fine-tuning all the weights",
}


def show_retrain(result: RetrainResult, store: str | Path | None, as_json: bool) -> None:
    if as_json:
        print_json({"rounds": list(map(_fields, result.rounds))})
    for at, each in enumerate(result.rounds):
        if not as_json:
            if at > 0:
                print()
            _show_round(each, store)
        if each.verdict:
            report(f"wrote {each.verdict_path}")


def _fields(result: RoundResult) -> dict[str, Any]:
    fields = {
        name: getattr(result, name) for name in ("outcome", "brand", "reasons", "verdict_path")
    }
    verdict = result.verdict.model_dump(mode="json") if result.verdict else {}
    return fields | verdict | (asdict(result.plan) if result.plan else {})


def _show_round(result: RoundResult, store: str | Path | None) -> None:
    from headsmith_cli.views.document import show
    from headsmith_evaluator.retraining.document import verdict_document

    if result.verdict:
        show(verdict_document(result.verdict, result.outcome))
        if sys.stdout.isatty():
            show_examples(result.verdict)
        elif result.verdict.examples:  # A log would keep them after their articles are deleted.
            print(printable(f"For examples: {_command(store, 'show', result.verdict.challenger)}"))
        if result.outcome in ("promoted", "candidate"):
            flags = ["--brand", result.brand] if result.brand else []
            print(printable(f"To undo it: {_command(store, 'rollback', *flags)}"))
    elif result.plan:
        _show_plan(result.brand, result.plan)
    else:
        whose = f" for {result.brand}" if result.brand else ""
        print(printable(f"Too little new data{whose}, so nothing was done: {result.reasons[0]}."))


def _command(store: str | Path | None, *words: str) -> str:
    """A URI is left out, since it may hold a password."""
    if store:
        words = (*words, "--store", "URI" if "://" in str(store) else str(store))
    return shlex.join(["headsmith", "models", *words])


def show_examples(verdict: "Verdict") -> None:
    for example in verdict.examples:
        print()
        print(printable(f"Published  {example.published}"))
        for name, headlines in (("Current", example.current), ("New", example.challenger)):
            print(printable(f"  {name:<8} {next(iter(headlines), '(none)')}"))


def _show_plan(brand: str, plan: Plan) -> None:
    from headsmith_evaluator.retraining.document import data_text

    print(printable(f"A round for {brand or 'the default model'} would start from {plan.current}."))
    print(data_text(plan.counts))
    if plan.training in _TRAINING:
        print(f"{_TRAINING[plan.training]} would take {_minutes(plan.training_seconds)}.")
    print(f"The gate would take {_minutes(plan.gate_seconds)} on this machine.")


def _minutes(seconds: int) -> str:
    return f"about {math.ceil(seconds / 60):,} min"
