"""The pages' tables as CSV. Each is made from what its page's view returns."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab import findings
from headsmith_evaluator.reports.phrases import CHANGE_BANDS, OUTCOMES
from headsmith_evaluator.times import timestamp
from headsmith_shared.errors import invalid_setting, shorten

Content = Mapping[str, Any]
Row = dict[str, Any]

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = (*"=+-@\t\r\n", *"\uff1d\uff0b\uff0d\uff20")


def as_csv(page: str, table: str, content: Content) -> bytes:
    """The table in UTF-8, with the byte order mark by which Excel knows that."""
    if table not in _TABLES.get(page, {}):
        raise invalid_setting(f"this page has no table {shorten(table, 40)!r}")
    rows, text = list(_TABLES[page][table](content)), io.StringIO()
    # Text is quoted, so that a spreadsheet which splits at semicolons finds no formula inside it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([row.keys() for row in rows[:1]] + [map(_cell, row.values()) for row in rows])
    return text.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return "'" + value
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _optional(message: Any, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None


def _estimate(name: str, message: Any, field: str = "") -> Row:
    found = _optional(message, field or name)
    ends = (found.value, found.low, found.high) if found else (None,) * 3
    return dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))


def _brand(content: Content, key: str) -> str:
    return str(content["spellings"].get(key, key))


def _about(test: pb.TestReport, content: Content) -> Row:
    return {
        "test_id": test.test_id,
        "article_id": test.article_id,
        "brand": _brand(content, test.brand),
        "latest_period": "" if test.undated else test.update_time.ToJsonString(),
        "verdict": findings.VERDICTS[findings.kind_of(test)],
        "decided_on": findings.metric_name(test),
    }


def _tests(content: Content) -> Iterable[Row]:
    for test in content["tests"]:
        leader = findings.leading_arm(test)
        yield _about(test, content) | {
            "leading_headline": leader.headline,
            "arms": len(test.arms),
            "impressions": sum(arm.impressions for arm in test.arms),
            "clicks": sum(arm.clicks for arm in test.arms),
            **_estimate("lift_to_expect", leader, "shrunk_lift"),
            "more_impressions_needed": _optional(test, "more_impressions"),
            "too_close": "yes" * test.too_close,
        }


def _arms(content: Content) -> Iterable[Row]:
    for test in content["tests"]:
        for arm in test.arms:
            yield _about(test, content) | {
                **{name: getattr(arm, name) for name in ("arm_id", "headline", "image")},
                "won": "yes" * (arm.arm_id == test.winner_arm_id),
                "suggested_by": arm.model_version or "not known" * arm.suggested,
                "impressions": arm.impressions,
                "clicks": arm.clicks,
                "engaged_clicks": _optional(arm, "engaged_clicks"),
                "readers": arm.readers or None,
                **_estimate("click_rate", arm),
                "probability_best": arm.probability_best,
                **_estimate("lift_to_expect", arm, "shrunk_lift"),
                "checked": round(arm.checked_impressions),
                "due": round(arm.expected_impressions),
            }


def _share(name: str, share: pb.Share) -> Row:
    return {name: share.count} | _estimate(f"{name}_share", share, "rate")


def _shares(column: str, groups: Iterable[pb.PickShares]) -> Iterable[Row]:
    for group in groups:
        row = {column: group.group, "articles": group.articles}
        for outcome in OUTCOMES:
            row |= _share(outcome, getattr(group, outcome))
        yield row


def _brands(content: Content) -> Iterable[Row]:
    for row in _shares("brand", content["picks"].by_brand):
        yield row | {"brand": _brand(content, row["brand"])}


def _trials(content: Content) -> Iterable[Row]:
    for trial in content["picks"].trials:
        sides = _shares("model", [trial.candidate, trial.current])
        for role, row in zip(("candidate", "current"), sides, strict=True):
            about = {"last_day": trial.last_day, "role": role}
            yield about | row | _estimate("used_difference", trial)


def _positions(content: Content) -> Iterable[Row]:
    for each in content["picks"].by_position:
        row = {"position": each.position, "shown": each.shown} | _share("used", each.used)
        yield row | _share("as_offered", each.as_offered) | _share("edited", each.edited)


def _changes(content: Content) -> Iterable[Row]:
    for band, share in zip(CHANGE_BANDS, content["picks"].overall.change_bands, strict=True):
        yield {"characters_changed": band} | _share("headlines", share)


def _picks(content: Content) -> Iterable[Row]:
    for pick in content["latest_picks"]:
        names = ("slot", "model_version", "outcome", "position", "shown", "headline")
        about = {
            "time": timestamp(pick.picked_at).ToJsonString(),
            "brand": _brand(content, pick.brand),
        }
        yield about | {name: getattr(pick, name) for name in names}


def _lifts(content: Content) -> Iterable[Row]:
    for each in content["summary"].lifts:
        row = {"model": each.model_version, "tests": each.tests} | _estimate("lift", each)
        yield row | {"decided_on": findings.metric_name(each)}


def _causes(content: Content) -> Iterable[Row]:
    for each in content["causes"]:
        yield {
            "cause": each.example,
            "events": each.events,
            "latest_number": each.latest_number,
            "latest_time": timestamp(each.latest_time).ToJsonString(),
            "what_to_do": each.advice,
        }


def _served(content: Content) -> Iterable[Row]:
    for each in content["served"]:
        yield {name: getattr(each, name) for name in ("brand", "current", "candidate", "share")}


def _versions(content: Content) -> Iterable[Row]:
    for each in content["versions"]:
        about = {"version": each.version.id, "added": each.version.added.isoformat()}
        yield about | {
            name: getattr(each, name) for name in ("role", "size", "origin", "loss", "verdict")
        }


def _checks(content: Content) -> Iterable[Row]:
    for _, document in content["verdicts"]:
        table = document.blocks[0]
        for row in table.rows:
            cells = [each if isinstance(each, str) else each.value for each in row]
            [interval] = [table.parts(each)[1] for each in row if not isinstance(each, str)][
                -1:
            ] or [""]
            named = dict(zip(table.columns, cells, strict=True))
            yield {"verdict": document.title} | named | {"interval": interval}


def _examples(content: Content) -> Iterable[Row]:
    for verdict, document in content["verdicts"]:
        for each in verdict.examples:
            firsts = {"current": each.current[:1], "new": each.challenger[:1]}
            about = {"verdict": document.title, "published": each.published}
            yield about | {name: "".join(first) for name, first in firsts.items()}


_TABLES: dict[str, dict[str, Callable[[Content], Iterable[Row]]]] = {
    "dashboard": {
        "days": lambda content: _shares("day", content["picks"].by_day),
        "models": lambda content: _shares("model", content["picks"].by_model_version),
        "slots": lambda content: _shares("slot", content["picks"].by_slot),
        "brands": _brands,
        "trials": _trials,
        "positions": _positions,
        "changes": _changes,
        "picks": _picks,
        "lifts": _lifts,
    },
    "tests": {"tests": _tests, "arms": _arms},
    "test": {"arms": _arms},
    "set_aside": {"causes": _causes},
    "models": {"served": _served, "versions": _versions},
    "model": {"checks": _checks, "examples": _examples},
}
