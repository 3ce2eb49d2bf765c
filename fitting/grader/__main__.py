"""Fits the shipped grader on its labels, and prints its figures on articles that were held out."""

import argparse
import hashlib
import json
import zlib
from itertools import islice
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import load_file, save_file

from fitting.grader import training
from fitting.grader.figures import figures_of
from fitting.grader.frames import fit_frames
from fitting.grader.labels import Example, read_examples
from fitting.grader.regression import Labels, Regressions, calibrated, cross_validated
from fitting.grader.scale import GradedExample, fit_scale
from fitting.grader.states import StateCache
from fitting.grader.training import UpperLayers, train
from headsmith_generator.engine.devices import choose_device
from headsmith_generator.verifiers.grader import PLACES
from headsmith_generator.verifiers.grader_files import GraderFiles, GraderSpec, read_grader
from headsmith_generator.verifiers.grades import Grade
from headsmith_shared.logs import configure_logs
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER
from headsmith_shared.model_store.manifest import shipped_manifest
from headsmith_shared.models.adapter_files import adapter_tensors
from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.loader import open_model
from headsmith_shared.progress import Progress

FOLDS = 5  # The adapter never sees the first, on which its chances and thresholds are set.


def fold_of(example: Example) -> int:
    return zlib.crc32(example.group.encode()) % FOLDS


def trained(
    spec: GraderSpec, examples: list[Example], cache: StateCache
) -> dict[str, torch.Tensor]:
    """The adapter's tensors, `weights` and `biases`, and the states that the rest is fitted on.

    Those are `headlines`, for the held-out articles, and `articles`, for all.
    """
    setting: list[object] = [spec.adapter, Path(training.__file__).read_bytes()]
    setting += [(cache.path_of(each), each.headlines) for each in examples]
    digest = hashlib.sha256(repr(setting).encode()).hexdigest()[:20]
    path = cache.folder / f"trained-{digest}.safetensors"
    if path.exists():
        return load_file(path)
    model = open_model(DEFAULT_VERIFIER).with_weights(torch.bfloat16, str(choose_device("auto")))
    upper = UpperLayers(cast(Decoder, model.network), spec)
    weights, biases = train(upper, list(filter(fold_of, examples)), cache.fixed_of)
    with torch.no_grad():
        states = [upper.states(cache.fixed_of(e)) for e in Progress(examples, desc="Grading")]
    held_out = [its[:-1] for its, e in zip(states, examples, strict=True) if not fold_of(e)]
    tensors = adapter_tensors(upper.adapter) | {
        "weights": weights,
        "biases": biases,
        "headlines": torch.cat(held_out),
        "articles": torch.stack([each[-1] for each in states]),
    }
    save_file(tensors, path)
    return tensors


def fitted(
    start: GraderFiles, examples: list[Example], tensors: dict[str, torch.Tensor]
) -> tuple[GraderFiles, dict[str, float]]:
    """All of the grader but its regression for frames. `tensors` are from `trained`."""
    held_out = [each for each in examples if not fold_of(each)]
    raw = Regressions(tensors.pop("weights"), tensors.pop("biases"))
    of_headlines, headline_odds = calibrated(
        raw,
        tensors.pop("headlines") @ raw.weights.T + raw.biases,
        Labels.of_headlines([each for example in held_out for each in example.headlines]),
    )
    labels, folds = Labels.of_articles(examples), torch.tensor(list(map(fold_of, examples)))
    of_articles, article_odds = calibrated(
        *cross_validated(tensors.pop("articles"), labels, folds), labels
    )

    article_of = torch.tensor([at for at, e in enumerate(held_out) for _ in e.headlines])
    log_odds = torch.cat([headline_odds, article_odds[folds == 0][article_of]], dim=1)
    grades = (Grade(*each) for each in log_odds.tolist())
    graded = [GradedExample.of(e, list(islice(grades, len(e.headlines)))) for e in held_out]
    spec = start.spec.model_copy(update={"scale": fit_scale(graded, start.spec.scale)})
    weights = torch.cat([of_headlines.weights, of_articles.weights])
    weights = weights.unflatten(1, (len(spec.layers), PLACES, -1))
    biases = torch.cat([of_headlines.biases, of_articles.biases])
    return GraderFiles(start.folder, spec, weights, biases, tensors), figures_of(graded, spec.scale)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("cache", type=Path, help="A folder in which to keep the hidden states.")
    parser.add_argument(
        "--frames-only", action="store_true", help="Fit only what finds fictions and early winners."
    )
    flags = parser.parse_args()
    configure_logs("warning")
    files = read_grader(str(shipped_manifest(DEFAULT_VERIFIER).grader))
    examples = read_examples(flags.data)
    if not flags.frames_only:
        cache = StateCache(DEFAULT_VERIFIER, files.spec, flags.cache)
        files, figures = fitted(files, examples, trained(files.spec, examples, cache))
        print(json.dumps(figures, indent=2))
    fit_frames(files, examples, flags.cache)


if __name__ == "__main__":
    main()
