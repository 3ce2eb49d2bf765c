"""Scores a verifier on labelled headlines and summary sentences, and fits its weights."""

import argparse
import json
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.quality.entailments import CachedVerifier, index_of
from benchmarks.quality.labels import is_false, is_usable, read_lines, read_set
from headsmith_generator.verifiers import lexical
from headsmith_shared.model_store.locate import LIGHT_VERIFIER
from headsmith_shared.model_store.manifest import SupportWeights

FITTED_ON, HELD_OUT = ("fit", "qags-cnndm", "xsumfaith"), ("test", "cliff-xsum")
SAMPLE = 300  # Of each set of summary sentences that is fitted on, half of them faithful.
SUMMARY_WEIGHT = 1 / 3  # Of such a set, beside the headlines, which are what it is used on.
# The share of the fitting set's usable headlines that may get a warning. That set has every beam,
# and among the four of each article that would be offered, this comes to 13%.
FALSE_ALARMS = 0.21
FEATURES = [name for name in SupportWeights.model_fields if name not in ("intercept", "threshold")]


class Row(NamedTuple):
    """A claim about an article, with its label and the verifier's answer."""

    compared: lexical.Comparison
    is_true: bool
    inference: lexical.Inference | None

    @property
    def of_model(self) -> dict[str, float] | None:
        return self.inference.features if self.inference else None

    @property
    def features(self) -> dict[str, float]:
        return self.compared.features | (self.of_model or {})


def claims_in(name: str, data: Path) -> list[tuple[str, str, bool]]:
    """Each is an article, a claim and its label. No verifier chose any of the headlines."""
    if name in ("fit", "test"):
        marked = ((a, h, a.mark_of(h)) for a in read_set(name, data) for h in a.unverified)
        return [(a.body, h, is_usable(m)) for a, h, m in marked if is_usable(m) or is_false(m)]
    rows = read_lines(data / f"faithfulness/{name}.jsonl.gz")
    if name in FITTED_ON:
        held_out = {r["doc_id"] for r in read_lines(data / "faithfulness/cliff-xsum.jsonl.gz")}
        rows = [
            r for r in random.Random(0).sample(rows, len(rows)) if r.get("doc_id") not in held_out
        ]
        rows = [
            r for kind in (1, 0) for r in [r for r in rows if r["faithful"] == kind][: SAMPLE // 2]
        ]
    return [(r["article"], r["claim"], r["faithful"]) for r in rows]


def rows_in(name: str, data: Path, verifier: CachedVerifier | None) -> list[Row]:
    claims = claims_in(name, data)
    compared = [lexical.compare(claim, index_of(article)) for article, claim, _ in claims]
    answers = verifier.inferences(compared) if verifier else [None] * len(claims)
    return list(map(Row, compared, (label for *_, label in claims), answers))


def fit(sets: list[list[Row]]) -> SupportWeights:
    """Both labels of a set weigh the same. The first set, of headlines, then calibrates it."""
    rows = [(at, row) for at, each in enumerate(sets) for row in each]
    features = np.array([[row.features.get(name, 0) for name in FEATURES] for _, row in rows])
    source, labels = np.array([(at, row.is_true) for at, row in rows]).T
    sizes = np.bincount(kinds := 2 * source + labels)
    importance = SAMPLE * np.where(source, SUMMARY_WEIGHT, 1)
    with_intercepts = np.hstack([features, 10 * np.eye(len(sets))[source]])
    model = LogisticRegression(fit_intercept=False, max_iter=1000)
    found = model.fit(with_intercepts, labels, importance / sizes[kinds]).coef_[0, : len(FEATURES)]
    platt = LogisticRegression().fit(features[source == 0] @ found[:, None], labels[source == 0])
    fitted = dict(zip(FEATURES, (found * platt.coef_[0]).round(2).tolist(), strict=True))
    weights = SupportWeights(intercept=round(platt.intercept_[0], 2), **fitted)
    if sets[0][0].inference is None:  # Words alone are too weak a reason for a warning.
        return weights
    usable = [row.compared.findings(weights, row.of_model) for row in sets[0] if row.is_true]
    supports = [0 if each.warnings else each.support for each in usable]
    return weights.model_copy(update={"threshold": round(np.quantile(supports, FALSE_ALARMS), 3)})


def scores(rows: list[Row], weights: SupportWeights) -> dict[str, float]:
    findings = [row.compared.findings(weights, row.of_model) for row in rows]
    labels, warned = (
        np.array([row.is_true for row in rows]),
        np.array([bool(f.warnings) for f in findings]),
    )
    supports = np.array([each.support for each in findings])
    found = {
        "auc": roc_auc_score(labels, supports),
        "false_warned": warned[~labels].mean(),
        "true_warned": warned[labels].mean(),
        "true_share": labels.mean(),
        "mean_support": supports.mean(),
    }
    return {"rows": len(rows)} | {name: round(float(each), 3) for name, each in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has faithfulness/ and whole/.")
    parser.add_argument(
        "--deep", type=Path, metavar="CACHE", help="Ask a model, and keep its answers."
    )
    parser.add_argument("--model", default=LIGHT_VERIFIER, help="The verifier, for --deep.")
    parser.add_argument("--fit", action="store_true", help="Print new weights, and score those.")
    arguments = parser.parse_args()
    names = FITTED_ON if arguments.fit else HELD_OUT
    verifier = CachedVerifier(arguments.model, arguments.deep) if arguments.deep else None
    sets = {name: rows_in(name, arguments.data, verifier) for name in names}
    weights = verifier.weights if verifier else lexical.WEIGHTS
    if arguments.fit:
        weights = fit(list(sets.values()))
        print(weights.model_dump_json())
    for name, rows in sets.items():
        print(name, json.dumps(scores(rows, weights)))


if __name__ == "__main__":
    main()
