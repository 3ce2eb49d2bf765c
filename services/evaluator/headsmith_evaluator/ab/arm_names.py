"""What names an arm, and what only stands for traffic that a tool could not place in one."""

from hashlib import sha256

# A name that someone might give to a real arm, such as "none" or "other", is not here. Leaving out
# a real arm could crown a false winner, whereas keeping a false one only raises the alarm.
_PLACEHOLDERS = frozenset(
    {
        # Google Analytics. Amplitude writes the last too.
        "(not set)",
        "(other)",
        "(data not available)",
        "(none)",
        # Readers who saw several arms, in PostHog and in GrowthBook.
        "$multiple",
        "__multiple__",
        # PostHog's breakdowns, as its API and its pages write them.
        "$$_posthog_breakdown_null_$$",
        "$$_posthog_breakdown_other_$$",
        "none (i.e. no value)",
        "other (i.e. all remaining values)",
        # Adobe Analytics.
        "unspecified",
        "low-traffic",
        "(low traffic)",
        # A JavaScript variable that was never set.
        "undefined",
    }
)


def is_placeholder(name: str) -> bool:
    return " ".join(name.casefold().split()) in _PLACEHOLDERS


def arm_id_of(headline: str, image: str) -> str:
    """The id of an arm that an export knows only by what it shows."""
    return sha256(f"{headline}\n{image}".encode()).hexdigest()[:8]


def is_arm(arm_id: str, headline: str, image: str) -> bool:
    """Whether these name an arm. One that has an id of its own may lack its headline."""
    if is_placeholder(headline) and arm_id == arm_id_of(headline, image):
        return False
    return not is_placeholder(arm_id)
