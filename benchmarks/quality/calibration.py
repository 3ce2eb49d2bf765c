"""Fits the support of a verifier that is asked in words, on articles with true and false headlines.

Only the model's answer is weighed. Word matching would count against every paraphrase.
"""

import argparse
import math
import random
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.quality.entailments import CachedVerifier, index_of
from benchmarks.quality.labels import read_lines
from headsmith_generator.verifiers.lexical import compare

TRUE_SHARE = 0.85  # Of the headlines that a writer offers to its verifier.
FALSE_ALARMS = 0.2  # The share of the true headlines that may get a warning.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "articles", type=Path, help="JSON Lines of body, main, short, detail, false."
    )
    parser.add_argument("cache", type=Path, help="A file in which to keep the model's answers.")
    parser.add_argument("--model", required=True, help="The verifier.")
    parser.add_argument("--limit", type=int, default=40, help="How many articles to draw.")
    arguments = parser.parse_args()
    verifier = CachedVerifier(arguments.model, arguments.cache)
    log_odds, labels = list[list[float]](), list[bool]()
    for each in random.Random(1).sample(read_lines(arguments.articles), arguments.limit):
        true = [each["main"], each["short"], each["detail"]]
        compared = [compare(text, index_of(each["body"])) for text in true + each["false"]]
        log_odds += [[e.features["entailment"]] for e in verifier.inferences(compared)]
        labels += [True] * len(true) + [False] * len(each["false"])

    fitted = LogisticRegression(class_weight="balanced").fit(log_odds, labels)
    slope = fitted.coef_[0, 0]
    intercept = fitted.intercept_[0] + math.log(TRUE_SHARE / (1 - TRUE_SHARE))
    support = 1 / (1 + np.exp(-intercept - slope * np.ravel(log_odds)))
    threshold = np.quantile(support[labels], FALSE_ALARMS)
    print(f'"intercept": {intercept:.2f}, "entailment": {slope:.2f}, "threshold": {threshold:.3f}')
    print(f"AUC on these articles: {roc_auc_score(labels, support):.3f}")


if __name__ == "__main__":
    main()
