"""Training in a terminal: a dry run, progress, and the result."""

import json
from collections import deque
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from headsmith_cli.terminal import printable, report
from headsmith_cli.views.progress import Bar
from headsmith_shared.errors import shorten
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.estimate import Estimate
from headsmith_trainer.runs.result import public_recipe
from headsmith_trainer.training.loop import Event


def show_estimate(recipe: Recipe, estimate: Estimate, as_json: bool) -> None:
    values = dict.fromkeys(Recipe.model_fields) | public_recipe(recipe)
    if as_json:
        print(json.dumps(asdict(estimate) | {"recipe": values}, ensure_ascii=False))
        return
    for key, value in values.items():
        print(f"{key} = {'(unset)' if value is None else json.dumps(value, ensure_ascii=False)}")
    steps = f"{estimate.steps:,}" if estimate.steps else "unknown without corpus=FOLDER"
    rows = f", over about {estimate.rows:,} rows" if estimate.rows else ""
    print(f"\nParameters  {estimate.parameters:,}\nSteps       {steps}{rows}")
    print(
        f"Memory      about {estimate.memory_bytes / 1e9:.1f} GB for each of "
        f"{recipe.workers or 1} workers"
    )
    print(f"Disk        about {estimate.disk_bytes / 1e9:.1f} GB")


class TrainingView:
    def __enter__(self) -> Self:
        self._bar = Bar("Starting Ray", time_left=False).__enter__()
        self._recent = deque[Event](maxlen=50)
        self._starts = 0
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.__exit__()

    def status(self, what: str) -> None:
        self._bar.show(what)

    def show(self, event: Event, steps: int) -> None:
        step = event["step"]
        if event["kind"] == "start":
            verb = (
                "a worker failed, so restarting"
                if self._starts
                else "resuming"
                if step
                else "starting"
            )
            where = f"{event['workers']} × {event['device']} in {event['precision']}"
            report(f"{verb} at step {step:,} of {steps:,}, on {where}")
            self._starts += 1
            self._bar.show("Training" if step else "Scoring the starting model", step, steps)
        elif event["kind"] == "step":
            self._recent.append(event)
            loss, tokens, seconds = (
                sum(each[name] for each in self._recent) / len(self._recent)
                for name in ("loss", "tokens", "seconds")
            )
            left = timedelta(seconds=round(seconds * (steps - step)))
            self._bar.show(
                "Training",
                step,
                steps,
                f"loss {loss:.3f}, {tokens / seconds:,.0f} tokens/s, {left} left",
            )
        elif event["kind"] == "validation":
            sample = event["headlines"][0]["written"][0] if event["headlines"] else event["sample"]
            report(f'step {step:,}: {_scores(event)}"{shorten(sample, 100)}"')


def show_result(out: Path, source: dict[str, Any], as_json: bool) -> None:
    before, after = source["scores_before"], source["scores"]
    if before and after["loss"] >= before["loss"]:
        report("the validation loss is no better than before training. Try a lower learning_rate")
    if as_json:
        print(json.dumps({"out": str(out), **source}, ensure_ascii=False))
    else:
        print(
            printable(
                f"Wrote {out} from step {source['step']:,}: {_scores(after)}see loss.png there."
            )
        )


def _scores(scores: dict[str, Any]) -> str:
    perplexity = f", perplexity {scores['perplexity']:,.1f}" if "perplexity" in scores else ""
    return f"validation loss {scores['loss']:.3f}{perplexity}; " if "loss" in scores else ""
