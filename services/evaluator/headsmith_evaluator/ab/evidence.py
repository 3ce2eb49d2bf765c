"""What a test's looks have shown so far. Adding a look costs the same however many came before."""

import io
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from headsmith_evaluator.ab.counts import Amounts
from headsmith_evaluator.ab.timeline import (
    ASSUMED_VIEWS,
    HEADCOUNTS,
    IMPRESSIONS,
    IN_HEADCOUNTS,
    READERS,
    READERS_OF,
    Flags,
    Timeline,
    design_effect,
)
from headsmith_evaluator.stats import lifts, sequential
from headsmith_evaluator.stats.estimate import Floats

NO_ARM = -1


@dataclass(frozen=True)
class Rules:
    """How a test's looks are judged."""

    rivals: Flags  # [arms]: those that are in the test by its last look.
    assigns_readers: bool
    sides: Floats  # [model versions, arms]: 1 for a version's arms, and -1 for people's.

    def design_effects(self, totals: Floats) -> Floats:
        """The design effects for totals of [..., arms, amounts]."""
        impressions, readers, counted = totals.sum(axis=-2).T[[IMPRESSIONS, READERS, READERS_OF]]
        readers = readers + (impressions - counted * (readers > 0)) / ASSUMED_VIEWS
        effects = design_effect(impressions / np.maximum(readers, 1) * self.assigns_readers)
        return np.where(are_distinct(totals), self.recounts(totals), effects)

    def recounts(self, totals: Floats) -> Floats:
        """The design effects of headcounts, for totals of [..., arms, amounts].

        At worst, every reader is in every headcount of their arm.
        """
        most = design_effect(ASSUMED_VIEWS if self.assigns_readers else 1)
        return np.asarray(totals[..., HEADCOUNTS].max(axis=-1, initial=1).clip(max=most))


def are_distinct(totals: Floats) -> Flags:
    """Whether all the impressions in totals of [..., arms, amounts] are in headcounts."""
    sums = totals.sum(axis=-2)
    impressions = sums[..., IMPRESSIONS]
    return np.asarray((impressions > 0) & (sums[..., IN_HEADCOUNTS] == impressions))


def compare(looks: Timeline) -> Floats:
    """[3, arms]: impressions, hits, and the hits expected at each look's pooled rate.

    Only the looks in which two arms can be compared count.
    """
    shared = (looks.impressions > 0).sum(axis=1) > 1
    shown, hits = looks.impressions[shared], looks.hits[shared]
    expected = (hits.sum(axis=1) / shown.sum(axis=1)) @ shown
    return np.stack([shown.sum(axis=0), hits.sum(axis=0), expected])


