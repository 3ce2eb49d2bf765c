"""What a round would use, and how long it would take on this machine."""

import asyncio
import time
from pathlib import Path

from headsmith_evaluator.retraining.verdicts import Round
from headsmith_generator.options import NO_VERIFIER
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.runs.estimate import count_rows
from headsmith_trainer.runs.timing import seconds_for_a_headline
from headsmith_trainer.training.schedule import steps_for
from headsmith_workflows.options import Plan
from headsmith_workflows.workspace import Workspace
from headsmith_workflows.writing import data
from headsmith_workflows.writing.contest import contest_of
from headsmith_workflows.writing.stages import MIN_PAIRS, STAGES, stage_recipe

_TIMED_ARTICLES = 6
_STARTING_SECONDS = 45  # For a stage to start its workers, load the model, and write samples.


def plan_of(space: Workspace, this: Round, current: Path) -> Plan:
    """Time a few training steps and test articles, and scale that up."""
    space.caller.status("Timing a few articles")
    counts, options = this.counts, space.options
    models = [current, Path(options.challenger or current)]
    gate_seconds = asyncio.run(_gate_seconds(space, models, counts["test"]))
    if options.challenger:
        return Plan(this.current, "none", counts, 0, round(gate_seconds))

    headlines, pairs = (stage_recipe(stage, current, space.folder, options) for stage in STAGES)
    first, again = seconds_for_a_headline(headlines)
    kept = count_rows(headlines, Corpus(str(headlines.corpus)), None)
    rows = steps_for(headlines, kept) * min(headlines.batch_size, kept)
    met = min(rows, kept) + counts["validation"]
    seconds = _STARTING_SECONDS + met * (first - again) + (rows + counts["validation"]) * again
    if options.verifier != NO_VERIFIER:  # Verifying a headline takes about as long as reading.
        seconds += kept * (first - again)
    if counts["pairs"] >= MIN_PAIRS:
        # A pair has two headlines, and scoring it for the reference takes half as long as a step.
        rows = steps_for(pairs, counts["pairs"]) * pairs.batch_size
        seconds += _STARTING_SECONDS + (2 * rows + counts["pairs"]) * again
    method = "adapter" if headlines.rank else "full"
    return Plan(this.current, method, counts, round(seconds), round(gate_seconds))


async def _gate_seconds(space: Workspace, models: list[Path], articles: int) -> float:
    sample = data.articles_of(space.folder, "test")[:_TIMED_ARTICLES]
    pairs_for, began = data.preferences_of(space.folder).pairs_for, time.monotonic()
    async with contest_of(models, space.options, pairs_for) as contest:
        loaded = time.monotonic()
        await contest.collect(sample, space.folder / "predictions", space.caller.status)
        return loaded - began + (time.monotonic() - loaded) * articles / len(sample)
