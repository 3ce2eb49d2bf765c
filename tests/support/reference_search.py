"""Diverse beam search as docs/decoding.md words it: plain loops, no cache and no tensors."""

from dataclasses import dataclass
from math import exp, inf

import pytest


@dataclass
class Path:
    tokens: tuple = ()
    score: float = 0.0
    log_probability: float = 0.0
    entropy: float = 0.0


def reference_search(log_probs_after, settings, end):
    """`log_probs_after(tokens)` is a list over the vocabulary. Returns (results, spares)."""
    live = [[Path()] for _ in range(settings.groups)]
    finished = [[] for _ in range(settings.groups)]
    for _ in range(settings.max_tokens):
        kept_by_earlier_groups = []
        for group in range(settings.groups):
            options = []
            for path in live[group]:
                log_probs = log_probs_after(path.tokens)
                entropy = -sum(exp(each) * each for each in log_probs if each > -inf)
                for token, log_prob in enumerate(log_probs):
                    earlier = 0 if token == end else kept_by_earlier_groups.count(token)
                    score = (
                        settings.decay * path.score
                        + log_prob
                        - settings.diversity * earlier
                        - settings.repeat_penalty * path.tokens.count(token)
                    )
                    if score > -inf:
                        options.append((score, path, token, log_prob, entropy))
            options.sort(key=lambda option: -option[0])
            kept = [
                Path((*h.tokens, token), score, h.log_probability + log_prob, h.entropy + entropy)
                for score, h, token, log_prob, entropy in options[
                    : settings.beams - len(finished[group])
                ]
            ]
            kept_by_earlier_groups += [path.tokens[-1] for path in kept]
            finished[group] += [path for path in kept if path.tokens[-1] == end]
            live[group] = [path for path in kept if path.tokens[-1] != end]

    results = [
        max(done or going, key=lambda path: path.score)
        for done, going in zip(finished, live, strict=True)
        if done or going
    ]
    spares = [p for done in finished for p in done if not any(p is each for each in results)]
    return results, sorted(spares, key=lambda path: -path.score)


def assert_matches(outcome, reference):
    for found, expected in zip((outcome.results, outcome.spares), reference, strict=True):
        assert [each.tokens for each in found] == [each.tokens for each in expected]
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours.score, ours.log_probability, ours.mean_entropy) == pytest.approx(
                (theirs.score, theirs.log_probability, theirs.entropy / len(theirs.tokens)),
                abs=1e-3,
            )
