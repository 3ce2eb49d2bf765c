"""Streams of A/B outcomes, as different tools report them."""

import numpy as np

from headsmith_evaluator.ab.evidence import NO_ARM, Evidence
from headsmith_evaluator.ab.prepared_test import PreparedTest
from tests.support.events import HOUR, outcome

STYLES = ("periods", "increments", "totals", "dated totals", "daily totals", "segments")


def hourly(rows, stated=True, **fields):
    """A row is an hour's (impressions, clicks) for each arm, or None where it has no report."""
    events = []
    for hour, row in enumerate(rows):
        for arm, counts in enumerate(row):
            start, end = hour * HOUR, (hour + 1) * HOUR
            if counts:  # Without periods, each arm is reported a moment after the last.
                when = {"start": start, "end": end} if stated else {"time": end + arm / 100}
                events.append(outcome("abcd"[arm], *counts, **when, **fields))
    return events


def random_rows(rng, hours):
    """[hours, arms, 2]: impressions and clicks, for a test that may have anything wrong with it."""
    arms = rng.integers(2, 5)
    traffic = np.full((hours, arms), rng.choice([3, 300, 3000]), float)
    traffic[:, 0] *= rng.choice([1, 1, 1.3])
    traffic[: rng.choice([0, 0, hours // 2]), -1] = 0
    traffic[rng.choice([hours, hours, hours // 3 + 1]) :, 1] = 0
    rates = np.tile(rng.choice([0.02, 0.02, 0.05], arms), (hours, 1))
    if rng.random() < 0.3:
        rates[hours // 2 :] = rates[0, ::-1]
    impressions = rng.poisson(traffic)
    return np.stack([impressions, rng.binomial(impressions, rates)], axis=-1)


def reported(rows, style, **fields):
    """The rows' outcomes in order of time. An arm is first reported when it is first shown."""
    events, sums = [], np.cumsum(rows, axis=0)
    for hour, arm in zip(*np.nonzero(sums[..., 0]), strict=True):
        name, start, end = "abcd"[arm], hour * HOUR, (hour + 1) * HOUR
        time, total = end + arm / 100, {"total": True}
        halves = sums[hour, arm] // 2
        reports = {
            "periods": [(rows[hour, arm], {"start": start, "end": end})],
            "increments": [(rows[hour, arm], {})],
            "totals": [(sums[hour, arm], total)],
            "dated totals": [(sums[hour, arm], total | {"end": end})],
            "daily totals": [(rows[hour, arm], total | {"start": start, "end": end})],
            "segments": [
                (halves, total | {"end": end, "segment": "device=phone"}),
                (halves, total | {"end": end, "segment": "device=desk"}),
            ],
        }
        events += [outcome(name, *n, time=time, **how, **fields) for n, how in reports[style]]
    return events


def returning_readers(rng, rates, looks, new_readers, views, likeness):
    """[looks, arms, 5]: impressions, clicks, new readers, visitors and the visitors who clicked.

    Readers are assigned for good. A look's visitors are its distinct readers, new or not.
    `views` draws how often each reader comes, and the visits are spread over the later looks.
    `likeness` is the correlation between one reader's clicks.
    """
    readers = looks * new_readers
    arm, first = rng.integers(len(rates), size=readers), rng.integers(looks, size=readers)
    rate, weight = np.array(rates)[arm], 1 / likeness - 1
    own_rate = rng.beta(rate * weight, (1 - rate) * weight)
    who = np.repeat(np.arange(readers), views(readers))
    is_first = np.diff(who, prepend=-1) > 0
    look = np.where(is_first, first[who], rng.integers(first[who], looks))
    clicked = rng.random(len(who)) < own_rate[who]
    _, visits, visit = np.unique(who * looks + look, return_index=True, return_inverse=True)
    cell = look * len(rates) + arm[who]
    visits_with_a_click = visits[np.unique(visit[clicked])]
    counted = [cell, cell[clicked], cell[is_first], cell[visits], cell[visits_with_a_click]]
    sums = [np.bincount(each, minlength=looks * len(rates)).reshape(looks, -1) for each in counted]
    return np.stack(sums, axis=-1)


def geometric_views(rng, mean):
    return lambda readers: rng.geometric(1 / mean, readers)


def lognormal_views(rng, centre, spread):
    return lambda readers: np.ceil(rng.lognormal(centre, spread, readers)).astype(int)


def of_readers(rows, counting="views", assignment=None):
    """The outcomes of `returning_readers`, counted as "views", "new readers" or "visitors"."""
    events = []
    for look, arm in np.ndindex(rows.shape[:2]):
        shown, clicks, new, visitors, clickers = rows[look, arm]
        fields = {"start": look * HOUR, "end": (look + 1) * HOUR, "assignment": assignment}
        if counting == "visitors":
            events.append(outcome(str(arm), visitors, clickers, distinct_readers=True, **fields))
        elif counting == "new readers":
            events.append(outcome(str(arm), shown, clicks, readers=new, **fields))
        else:
            events.append(outcome(str(arm), shown, clicks, **fields))
    return events


def winner_and_alarm(events):
    """Whether the test has a winner at any look, and whether its traffic fails the check at any."""
    test = PreparedTest(events, ())
    start = Evidence.before_any(test.rules)
    mismatches, _ = start.mismatches(test.timeline, test.rules)
    return np.array([start.after(test.timeline, test.rules).winner != NO_ARM, mismatches.any()])
