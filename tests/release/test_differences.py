import pytest

from tests.release.differences import covers, differences, expanded, faults

WAS = {"tests": [{"test_id": "t0", "lift": 0.5}, {"test_id": "t4", "lift": 0.2}], "count": 2}


def places(now):
    return [each.place for each in differences(WAS, now, "r/p")]


def test_a_new_key_and_a_rounding_are_no_difference():
    tests = [{"test_id": "t0", "lift": 0.50001, "leader": "a"}, WAS["tests"][1]]
    assert places(WAS | {"tests": tests, "more": 1}) == []


def test_an_item_that_comes_or_goes_leaves_the_others_pinned():
    tests = [{"test_id": "t4", "lift": 0.3}, {"test_id": "t9", "lift": 0.5}]
    assert places({"tests": tests}) == [
        "r/p/tests/t0",
        "r/p/tests/t4/lift",
        "r/p/tests/t9",
        "r/p/count",
    ]


def test_their_order_and_their_number_are_pinned_too():
    assert places(WAS | {"tests": WAS["tests"][::-1]}) == ["r/p/tests/order"]
    assert places(WAS | {"tests": WAS["tests"] + WAS["tests"][:1]}) == ["r/p/tests/2"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("r/p/tests/t4/lift", True),
        ("r/p/tests/t4", True),
        ("r/p/tests/*/lift", True),
        ("r/p/*/lift", False),
        ("r/p/tests/t", False),
        ("r/p/tests/t4/lift/value", False),
    ],
)
def test_a_pattern_covers_its_place_and_all_within_it(pattern, expected):
    assert covers(pattern, "r/p/tests/t4/lift") == expected


def test_each_alternative_of_a_listed_break_must_differ_and_nothing_else_may():
    now = {"tests": [{"test_id": "t0", "lift": 0.1}, WAS["tests"][1]], "count": 3}
    assert faults(list(differences(WAS, now, "r/p")), expanded("r/p/tests/{t0,t4}/lift")) == [
        "r/p/count was 2 and is 3",
        "r/p/tests/t4/lift is listed in breaks.py, but does not differ",
    ]
