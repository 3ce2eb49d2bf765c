"""The search, on tables of probabilities."""

import random
from collections import Counter
from dataclasses import dataclass
from math import inf, log

import pytest
import torch

from headsmith_shared.decoding.constraint import LogitBias
from headsmith_shared.decoding.search import Search
from headsmith_shared.decoding.settings import Sampling, SearchSettings
from tests.support.reference_search import assert_matches, reference_search

END = 0


def random_table(seed, size=12, impossible=0.0):
    def log_probs_after(tokens):
        dice = random.Random(f"{seed} {tokens}")
        logits = [-inf if dice.random() < impossible else dice.gauss(0, 1.5) for _ in range(size)]
        logits[dice.randrange(size)] = dice.gauss(0, 1.5)
        return torch.tensor(logits).log_softmax(0).tolist()

    return log_probs_after


def constant(*probabilities):
    return lambda _: [log(each) if each else -inf for each in probabilities]


def run(*requests, joins=None, rows_seen=None, kind=torch.Tensor):
    """Each request is (table, settings) or (table, settings, constraint), and joins at a step."""
    search, outcomes, rows, step = Search(), {}, [], 0
    joins = joins or [0] * len(requests)
    while len(outcomes) < len(requests):
        for slot, (_, settings, *constraint) in enumerate(requests):
            if joins[slot] == step:
                search.add(slot, settings, 1, (END,), *constraint)
        step += 1
        frontier = search.frontier()
        if not len(frontier.slots):
            continue
        steps = zip(frontier.tokens.tolist(), frontier.parents.tolist(), strict=True)
        rows = [() if parent < 0 else (*rows[parent], token) for token, parent in steps]
        if rows_seen is not None:
            rows_seen.append(rows)
        tables = [requests[slot][0] for slot in frontier.slots.tolist()]
        log_probs = [table(row) for table, row in zip(tables, rows, strict=True)]
        outcomes |= search.advance(torch.tensor(log_probs).as_subclass(kind))
    return [outcomes[slot] for slot in range(len(requests))]


