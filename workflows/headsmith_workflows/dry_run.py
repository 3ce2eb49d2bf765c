"""What a round would use, and how long it would take on this machine."""

import asyncio
import time

from headsmith_evaluator.retraining.verdicts import Round
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.runs.estimate import count_rows
from headsmith_trainer.runs.timing import seconds_for_a_headline
from headsmith_trainer.training.schedule import steps_for
from headsmith_workflows import round_data
from headsmith_workflows.gate_predictions import contest_of
from headsmith_workflows.options import Plan
from headsmith_workflows.round import RoundJob
from headsmith_workflows.stages import MIN_PAIRS, STAGES, stage_words

_TIMED_ARTICLES = 6
_STARTING_SECONDS = 45  # For a stage to start Ray, load the model, and write samples.


def plan_of(job: RoundJob, this: Round) -> Plan:
    """Time a few training steps and test articles, and scale that up."""
    job.caller.status("Timing a few articles")
    current, counts = job.store.fetch(this.current, job.folder), this.counts
    models = [str(current), str(job.options.challenger or current)]
    gate_seconds = asyncio.run(_gate_seconds(job, models, counts["test"]))
    if job.options.challenger:
        return Plan(this.current, "none", counts, 0, round(gate_seconds))

    words = (stage_words(stage, current, job.folder, job.options) for stage in STAGES)
    headlines, pairs = (load_recipe(name, keys) for name, *keys in words)
    first, again = seconds_for_a_headline(headlines)
    kept = count_rows(headlines, Corpus(str(headlines.corpus)), None)
    rows = steps_for(headlines, kept) * min(headlines.batch_size, kept)
    met = min(rows, kept) + counts["validation"]
    seconds = _STARTING_SECONDS + met * (first - again) + (rows + counts["validation"]) * again
    if counts["pairs"] >= MIN_PAIRS:
        # A pair has two headlines, and scoring it for the reference takes half as long as a step.
        rows = steps_for(pairs, counts["pairs"]) * pairs.batch_size
        seconds += _STARTING_SECONDS + (2 * rows + counts["pairs"]) * again
    method = "adapter" if headlines.rank else "full"
    return Plan(this.current, method, counts, round(seconds), round(gate_seconds))


async def _gate_seconds(job: RoundJob, models: list[str], articles: int) -> float:
    sample = round_data.articles_of(job.folder, "test")[:_TIMED_ARTICLES]
    pairs_for, began = round_data.preferences_of(job.folder).pairs_for, time.monotonic()
    async with contest_of(models, job.options, pairs_for) as contest:
        loaded = time.monotonic()
        await contest.collect(sample, job.folder / "predictions", job.caller.status)
        return loaded - began + (time.monotonic() - loaded) * articles / len(sample)
