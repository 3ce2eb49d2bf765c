"""Logistic regressions on hidden states, one for each field of a `Grade`."""

from typing import NamedTuple

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.quality.labels import STATES_GUILT, is_false, is_usable
from fitting.grader.labels import SOUND, STORY, Example, Headline

# For each field, the variance of the prior on its log-odds. Chosen by cross-validation.
HEADLINE_VARIANCES, ARTICLE_VARIANCES = (3.0, 10.0, 3.0, 3.0), (30.0, 30.0)
_ITERATIONS = 80


class Regressions(NamedTuple):
    """Log-odds are `states @ weights.T + biases`."""

    weights: Tensor  # [fields, features]
    biases: Tensor


class Labels(NamedTuple):
    """What is wanted for each row of states, in each of some fields of a `Grade`."""

    targets: Tensor  # [rows, fields], of 1 and 0.
    known: Tensor  # The same shape. It is 0 where the label does not say.
    variances: tuple[float, ...]

    @classmethod
    def of_headlines(cls, headlines: list[Headline]) -> "Labels":
        targets = [
            [not is_false(e.mark), e.mark == STATES_GUILT, is_usable(e.mark), e.mark == "3"]
            for e in headlines
        ]
        known = list(map(_are_known, headlines))
        return cls(torch.tensor(targets).float(), torch.tensor(known).float(), HEADLINE_VARIANCES)

    @classmethod
    def of_articles(cls, examples: list[Example]) -> "Labels":
        targets = [[bool(each.is_proven), each.has_aside] for each in examples]
        known = [[each.is_proven is not None, True] for each in examples]
        return cls(torch.tensor(targets).float(), torch.tensor(known).float(), ARTICLE_VARIANCES)

    def only(self, chosen: Tensor) -> "Labels":
        return Labels(self.targets[chosen], self.known[chosen], self.variances)


def _are_known(headline: Headline) -> list[bool]:
    """A story's own unsound headlines are well made, and would blur what makes one good."""
    is_unsound = headline.writer == STORY and is_false(headline.mark)
    is_graded = headline.mark != SOUND and not is_unsound
    return [headline.mark != "0 broken", True, is_graded, is_graded]


def fit(states: Tensor, labels: Labels) -> Regressions:
    """`states` is [rows, features]."""
    targets, known, variances = labels
    mean, spread = states.mean(0), states.std(0) + 1e-3
    scale = spread * states.size(1) ** 0.5
    inputs = (states - mean).div_(scale)
    weights = torch.zeros(targets.size(1), states.size(1), requires_grad=True)
    biases = torch.zeros(targets.size(1), requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weights, biases], max_iter=_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        log_odds = inputs @ weights.T + biases
        total = binary_cross_entropy_with_logits(log_odds, targets, known, reduction="sum")
        total = total + (weights.square().sum(1) / torch.tensor(variances)).sum() / 2
        total.backward()
        return total

    optimiser.step(loss)
    unscaled = weights.detach() / scale
    return Regressions(unscaled, biases.detach() - unscaled @ mean)


def calibrated(
    states: Tensor, labels: Labels, folds: Tensor, is_seen: Tensor
) -> tuple[Regressions, Tensor]:
    """Regressions on the rows that are seen, and every row's log-odds from the other folds'.

    Both are calibrated by Platt's method on the latter.
    """
    log_odds = torch.zeros(labels.targets.shape)
    for fold in folds.unique():
        others = is_seen & (folds != fold)
        weights, biases = fit(states[others], labels.only(others))
        log_odds[folds == fold] = states[folds == fold] @ weights.T + biases
    slopes, intercepts = _platt(log_odds, labels)
    weights, biases = fit(states[is_seen], labels.only(is_seen))
    regressions = Regressions(weights * slopes[:, None], biases * slopes + intercepts)
    return regressions, log_odds * slopes + intercepts


def _platt(log_odds: Tensor, labels: Labels) -> tuple[Tensor, Tensor]:
    slopes, intercepts = [], []
    for field in range(log_odds.size(1)):
        targets, known = labels.targets[:, field], labels.known[:, field]
        platt = LogisticRegression().fit(log_odds[:, field, None], targets, known.numpy())
        slopes.append(float(platt.coef_[0, 0]))
        intercepts.append(float(platt.intercept_[0]))
    return torch.tensor(slopes), torch.tensor(intercepts)