def random_settings(dice):
    return SearchSettings(
        groups=dice.randint(1, 5),
        beams=dice.randint(1, 4),
        diversity=dice.uniform(0.1, 3),
        repeat_penalty=dice.uniform(0.1, 4),
        decay=dice.uniform(0.6, 1),
        max_tokens=dice.randint(1, 9),
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_mixed_batch_with_late_joiners_matches_the_reference(seed):
    dice = random.Random(seed)
    size, impossible = dice.choice([3, 12, 40]), dice.choice([0, 0, 0.6])
    requests = [
        (random_table(dice.random(), size, impossible), random_settings(dice)) for _ in range(4)
    ]
    outcomes = run(*requests, joins=[dice.randrange(5) for _ in requests])
    for outcome, (table, settings) in zip(outcomes, requests, strict=True):
        assert_matches(outcome, reference_search(table, settings, END))


def test_the_score_worked_by_hand():
    settings = SearchSettings(groups=2, diversity=1, repeat_penalty=0.25, decay=0.5, max_tokens=2)
    [outcome] = run((constant(0.01, 0.6, 0.39), settings))
    first, second = outcome.results
    assert (first.tokens, second.tokens) == ((1, 1), (2, 2))
    assert first.score == pytest.approx(0.5 * log(0.6) + log(0.6) - 0.25)
    assert second.log_probability == pytest.approx(2 * log(0.39))


def test_the_end_token_is_exempt_from_diversity():
    [outcome] = run((constant(0.6, 0.4), SearchSettings(groups=3, diversity=50)))
    assert [each.tokens for each in outcome.results] == [(END,)] * 3


def test_beam_search_finds_what_greedy_search_misses():
    table = {(): (0, 0.6, 0.4), (1,): (0.4, 0.3, 0.3)}

    def log_probs_after(tokens):
        return constant(*table.get(tokens, (1, 0, 0)))(tokens)

    greedy, beam = run(
        (log_probs_after, SearchSettings()), (log_probs_after, SearchSettings(beams=2))
    )
    assert greedy.results[0].tokens == (1, END)
    assert beam.results[0].tokens == (2, END)


def test_more_beams_than_legal_continuations_returns_no_dead_beam():
    def only_one_way(tokens):
        return constant(*((1, 0, 0) if tokens else (0, 1, 0)))(tokens)

    [outcome] = run((only_one_way, SearchSettings(groups=2, beams=8)))
    assert [(each.tokens, each.score) for each in outcome.results] == [((1, END), 0)] * 2
    assert outcome.spares == []


def test_finished_and_identical_hypotheses_take_no_row():
    rows = []
    run((constant(0.5, 0.3, 0.2), SearchSettings(groups=4, beams=2)), rows_seen=rows)
    assert rows == [[()], [(1,)]]


@dataclass(frozen=True)
class NeverTwiceRunning:
    """Also: no end before three tokens, and a cost for any second token but 3."""

    tokens: tuple = ()

    def logit_bias(self):
        banned = torch.arange(12) == self.tokens[-1] if self.tokens else None
        bias = dict.fromkeys(range(12), -50.0) | {3: 50.0} if len(self.tokens) == 1 else {}
        return LogitBias(banned, bias, len(self.tokens) >= 3)

    def after(self, token):
        return NeverTwiceRunning((*self.tokens, token))


@pytest.mark.parametrize("seed", range(10))
def test_a_constraint_follows_its_hypothesis_and_spares_batch_mates(seed):
    table, settings = (
        random_table(seed),
        SearchSettings(groups=3, beams=3, diversity=1, max_tokens=9),
    )
    free, bound = run((table, settings), (table, settings, NeverTwiceRunning()))
    assert_matches(free, reference_search(table, settings, END))
    assert len(bound.results) == 3
    for hypothesis in bound.results + bound.spares:
        tokens = hypothesis.tokens
        assert len(tokens) > 3
        assert tokens[1] == 3
        assert hypothesis.score <= 0
        assert all(tokens[at] != tokens[at + 1] for at in range(len(tokens) - 1))
        unsteered = sum(table(tokens[:at])[token] for at, token in enumerate(tokens))
        assert hypothesis.log_probability == pytest.approx(unsteered, abs=1e-4)


class Impossible:
    def logit_bias(self):
        return LogitBias(torch.ones(12, dtype=torch.bool))


@pytest.mark.parametrize("sampling", [None, Sampling(seed=1)])
def test_a_search_with_no_legal_token_ends_empty(sampling):
    [outcome] = run((random_table(0), SearchSettings(groups=2, sampling=sampling), Impossible()))
    assert outcome.results == outcome.spares == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.5, 0.25, 0.15]),
        ({"temperature": 0.5}, [0.029, 0.725, 0.181, 0.065]),
        ({"top_k": 2}, [0, 2 / 3, 1 / 3, 0]),
        ({"top_p": 0.8}, [0, 0.556, 0.278, 0.167]),
        ({"top_k": 3, "top_p": 0.8}, [0, 2 / 3, 1 / 3, 0]),
        ({"top_p": 1e-60}, [0, 1, 0, 0]),
    ],
)
def test_sampling_draws_from_the_right_distribution(options, expected):
    table = constant(0.1, 0.5, 0.25, 0.15)
    requests = [
        (table, SearchSettings(groups=50, max_tokens=1, sampling=Sampling(seed=seed, **options)))
        for seed in range(60)
    ]
    drawn = Counter(each.tokens[0] for outcome in run(*requests) for each in outcome.results)
    assert [drawn[token] / 3000 for token in range(4)] == pytest.approx(expected, abs=0.025)
    assert {token for token, share in enumerate(expected) if share} == set(drawn)


def test_a_seed_gives_the_same_samples_alone_and_in_a_batch():
    def sampled(seed):
        return random_table(1), SearchSettings(groups=4, max_tokens=8, sampling=Sampling(seed=seed))

    [alone] = run(sampled(7))
    beams = random_table(2), SearchSettings(groups=2, beams=3, diversity=1)
    other, searched, batched = run(sampled(8), beams, sampled(7), joins=[0, 1, 2])
    assert batched == alone != other
    assert_matches(searched, reference_search(*beams, END))


class OnADevice(torch.Tensor):
    """What is computed from it is on the device too. It lists the calls that would wait there."""

    waits = []  # noqa: RUF012
    WAITING = frozenset(
        "cpu tolist item numpy nonzero unique __bool__ __int__ __float__ __index__".split()
    )

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if function.__name__ in cls.WAITING:
            cls.waits.append(function.__name__)
        return result.as_subclass(torch.Tensor) if function.__name__ == "cpu" else result


class EveryRule:
    MASK = torch.arange(12) == 3

    def logit_bias(self):
        return LogitBias(self.MASK, {4: 1.0}, may_end=False, offers_ending=True)

    def after(self, _token):
        return self


def test_a_step_waits_for_the_device_once_or_twice_if_it_samples():
    wide, steps = SearchSettings(groups=3, beams=2, max_tokens=5), []
    sampled = SearchSettings(groups=2, max_tokens=3, sampling=Sampling(seed=1, top_k=4))
    requests = [
        (random_table(1), wide, EveryRule()),
        (random_table(2), wide),
        (random_table(3), sampled),
    ]
    outcomes = run(*requests, rows_seen=steps, kind=OnADevice)
    assert outcomes == run(*requests)
    sampling_steps = max(len(each.tokens) for each in outcomes[2].results)
    assert OnADevice.waits == ["cpu"] * (len(steps) + sampling_steps)
