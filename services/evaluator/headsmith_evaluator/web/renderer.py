"""The templates, and the arithmetic of their charts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode

from google.protobuf.timestamp_pb2 import Timestamp

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab import findings
from headsmith_evaluator.lessons import document as lessons
from headsmith_evaluator.reports import phrases
from headsmith_evaluator.reports.page import template_environment
from headsmith_evaluator.retraining.document import verdict_line
from headsmith_evaluator.times import timestamp
from headsmith_shared.rpc.grants import Grant

_FILTERS = ("q", "article", "brand", "since", "until", "slot", "verdict", "sort")


@dataclass(frozen=True)
class Axis:
    """A chart's axis, which runs between two round numbers and includes 0."""

    low: float
    high: float

    @classmethod
    def around(cls, estimates: Iterable[pb.Estimate]) -> "Axis":
        ends = [0, 0.001, *(end for each in estimates for end in (each.low, each.high))]
        step = 10 ** math.floor(math.log10(max(ends) - min(ends))) / 2
        return cls(math.floor(min(ends) / step) * step, math.ceil(max(ends) / step) * step)

    def at(self, value: float) -> str:
        return f"{(value - self.low) / (self.high - self.low):.2%}"


def _link(path: str, filters: Mapping[str, str], **changes: object) -> str:
    """An address that keeps the visitor's filters. An empty change removes one."""
    encoded = urlencode({name: value for name, value in {**filters, **changes}.items() if value})
    return f"{path}?{encoded}" if encoded else path


def _test_link(test: pb.TestReport, filters: Mapping[str, str], **more: str) -> str:
    """The address of a test's page. It names the brand even if that is none."""
    return "/test?" + urlencode({**filters, "id": test.test_id, "of": test.brand, **more})


def _moment(time: Timestamp | int | datetime) -> str:
    if not isinstance(time, datetime):
        time = (timestamp(time) if isinstance(time, int) else time).ToDatetime()
    return f"{time:%Y-%m-%d %H:%M} UTC"


def _with_offsets(by_day: list[pb.PickShares]) -> list[tuple[int, pb.PickShares]]:
    """Each day with its offset from the first, so that empty days leave gaps."""
    days = [(date.fromisoformat(each.group).toordinal(), each) for each in by_day]
    return [(day - days[0][0], each) for day, each in days]


_templates = template_environment("headsmith_evaluator.web", "templates")
_templates.globals |= {
    "phrases": phrases,
    "findings": findings,
    "lessons": lessons,
    "verdict_line": verdict_line,
    "link": _link,
    "test_link": _test_link,
    "Axis": Axis,
    "with_offsets": _with_offsets,
}
_templates.globals |= {"grant": Grant(), "owner": "", "is_open": False}
_templates.filters |= {
    "percent": phrases.percent,
    "interval": phrases.interval,
    "number": "{:,.0f}".format,
    "width": "{:.2%}".format,
    "moment": _moment,
}


def compile_templates() -> None:
    """Compile every template now, so that the first visitor need not wait for that."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(page: str, /, query: Mapping[str, str] | None = None, **content: Any) -> str:
    kept = {name: value for name in _FILTERS if (value := (query or {}).get(name, "").strip())}
    return _templates.get_template(f"{page}.html").render(content, current=page, kept=kept)
