"""The report on picks, from each day's tallies."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import TypeVar

from scipy.special import stdtrit

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.picks.outcomes import CHANGE_BANDS, MILLIONTHS, Outcome
from headsmith_evaluator.stats.rates import running_difference, wilson
from headsmith_shared.text.article import MAIN_SLOT

COUNTED = (Outcome.AS_OFFERED, Outcome.EDITED, Outcome.REJECTED, Outcome.UNREPORTED)

Tally = Counter[str]
Row = tuple[date, str, str, dict[str, int], str]  # Day, brand, model version, tally and slot.
Group = TypeVar("Group")


def pick_report(rows: Sequence[Row], days: int | None = None) -> pb.GetPickReportResponse:
    """Build the report. If `days` is given, `by_day` has only that many of the latest days."""
    listed = set(sorted({day for day, *_ in rows}, reverse=True)[:days])
    by_day = _sums((day.isoformat(), tally) for day, _, _, tally, _ in rows if day in listed)
    sums = _sums(((brand, version, slot), tally) for _, brand, version, tally, slot in rows)
    by_brand, by_version, by_slot = (
        _sums((key[at], tally) for key, tally in sums.items()) for at in range(3)
    )
    if MAIN_SLOT in by_slot and "" in by_slot:  # They are one slot.
        by_slot[MAIN_SLOT] += by_slot.pop("")
    overall = sum(by_version.values(), Tally())
    return pb.GetPickReportResponse(
        overall=_shares("", overall),
        by_model_version=sorted(_groups(by_version), key=lambda each: -each.articles),
        by_brand=sorted(_groups(by_brand), key=lambda each: -each.articles),
        by_slot=sorted(_groups(by_slot), key=lambda each: -each.articles),
        by_day=_groups(by_day),
        by_position=_positions(overall),
        picks_without_generation=overall[Outcome.WITHOUT_GENERATION],
        trials=_trials(rows),
        articles_with_versions=overall[Outcome.VERSION_TAKEN] + overall[Outcome.VERSION_NOT_TAKEN],
        versions_taken=overall[Outcome.VERSION_TAKEN],
    )


def _trials(rows: Sequence[Row]) -> list[pb.TrialReport]:
    """Compare the two models of each canary trial, from the tallies that name a rival."""
    sides = defaultdict[tuple[str, str], dict[str, Tally]](lambda: defaultdict(Tally))
    last_days: dict[tuple[str, str], date] = {}
    for day, _, version, tally, _ in rows:
        for key in (key for key in tally if " " in key):
            role, _, rest = key.partition(" ")
            rival, _, name = rest.rpartition(" ")
            pair = (rival, version) if role == "current" else (version, rival)
            sides[pair][version][name] += tally[key]
            last_days[pair] = max(day, last_days.get(pair, day))
    return [
        _trial(day, *(_shares(version, sides[pair][version]) for version in pair))
        for day, pair in sorted(zip(last_days.values(), last_days, strict=True), reverse=True)
    ]


def _trial(last_day: date, current: pb.PickShares, candidate: pb.PickShares) -> pb.TrialReport:
    report = pb.TrialReport(current=current, candidate=candidate, last_day=last_day.isoformat())
    if current.articles and candidate.articles:
        used = [
            ((each.as_offered.count + each.edited.count) / each.articles, each.articles)
            for each in (candidate, current)
        ]
        report.used_difference.CopyFrom(running_difference(*used).message())
    return report


def _sums(tallies: Iterable[tuple[Group, Mapping[str, int]]]) -> dict[Group, Tally]:
    sums = defaultdict[Group, dict[str, int]](lambda: defaultdict(int))
    for group, tally in tallies:
        total = sums[group]
        for name, count in tally.items():
            total[name] += count
    return {group: Tally(total) for group, total in sums.items()}


def _groups(tallies: dict[str, Tally]) -> list[pb.PickShares]:
    groups = (_shares(name, tally) for name, tally in sorted(tallies.items()))
    return [group for group in groups if group.articles]


def _shares(group: str, tally: Tally) -> pb.PickShares:
    articles, edited = sum(tally[outcome] for outcome in COUNTED), tally[Outcome.EDITED]
    as_offered, changed, rejected, unreported = (_share(tally[each], articles) for each in COUNTED)
    return pb.PickShares(
        group=group,
        articles=articles,
        as_offered=as_offered,
        edited=changed,
        rejected=rejected,
        unreported=unreported,
        mean_change=_mean_change(tally) if edited else None,
        change_bands=[_share(tally[f"band.{n}"], edited) for n in range(len(CHANGE_BANDS) + 1)],
    )


def _mean_change(tally: Tally) -> pb.Estimate:
    """The mean edit distance of the edited headlines, with Student's t interval."""
    edited = tally[Outcome.EDITED]
    mean, margin = tally["change"] / edited / MILLIONTHS, 1.0
    if edited > 1:
        squares = (edited * tally["change_squared"] - tally["change"] ** 2) / edited
        error = math.sqrt(squares / (edited - 1) / edited) / MILLIONTHS
        margin = stdtrit(edited - 1, 0.975) * error
    return pb.Estimate(value=mean, low=max(0, mean - margin), high=min(1, mean + margin))


def _positions(tally: Tally) -> list[pb.PositionShares]:
    lengths = {int(key[6:]): count for key, count in tally.items() if key.startswith("shown.")}
    positions = []
    for position in range(1, max(lengths, default=0) + 1):
        shown = sum(count for length, count in lengths.items() if length >= position)
        as_offered, edited = (tally[f"{each}.{position}"] for each in COUNTED[:2])
        positions.append(
            pb.PositionShares(
                position=position,
                shown=shown,
                as_offered=_share(as_offered, shown),
                edited=_share(edited, shown),
                used=_share(as_offered + edited, shown),
            )
        )
    return positions


def _share(count: int, whole: int) -> pb.Share:
    return pb.Share(count=count, rate=wilson(count / whole, whole).message() if whole else None)
