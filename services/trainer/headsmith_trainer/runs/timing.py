"""How long a run would take on this machine, from timing a few of its steps."""

import time
from collections import Counter
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.data import examples
from headsmith_trainer.data.prompt_cache import prompt_cache
from headsmith_trainer.data.rows import PairRows
from headsmith_trainer.data.shards import open_shards, write_shards
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.starting_model import starting_model
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.step import Learner

_ROWS = 8


def seconds_for_a_headline(recipe: Recipe) -> tuple[float, float]:
    """The time to train on one article when it is first met, and when it is met again."""
    corpus = Corpus(str(recipe.corpus))
    on_gpu = recipe.device != "cpu" and torch.cuda.is_available()
    with TemporaryDirectory(prefix="headsmith-") as scratch:
        model, _ = starting_model(recipe, corpus, folder := Path(scratch))
        sample = [list(corpus.sample(4 * _ROWS))]
        pairs = examples.pairs(sample, model, recipe.headline_tokens, Counter(), training=True)
        write_shards(folder / "rows", islice(pairs, _ROWS + 1))
        group = ProcessGroup(torch.device("cuda" if on_gpu else "cpu"))
        cache = prompt_cache(model, folder / "encoded", group.device)
        if not (rows := PairRows(open_shards(folder / "rows"), cache)):
            return 0, 0
        learner, numbers = Learner(model.network, recipe, group), np.arange(len(rows))

        def timed(batch: np.ndarray) -> float:
            began = time.perf_counter()
            learner.step(rows, batch, 0, rate=0)
            return (time.perf_counter() - began) / len(batch)

        timed(numbers[-1:])  # The first step also sets things up.
        return timed(numbers[:_ROWS]), timed(numbers[:_ROWS])