@dataclass(frozen=True)
class Evidence:
    """The running sums of the sequential tests, and the decision that they have led to."""

    totals: Floats  # [arms, amounts]
    compared: Floats  # As `compare` returns.
    against_people: Floats  # [model versions, 2, arms]: observed and expected hits.
    # Up to the decision.
    split: Floats  # [2, arms, ratios]: log likelihood ratios, for each of the timeline's checks.
    traffic: Floats  # [2, arms]: what was checked, and what was due.
    # [rivals, rivals, ratios]: log likelihood ratios for one over the other. After the decision,
    # only the winner's row is kept up.
    pairs: Floats
    # After the decision.
    challenges: Floats  # [rivals, ratios]: log likelihood ratios for each over the winner.
    later_compared: Floats

    adaptive: bool = False
    alarm: bool = False
    # An arm beat all the others before a late arm joined, so traffic was free to move to it.
    had_leader: bool = False
    winner: int = NO_ARM  # Its place among the rivals.
    decided_at: float = 0
    was_beaten: bool = False

    @classmethod
    def before_any(cls, rules: Rules) -> "Evidence":
        arms, rivals = len(rules.rivals), int(rules.rivals.sum())
        rivals *= rivals <= sequential.MAX_ARMS
        return cls(
            totals=np.zeros((arms, len(Amounts._fields))),
            compared=np.zeros((3, arms)),
            against_people=np.zeros((len(rules.sides), 2, arms)),
            split=np.zeros((2, arms, len(sequential.TRAFFIC_RATIOS))),
            traffic=np.zeros((2, arms)),
            pairs=np.zeros((rivals, rivals, len(sequential.RATE_RATIOS))),
            challenges=np.zeros((rivals, len(sequential.RATE_RATIOS))),
            later_compared=np.zeros((3, arms)),
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> "Evidence":
        saved = np.load(io.BytesIO(content))
        return cls(**{name: each if each.ndim else each.item() for name, each in saved.items()})

    def to_bytes(self) -> bytes:
        np.savez(content := io.BytesIO(), **vars(self))
        return content.getvalue()

    @property
    def is_overturned(self) -> bool:
        """Whether an arm has beaten the winner since the decision, or has caught up overall."""
        if self.winner == NO_ARM:
            return False
        leads = np.delete(self.pairs[self.winner], self.winner, axis=0).max(axis=1)
        return self.was_beaten or bool(leads.min() <= 0)

    @property
    def leads_if_independent(self) -> bool:
        """Whether an arm of an undecided test beats all the others at a design effect of 1."""
        rivals = len(self.pairs)
        if rivals < 2:
            return False
        beaten = sequential.beats(self.pairs, rivals, np.ones(rivals))
        np.fill_diagonal(beaten, False)
        return bool(beaten.sum(axis=1).max() == rivals - 1)

    def after(self, looks: Timeline, rules: Rules) -> "Evidence":
        """This evidence with the next looks added."""
        if not len(looks):
            return self
        totals = self.totals + looks.amounts.cumsum(axis=0)
        effects, decided, evidence = rules.design_effects(totals), 0, self
        if self.winner == NO_ARM:
            evidence, decided = self._until_decided(looks, rules, effects)
        if decided < len(looks):
            evidence = evidence._watching_the_winner(looks[decided:], rules, effects[decided:])
        added = [lifts.observed_and_expected(looks.impressions, looks.hits, e) for e in rules.sides]
        return replace(
            evidence,
            totals=totals[-1],
            compared=self.compared + compare(looks),
            against_people=self.against_people + np.reshape(added, self.against_people.shape),
            adaptive=self.adaptive or bool(looks.adaptive.any()),
        )

    def mismatches(self, looks: Timeline, rules: Rules) -> tuple[Flags, Floats]:
        """At each of the next looks, whether traffic has departed from the plan, and `split`."""
        worth = looks.checked * looks.worth[:, None, None]
        split = self.split + sequential.split_log_ratios(worth, looks.shares)
        recounts = rules.recounts(self.totals + looks.amounts.cumsum(axis=0))[:, None, None]
        planned = sequential.alarms(split[:, 0, rules.rivals] / recounts)
        # If the overall totals fit the plan, some counts only had wrong times.
        overall = sequential.alarms(split[:, 1, rules.rivals] / recounts)
        return planned & overall, split

    def _until_decided(
        self, looks: Timeline, rules: Rules, effects: Floats
    ) -> tuple["Evidence", int]:
        """Add looks until one has a leader and no alarm, and say how many that took."""
        leaders, early_leaders, pairs = self._leaders(looks, rules, effects)
        mismatches, split = self.mismatches(looks, rules)
        is_free = np.cumsum((early_leaders != NO_ARM) & ~mismatches) + self.had_leader > 0
        alarms = mismatches & ~is_free
        decisions = np.flatnonzero((leaders != NO_ARM) & ~alarms)
        look = int(decisions[0]) if len(decisions) else len(looks) - 1

        was_free = np.concatenate([[self.had_leader], is_free[:look]])[:, None]
        checked = looks.checked[: look + 1, 0] * ~was_free
        due = checked.sum(axis=1) @ looks.shares[: look + 1, 0]
        evidence = replace(
            self,
            split=split[look],
            traffic=self.traffic + np.stack([checked.sum(axis=0), due]),
            pairs=pairs,
            alarm=bool(alarms[look]),
            had_leader=bool(is_free[look]),
        )
        if len(decisions):
            winner = int(leaders[look])
            pairs[winner] = self._pair_sums(looks[: look + 1], rules, winner)[-1]
            evidence = replace(evidence, winner=winner, decided_at=float(looks.ends[look]))
        return evidence, look + 1

    def _leaders(
        self, looks: Timeline, rules: Rules, effects: Floats
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """At each look, the arm that has beaten all its rivals, and the one that has beaten all
        those which had joined while another had not. Third come the new `pairs`.
        """
        leaders, early_leaders = np.full((2, len(looks)), NO_ARM)
        pairs, begun = self.pairs.copy(), looks.begun[:, rules.rivals]
        joined = begun.sum(axis=1, keepdims=True)
        for arm in range(len(pairs)):
            sums = self._pair_sums(looks, rules, arm)
            pairs[arm] = sums[-1]
            beaten = sequential.beats(sums, joined, effects)
            beaten[:, arm] = False
            leads = beaten.sum(axis=1) >= np.maximum(joined[:, 0] - 1, 1)
            leaders[leads & begun.all(axis=1)] = early_leaders[leads & ~begun.all(axis=1)] = arm
        return leaders, early_leaders, pairs

    def _watching_the_winner(self, looks: Timeline, rules: Rules, effects: Floats) -> "Evidence":
        shown, hits = looks.impressions[:, rules.rivals], looks.hits[:, rules.rivals]
        its = shown[:, [self.winner]], hits[:, [self.winner]]
        challenges = self.challenges + sequential.rate_log_ratios(shown, hits, *its)
        beaten = sequential.beats(challenges, len(self.pairs), effects)
        pairs = self.pairs.copy()
        pairs[self.winner] = self._pair_sums(looks, rules, self.winner)[-1]
        return replace(
            self,
            pairs=pairs,
            challenges=challenges[-1],
            later_compared=self.later_compared + compare(looks),
            was_beaten=self.was_beaten or bool(beaten.any()),
        )

    def _pair_sums(self, looks: Timeline, rules: Rules, arm: int) -> Floats:
        """[looks, rivals, ratios]: the log likelihood ratios for one arm over each rival."""
        shown, hits = looks.impressions[:, rules.rivals], looks.hits[:, rules.rivals]
        added = sequential.rate_log_ratios(shown[:, [arm]], hits[:, [arm]], shown, hits)
        return np.asarray(self.pairs[arm] + added)
