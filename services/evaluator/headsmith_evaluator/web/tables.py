"""The pages' tables as CSV. Each is made from what its page's view returns."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from headsmith_evaluator.ab import findings
from headsmith_evaluator.lessons.document import finding_of
from headsmith_evaluator.reports.phrases import CHANGE_BANDS, OUTCOMES
from headsmith_evaluator.times import timestamp
from headsmith_shared.errors import invalid_setting, shorten

Content = Mapping[str, Any]
Cell = Callable[[Any], Any]  # From one of a table's items to its value in a column.
Columns = dict[str, Cell]

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = (*"=+-@\t\r\n", *"\uff1d\uff0b\uff0d\uff20")


class _Table(NamedTuple):
    """A row for each item. The columns are known even if there is none."""

    items: Callable[[Content], Iterable[Any]]
    columns: Columns


def as_csv(page: str, name: str, content: Content) -> bytes:
    """The table in UTF-8, with the byte order mark by which Excel knows that."""
    if not (table := _TABLES.get(page, {}).get(name)):
        raise invalid_setting(f"this page has no table {shorten(name, 40)!r}")
    # Text is quoted, so that a spreadsheet which splits at semicolons finds no formula inside it.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(table.columns)
    for item in table.items(content):
        row = {column: cell(item) for column, cell in table.columns.items()}
        if "brand" in row:
            row["brand"] = content.get("spellings", {}).get(row["brand"], row["brand"])
        writer.writerow(map(_safe, row.values()))
    return text.getvalue().encode("utf-8-sig")


def _safe(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return "'" + value
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _named(*names: str) -> Columns:
    return {name: attrgetter(name) for name in names}


def _of(part: Cell, columns: Columns) -> Columns:
    """The same columns, for items of which they describe a part."""

    def through(cell: Cell) -> Cell:
        return lambda item: cell(part(item))

    return {name: through(cell) for name, cell in columns.items()}


def _optional(field: str) -> Cell:
    return lambda message: getattr(message, field) if message.HasField(field) else None


def _estimate(name: str, field: str = "") -> Columns:
    def end(which: str) -> Cell:
        return lambda message: getattr(_optional(field or name)(message), which, None)

    return {name: end("value"), f"{name}_low": end("low"), f"{name}_high": end("high")}


def _share(name: str, part: Cell | None = None) -> Columns:
    columns: Columns = {name: attrgetter("count"), **_estimate(f"{name}_share", "rate")}
    return _of(part or attrgetter(name), columns)


def _shares(column: str) -> Columns:
    columns: Columns = {column: attrgetter("group"), **_named("articles")}
    for outcome in OUTCOMES:
        columns |= _share(outcome)
    return columns


def _yes(is_so: bool) -> str:
    return "yes" if is_so else ""


def _time(moment: int) -> str:
    return timestamp(moment).ToJsonString()


def _sides(content: Content) -> Iterable[tuple[Any, str, Any]]:
    for trial in content["picks"].trials:
        yield trial, "candidate", trial.candidate
        yield trial, "current", trial.current


def _of_verdicts(part: str) -> Callable[[Content], Iterable[tuple[str, Any, Any]]]:
    """Each check or example, after its verdict's title and the verdict."""

    def items(content: Content) -> Iterable[tuple[str, Any, Any]]:
        for verdict, document in content["verdicts"]:
            for each in getattr(verdict, part):
                yield document.title, verdict, each

    return items


