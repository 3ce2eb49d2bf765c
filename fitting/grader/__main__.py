"""Fits the shipped grader on its labels, and prints its cross-validated figures."""

import argparse
import json
import zlib
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from fitting.grader.figures import figures_of
from fitting.grader.labels import Example, read_examples
from fitting.grader.regression import Labels, calibrated
from fitting.grader.scale import GradedExample, fit_scale
from fitting.grader.states import StateCache
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.verifiers.grader_files import GraderFiles, read_grader
from headsmith_generator.verifiers.grades import Grade
from headsmith_shared.logs import configure_logs
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER
from headsmith_shared.model_store.manifest import shipped_manifest
from headsmith_shared.progress import Progress

FOLDS = 5


def fitted(
    start: GraderFiles, examples: list[Example], states: list[Tensor], share: float
) -> tuple[GraderFiles, dict[str, float]]:
    """The regressions see only `share` of the articles. The figures are always of them all."""
    numbers = torch.tensor([zlib.crc32(each.group.encode()) for each in examples])
    folds, is_seen = numbers % FOLDS, numbers // FOLDS % 1000 < 1000 * share
    article_of = torch.tensor([at for at, e in enumerate(examples) for _ in e.headlines])
    of_headlines, headline_odds = calibrated(
        torch.cat([each[:-1].flatten(1) for each in states]).float(),
        Labels.of_headlines([each for example in examples for each in example.headlines]),
        folds[article_of],
        is_seen[article_of],
    )
    of_articles, article_odds = calibrated(
        torch.stack([each[-1].flatten() for each in states]).float(),
        Labels.of_articles(examples),
        folds,
        is_seen,
    )

    log_odds = torch.cat([headline_odds, article_odds[article_of]], dim=1)
    grades = (Grade(*each) for each in log_odds.tolist())
    graded = [GradedExample.of(e, list(islice(grades, len(e.headlines)))) for e in examples]
    spec = start.spec.model_copy(update={"scale": fit_scale(graded, start.spec.scale)})
    weights = torch.cat([of_headlines.weights, of_articles.weights])
    biases = torch.cat([of_headlines.biases, of_articles.biases])
    files = GraderFiles(start.folder, spec, weights.unflatten(1, states[0].shape[1:]), biases)
    return files, {"labels": int(is_seen[article_of].sum())} | figures_of(graded, spec.scale)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("cache", type=Path, help="A folder in which to keep the hidden states.")
    parser.add_argument(
        "--share", type=float, default=1, help="Try so much of the labels, and write nothing."
    )
    flags = parser.parse_args()
    configure_logs("warning")
    start = read_grader(str(shipped_manifest(DEFAULT_VERIFIER).grader))
    examples = read_examples(flags.data)
    cache = StateCache(GeneratorOptions(DEFAULT_VERIFIER), start.spec, flags.cache)
    states = [cache.states_of(each) for each in Progress(examples, desc="Reading")]
    files, figures = fitted(start, examples, states, flags.share)
    print(json.dumps(figures, indent=2))
    if flags.share == 1:
        files.write()


if __name__ == "__main__":
    main()
