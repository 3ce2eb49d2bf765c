import numpy as np

from headsmith_evaluator.tuning.optimiser import Optimiser

RANGES = {"diversity": (0, 5), "repeat_penalty": (0, 10), "decay": (0.5, 1)}


def hill(diversity, repeat_penalty, decay):
    return (
        -(((diversity - 1.2) / 5) ** 2) - ((repeat_penalty - 7) / 10) ** 2 - (2 * decay - 1.7) ** 2
    )


def run(seed, objective, trials):
    optimiser = Optimiser(RANGES, seed)
    for _ in range(trials):
        settings = optimiser.ask()
        optimiser.tell(settings, objective(**settings))
    return optimiser


def test_twenty_trials_come_far_nearer_the_top_than_twenty_at_random():
    draws = np.random.default_rng(0).uniform(*np.array(list(RANGES.values())).T, (200, 20, 3))
    by_chance = np.median(hill(*draws.T).max(0))
    for seed in range(3):
        assert max(run(seed, hill, 20).values) > by_chance / 10


def test_a_flat_objective_never_repeats_a_trial_and_a_rerun_retraces_them():
    tried = run(0, lambda **_: 0.0, 10).tried
    assert len({tuple(each.values()) for each in tried}) == 10
    assert tried == run(0, lambda **_: 0.0, 10).tried
    assert all(
        RANGES[name][0] <= v <= RANGES[name][1] for each in tried for name, v in each.items()
    )