_FIRST, _SECOND, _THIRD = map(itemgetter, range(3))
_ABOUT_TEST: Columns = {
    **_named("test_id", "article_id", "brand"),
    "latest_period": lambda test: "" if test.undated else test.update_time.ToJsonString(),
    "verdict": lambda test: findings.VERDICTS[findings.kind_of(test)],
    "decided_on": findings.metric_name,
}
_TESTS = _Table(
    itemgetter("tests"),
    {
        **_ABOUT_TEST,
        "leading_headline": attrgetter("leader"),
        "arms": lambda test: len(test.arms),
        "impressions": lambda test: sum(arm.impressions for arm in test.arms),
        "clicks": lambda test: sum(arm.clicks for arm in test.arms),
        **_of(findings.leading_arm, _estimate("lift_to_expect", "shrunk_lift")),
        "more_impressions_needed": _optional("more_impressions"),
        "too_close": lambda test: _yes(test.too_close),
        "expected_loss": _optional("expected_loss"),
        "chosen_arm_id": attrgetter("chosen_arm_id"),
        "began": lambda test: test.start_time.ToJsonString() if test.start_time.seconds else "",
    },
)
_ARM_FIGURES: Columns = {
    "suggested_by": lambda arm: arm.model_version or ("not known" if arm.suggested else ""),
    **_named("impressions", "clicks"),
    "engaged_clicks": _optional("engaged_clicks"),
    "readers": lambda arm: arm.readers or None,
    **_estimate("click_rate"),
    **_named("probability_best"),
    **_estimate("lift_to_expect", "shrunk_lift"),
    "checked": lambda arm: round(arm.checked_impressions),
    "due": lambda arm: round(arm.expected_impressions),
}
_ARMS = _Table(
    lambda content: ((test, arm) for test in content["tests"] for arm in test.arms),
    {
        **_of(_FIRST, _ABOUT_TEST),
        **_of(_SECOND, _named("arm_id", "headline", "image")),
        "won": lambda pair: _yes(pair[1].arm_id == pair[0].winner_arm_id),
        **_of(_SECOND, _ARM_FIGURES),
    },
)
_PICK: Columns = {
    "time": lambda pick: _time(pick.picked_at),
    **_named("brand", "slot", "model_version", "outcome", "position", "shown", "headline"),
}
_DASHBOARD = {
    "days": _Table(lambda content: content["picks"].by_day, _shares("day")),
    "models": _Table(lambda content: content["picks"].by_model_version, _shares("model")),
    "slots": _Table(lambda content: content["picks"].by_slot, _shares("slot")),
    "brands": _Table(lambda content: content["picks"].by_brand, _shares("brand")),
    "trials": _Table(
        _sides,
        {
            **_of(_FIRST, _named("last_day")),
            "role": _SECOND,
            **_of(_THIRD, _shares("model")),
            **_of(_FIRST, _estimate("used_difference")),
        },
    ),
    "positions": _Table(
        lambda content: content["picks"].by_position,
        _named("position", "shown") | _share("used") | _share("as_offered") | _share("edited"),
    ),
    "changes": _Table(
        lambda content: zip(CHANGE_BANDS, content["picks"].overall.change_bands, strict=True),
        {"characters_changed": _FIRST, **_share("headlines", _SECOND)},
    ),
    "picks": _Table(itemgetter("latest_picks"), {**_of(_SECOND, _PICK), "article_id": _FIRST}),
    "lifts": _Table(
        lambda content: content["summary"].lifts,
        {
            "model": attrgetter("model_version"),
            **_named("tests"),
            **_estimate("lift"),
            "decided_on": findings.metric_name,
        },
    ),
}
_LESSONS = _Table(
    lambda content: content["report"].lessons,
    {**_named("trait", "tests"), **_estimate("lift"), "finding": finding_of},
)
_CAUSES = _Table(
    itemgetter("causes"),
    {
        "cause": attrgetter("example"),
        **_named("events", "latest_number"),
        "latest_time": lambda cause: _time(cause.latest_time),
        "what_to_do": attrgetter("advice"),
    },
)
_VERSIONS = _Table(
    lambda content: content["overview"].versions,
    {
        "version": attrgetter("version.id"),
        "added": lambda each: each.version.added.isoformat(),
        **_named("role", "size", "origin", "loss", "verdict"),
    },
)
_CHECK: Columns = {
    "Measure": attrgetter("name"),
    "Gate": attrgetter("result"),
    "Articles": attrgetter("articles"),
    "Current": attrgetter("current"),
    "New": attrgetter("challenger"),
    "Difference": attrgetter("difference.value"),
    "Difference low": attrgetter("difference.low"),
    "Difference high": attrgetter("difference.high"),
}
_EXAMPLE: Columns = {
    "published": attrgetter("published"),
    "current": lambda each: "".join(each.current[:1]),
    "new": lambda each: "".join(each.challenger[:1]),
}
_TABLES = {
    "dashboard": _DASHBOARD,
    "tests": {"tests": _TESTS, "arms": _ARMS},
    "test": {"arms": _ARMS},
    "lessons": {"lessons": _LESSONS},
    "set_aside": {"causes": _CAUSES},
    "models": {
        "served": _Table(itemgetter("served"), _named("brand", "current", "candidate", "share")),
        "versions": _VERSIONS,
    },
    "model": {
        "checks": _Table(
            _of_verdicts("checks"),
            {
                "verdict": _FIRST,
                "Brand": lambda each: each[2].brand or each[1].brand or "All",
                **_of(_THIRD, _CHECK),
            },
        ),
        "examples": _Table(_of_verdicts("examples"), {"verdict": _FIRST, **_of(_THIRD, _EXAMPLE)}),
    },
}
