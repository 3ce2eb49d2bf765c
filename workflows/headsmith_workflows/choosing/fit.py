"""Fitting a taste: a conditional logit (McFadden, 1974) on top of the ranking's own points.

A normal prior pulls each weight to 0, and so the taste to the grader. Some further weights are
fitted and never served. One for each place on the screen takes up editors' habit of choosing from
the top. Another lets a guessed choice follow the points less closely than a pick does, since the
features would otherwise learn to cancel the ranking.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from headsmith_evaluator.stats.estimate import Floats
from headsmith_generator.choosing.features import CAUTIOUS, WORDING
from headsmith_workflows.choosing.choices import Choice

POINTS_A_LOGIT = 30  # A headline with so many more points is taken e times as often.
_PRIOR, _UNSERVED_PRIOR = 0.5, 1.0  # Standard deviations, in logits.
_PLACES = 4  # Any further down counts as the last of these.
_UNSERVED = _PLACES + 1
_WORTH_NAMING = 0.25  # In logits.


class Fit(NamedTuple):
    """A fitted taste, in logits."""

    weights: dict[str, float]
    unserved: Floats

    @property
    def in_points(self) -> dict[str, float]:
        return {name: round(POINTS_A_LOGIT * each, 2) for name, each in self.weights.items()}

    @property
    def likes(self) -> tuple[str, ...]:
        """Its strongest leanings, in words."""
        named = [e for e in WORDING if abs(self.weights.get(e, 0)) >= _WORTH_NAMING]
        named.sort(key=lambda name: -abs(self.weights[name]))
        return tuple(WORDING[name][0 if self.weights[name] > 0 else 1] for name in named[:3])

    def chances(self, choice: Choice) -> Floats:
        """That an editor takes each of these, as they stand on the screen."""
        weights = np.append(list(self.weights.values()), self.unserved)
        rows = _rows(choice._replace(is_on_screen=True), list(self.weights))
        return np.asarray(softmax(rows @ weights + np.divide(choice.points, POINTS_A_LOGIT)))


def fit(choices: Sequence[Choice]) -> Fit:
    if not choices:
        return Fit({}, np.zeros(_UNSERVED))
    names = sorted({name for each in choices for name in each.features[0]})
    rows = np.concatenate([_rows(each, names) for each in choices])  # [headlines, weights]
    offsets = np.concatenate([each.points for each in choices]) / POINTS_A_LOGIT
    chosen = np.concatenate([each.chosen for each in choices])
    sizes = [len(each.points) for each in choices]
    starts, counts = np.cumsum([0, *sizes[:-1]]), np.repeat([e.weight for e in choices], sizes)
    precisions = np.array([_PRIOR] * len(names) + [_UNSERVED_PRIOR] * _UNSERVED) ** -2.0

    def loss_and_slope(weights: Floats) -> tuple[float, Floats]:
        logits = rows @ weights + offsets
        log_chances = logits - np.repeat(np.logaddexp.reduceat(logits, starts), sizes)
        loss = -(counts * chosen) @ log_chances + precisions @ weights**2 / 2
        return loss, (counts * (np.exp(log_chances) - chosen)) @ rows + precisions * weights

    bounds = [(0 if name in CAUTIOUS else None, None) for name in names]
    bounds += [(None, None)] * _UNSERVED
    best = minimize(loss_and_slope, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return Fit(dict(zip(names, best[:-_UNSERVED].tolist(), strict=True)), best[-_UNSERVED:])


def _rows(choice: Choice, names: list[str]) -> Floats:
    """[headlines, the features and then the places and a guess's points]"""
    rows = np.zeros((len(choice.features), len(names) + _UNSERVED))
    for at, features in enumerate(choice.features):
        rows[at, : len(names)] = [features.get(name, 0) for name in names]
        if choice.is_on_screen:
            rows[at, len(names) + min(at, _PLACES - 1)] = 1
    if choice.is_a_guess:
        rows[:, -1] = np.divide(choice.points, POINTS_A_LOGIT)
    return rows
