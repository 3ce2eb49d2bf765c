"""An analysis that carries on from a checkpoint equals one from the start."""

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict

from headsmith.v1.events_pb2 import ASSIGNMENT_READER
from headsmith_evaluator.ab import checkpoint
from headsmith_evaluator.ab.analysis import analyse, resume
from tests.release.test_releases import differences
from tests.support.ab_streams import STYLES, random_rows, reported
from tests.support.events import HOUR, generation, outcome, registration

RUNS = 6
GENERATIONS = [generation("g", headlines=["Headline a"])]


class Follower:
    """Analyses a test after each batch as the store does, and counts the events that it reads."""

    def __init__(self):
        self.events, self.checkpoint, self.through, self.read = [], None, 0, []

    def add(self, batch):
        self.events += batch
        analysis = None
        if saved := self.checkpoint:
            given = [e for e in self.events[: self.through] if e.id in saved.event_ids]
            given += self.events[self.through :]
            analysis = resume(saved, given, GENERATIONS)
        if not analysis:
            given, self.checkpoint = self.events, None
            analysis = analyse(given, GENERATIONS)
        if analysis.checkpoint:
            self.checkpoint, self.through = analysis.checkpoint, len(self.events)
        self.read.append(len(given))
        return analysis


def figures(analysis):
    against = {version: list(ratio) for version, ratio in analysis.against_people.items()}
    return [MessageToDict(analysis.report), against, vars(analysis.heterogeneity)]


def mishap(rng, events, at):
    """Something that arrives out of the blue, after this many events."""
    now = events[at].time.seconds - events[0].time.seconds + HOUR
    time, arm = rng.choice([now, now + 1, rng.integers(now)]), str(rng.choice(list("abe")))
    counts = [(0, 0), (500, 9), (10**5, 2000)][rng.integers(3)]
    return [
        outcome(arm, *counts, time=time, total=rng.random() < 0.5),
        outcome(
            arm, *counts, max(0, time - rng.integers(9 * HOUR)), time, total=rng.random() < 0.5
        ),
        outcome(arm, 0, 0, time=time, adaptive=True),
        outcome(arm, 0, 0, time=time, planned_share=0.3, headline="Other", image="x"),
        outcome(arm, 0, 0, time=time, assignment=ASSIGNMENT_READER, article="a2"),
        outcome(arm, *counts, time=time, total=True, segment="country=nz"),
        registration({arm: 0.3}, time=time),
        outcome(arm, 9, 1, time=time, readers=5, engaged_clicks=1),
        outcome("(not set)", *counts, time=time),
    ][rng.integers(9)]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("fields", [{}, {"assignment": None}, {"distinct_readers": True}], ids=str)
def test_every_analysis_of_a_messy_stream_equals_one_from_the_start(style, fields, monkeypatch):
    monkeypatch.setattr(checkpoint, "EVERY", 4)
    monkeypatch.setattr(checkpoint, "_QUIET_LOOKS", 4)
    rng, resumed = np.random.default_rng(0), 0
    for _ in range(RUNS):
        events = reported(random_rows(rng, 30), style, **fields)
        events = [each for each in events if rng.random() > 0.01]
        for at in sorted(rng.integers(len(events), size=rng.integers(3)), reverse=True):
            events.insert(at + 1, mishap(rng, events, at))
        delays = rng.exponential(rng.choice([0, 0, 3]), len(events))
        events = [events[at] for at in np.argsort(np.arange(len(events)) + delays)]
        follower, size = Follower(), rng.choice([3, 5])
        for at in range(0, len(events), size):
            ours = figures(follower.add(events[at : at + size]))
            theirs = figures(analyse(follower.events, GENERATIONS))
            assert not [*differences(theirs, ours, ""), *differences(ours, theirs, "")]
            resumed += follower.read[-1] < len(follower.events)
    assert resumed > 3 * RUNS


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("hours_of_traffic", "fields"),
    [(1, {}), (100, {"distinct_readers": True}), (100, {}), (200, {})],
)
def test_a_long_stream_is_never_read_again_whole(style, hours_of_traffic, fields):
    rows = np.tile([[3000, 60], [3000, 61]], (200, 1, 1))
    rows[hours_of_traffic:] = 0
    events, follower = reported(rows, style, **fields), Follower()
    for at in range(0, len(events), 7):
        follower.add(events[at : at + 7])
    assert max(follower.read) < 100
