"""Logistic regressions on hidden states, one for each field of a `Grade`."""

from typing import NamedTuple

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.quality.labels import STATES_GUILT, is_false, is_usable
from fitting.grader.labels import DRILL, SOUND, STORY, Example, Headline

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
    """Headlines that were written to be false are well made, and would blur what makes one good."""
    is_unsound = headline.writer in (STORY, DRILL) and is_false(headline.mark)
    is_graded = headline.mark != SOUND and not is_unsound
    return [headline.mark != "0 broken", True, is_graded, is_graded]


def standardising(states: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the scale with which a row of states has a length of about 1."""
    return states.mean(0), (states.std(0) + 1e-3) * states.size(1) ** 0.5


def fit(states: Tensor, labels: Labels) -> Regressions:
    """`states` is [rows, features]."""
    targets, known, variances = labels
    mean, scale = standardising(states)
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


def cross_validated(states: Tensor, labels: Labels, folds: Tensor) -> tuple[Regressions, Tensor]:
    """Regressions on all rows, and each row's log-odds from those on the other folds."""
    log_odds = torch.zeros(labels.targets.shape)
    for fold in folds.unique():
        weights, biases = fit(states[folds != fold], labels.only(folds != fold))
        log_odds[folds == fold] = states[folds == fold] @ weights.T + biases
    return fit(states, labels), log_odds


def calibrated(
    regressions: Regressions, log_odds: Tensor, labels: Labels
) -> tuple[Regressions, Tensor]:
    """Both, after Platt's method. `log_odds` are for rows that were not fitted on."""
    fitted = []
    for field in range(log_odds.size(1)):
        targets, known = labels.targets[:, field], labels.known[:, field]
        platt = LogisticRegression().fit(log_odds[:, field, None], targets, known.numpy())
        fitted.append((float(platt.coef_[0, 0]), float(platt.intercept_[0])))
    (slopes, intercepts), (weights, biases) = torch.tensor(fitted).T, regressions
    scaled = Regressions(weights * slopes[:, None], biases * slopes + intercepts)
    return scaled, log_odds * slopes + intercepts
