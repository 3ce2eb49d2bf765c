"""Where an answer differs from the one that a release gave.

A place is RELEASE/PROBE and then the keys that lead to a value, as in
ebb2404/sqlite/reports/tests/t0/verdict. In a list, an item goes by its ids, or else by its index.
"""

import re
from typing import NamedTuple

import pytest

_IDS = ("test_id", "arm_id", "id", "article_id", "chooser", "slot")


class Difference(NamedTuple):
    place: str
    change: str


def differences(was, now, place):
    """A later release may add keys, and another CPU may round differently."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key, value in was.items():
            if key in now:
                yield from differences(value, now[key], f"{place}/{key}")
            else:
                yield Difference(f"{place}/{key}", "is gone")
    elif isinstance(was, list) and isinstance(now, list):
        yield from _list_differences(was, now, place)
    elif now != (pytest.approx(was, rel=1e-3, abs=1e-5) if isinstance(was, float) else was):
        yield Difference(place, f"was {was!r} and is {now!r}")


def _list_differences(was, now, place):
    """Items are matched by their ids, so that one which comes or goes leaves the rest pinned."""
    keys = _identifying_keys(was, now)
    old, new = _by_name(was, keys), _by_name(now, keys)
    yield from differences(old, new, place)
    for name, item in new.items():
        if name not in old:
            yield Difference(f"{place}/{name}", f"is new: {item!r}")
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield Difference(f"{place}/order", f"was {list(old)} and is {list(new)}")


def _identifying_keys(was, now):
    """The ids that the old items have, if they tell the items of each list apart."""
    if not was or not all(isinstance(each, dict) for each in was + now):
        return []
    keys = [key for key in _IDS if any(key in each for each in was)]
    if all(len(_by_name(items, keys)) == len(items) for items in (was, now)):
        return keys
    return []


def _by_name(items, keys):
    if not keys:
        return {str(index): item for index, item in enumerate(items)}
    return {"+".join(str(item[key]) for key in keys if item.get(key)): item for item in items}


def expanded(pattern):
    """The patterns that one with {alternatives,in braces} stands for."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return [each for word in braces[1].split(",") for each in expanded(before + word + after)]


def covers(pattern, place):
    """A pattern covers its place and all within it. A * stands for any text without a slash."""
    parts = map(re.escape, pattern.split("*"))
    return bool(re.fullmatch("[^/]*".join(parts) + "(/.*)?", place))


def faults(found, intended):
    """The differences that no pattern covers, and the patterns that cover no difference."""
    lines = []
    for place, change in found:
        if not any(covers(pattern, place) for pattern in intended):
            lines.append(f"{place} {change}")
    for pattern in intended:
        if not any(covers(pattern, each.place) for each in found):
            lines.append(f"{pattern} is listed in breaks.py, but does not differ")
    return lines
