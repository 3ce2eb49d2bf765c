"""Shares and lifts in words, for the pages and the terminal alike."""

from headsmith.v1 import evaluator_pb2 as pb

OUTCOMES = {
    "as_offered": "Used as offered",
    "edited": "Edited",
    "rejected": "Rejected",
    "unreported": "Never reported",
}
CHANGE_BANDS = ("Under 10%", "10% to 25%", "25% to 50%", "Half or more")


def size_text(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def percent(share: float, digits: int = 0, signed: bool = False) -> str:
    sign = "+" if signed else ""
    return f"{share:{sign}z,.{digits}%}".replace("-", "−")


def interval(estimate: pb.Estimate, digits: int = 0, signed: bool = False) -> str:
    return " to ".join(percent(end, digits, signed) for end in (estimate.low, estimate.high))


def trial_finding(trial: pb.TrialReport) -> str:
    if not trial.HasField("used_difference"):
        return "One of the two has had no article yet."
    gap = trial.used_difference
    finding = "more often" if gap.low > 0 else "less often" if gap.high < 0 else "about as often"
    points = f"{100 * gap.value:+z.0f} points ({100 * gap.low:+z.0f} to {100 * gap.high:+z.0f})"
    doubt = ", as far as can be told yet" if gap.low <= 0 <= gap.high else ""
    return f"Editors use the suggestions of {trial.candidate.group} {finding}{doubt}: {points}."


def listed(items: list[str]) -> str:
    """As in "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
