"""Bayesian optimisation with a Gaussian process, over a range for each setting.

The next trial depends only on the seed and on the trials so far. So a restarted run repeats the
same trials, finds their predictions saved, and continues where it stopped.
"""

import warnings
from collections.abc import Mapping

import numpy as np
from scipy.stats import norm, qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from headsmith_evaluator.stats.estimate import Floats

Settings = dict[str, float]

_INITIAL_TRIALS = 7  # The number of trials before the Gaussian process chooses the next.
_CANDIDATES = 4096
_DIGITS = 2


class Optimiser:
    """Proposes settings through `ask`, and learns from the results given to `tell`."""

    def __init__(self, ranges: Mapping[str, tuple[float, float]], seed: int) -> None:
        self.names = list(ranges)
        self._low, self._high = np.array(list(ranges.values())).T
        self._widths, self._seed = self._high - self._low, seed
        self.tried: list[Settings] = []
        self.values: list[float] = []

    def tell(self, settings: Settings, value: float) -> None:
        self.tried.append(settings)
        self.values.append(value)

    def ask(self) -> Settings:
        """The next settings to try.

        The first trials are Sobol points, and later ones maximise the expected improvement.
        """
        sobol = qmc.Sobol(len(self.names), rng=self._seed).random(_CANDIDATES)
        points = self._rounded(self._low + sobol * self._widths)
        if len(self.tried) >= _INITIAL_TRIALS:
            random = np.random.default_rng([self._seed, len(self.tried)])
            steps = random.normal(0, 0.1, points.shape) * self._widths
            points = np.vstack([points, self._rounded(self._points([self.best]) + steps)])
            process = self._fitted()
            mean, deviation = self._predict(process, points)
            # Improvement is over the best predicted mean, since the best observed value is partly
            # luck.
            z = (mean - self._predict(process, self._points(self.tried))[0].max()) / deviation
            points = points[np.argsort(-deviation * (z * norm.cdf(z) + norm.pdf(z)))]
        options = [dict(zip(self.names, point, strict=True)) for point in points.tolist()]
        return next((each for each in options if each not in self.tried), options[0])

    @property
    def best(self) -> Settings:
        return self.tried[int(np.argmax(self.values))]

    def curves(self) -> dict[str, tuple[Floats, Floats, Floats]]:
        """For each setting, a range of values with the predicted mean and standard deviation.

        The other settings are held at those of the best trial.
        """
        process, curves = self._fitted(), {}
        for at, name in enumerate(self.names):
            points = np.tile(self._points([self.best]), (60, 1))
            points[:, at] = np.linspace(self._low[at], self._high[at], len(points))
            curves[name] = (points[:, at], *self._predict(process, points))
        return curves

    def _points(self, trials: list[Settings]) -> Floats:
        return np.array([[each[name] for name in self.names] for each in trials])

    def _rounded(self, points: Floats) -> Floats:
        return np.asarray(points.round(_DIGITS).clip(self._low, self._high))

    def _fitted(self) -> GaussianProcessRegressor:
        shape = Matern(np.full(len(self.names), 0.5), (0.15, 5), nu=2.5)
        kernel = ConstantKernel(1, (0.05, 20)) * shape + WhiteKernel(0.1, (1e-4, 1))
        process = GaussianProcessRegressor(
            kernel, normalize_y=True, n_restarts_optimizer=3, random_state=self._seed
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # A setting may not matter at all.
            process.fit((self._points(self.tried) - self._low) / self._widths, self.values)
        # Drop the noise term, to predict the underlying trend.
        process.kernel_ = process.kernel_.k1
        return process

    def _predict(self, process: GaussianProcessRegressor, points: Floats) -> tuple[Floats, Floats]:
        mean, deviation = process.predict((points - self._low) / self._widths, return_std=True)
        return mean, np.maximum(deviation, 1e-9)
