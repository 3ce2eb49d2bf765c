"""The templates, and the arithmetic of their charts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode

from google.protobuf.timestamp_pb2 import Timestamp

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.reports import phrases
from headsmith_evaluator.reports.page import template_environment
from headsmith_evaluator.times import timestamp
from headsmith_shared.rpc.grants import Grant

_MAX_DAYS = 90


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


def _link(path: str, wanted: pb.Filter | None = None, **query: object) -> str:
    fields = {field.name: value for field, value in wanted.ListFields()} if wanted else {}
    encoded = urlencode(fields | {name: value for name, value in query.items() if value})
    return f"{path}?{encoded}" if encoded else path


def _moment(time: Timestamp | int | datetime) -> str:
    if not isinstance(time, datetime):
        time = (timestamp(time) if isinstance(time, int) else time).ToDatetime()
    return f"{time:%Y-%m-%d %H:%M} UTC"


def _last_days(by_day: list[pb.PickShares]) -> list[tuple[int, pb.PickShares]]:
    """The latest days, each with its offset from the first, so that empty days leave gaps."""
    days = [(date.fromisoformat(each.group).toordinal(), each) for each in by_day]
    days = [(day, each) for day, each in days if day > days[-1][0] - _MAX_DAYS]
    return [(day - days[0][0], each) for day, each in days]


_templates = template_environment("headsmith_evaluator.web", "templates")
_templates.globals |= {"phrases": phrases, "link": _link, "Axis": Axis, "last_days": _last_days}
_templates.globals |= {"grant": Grant(), "is_signed_in": False, "is_open": False}
_templates.filters |= {
    "percent": phrases.percent,
    "interval": phrases.interval,
    "chance": phrases.chance,
    "number": "{:,.0f}".format,
    "width": "{:.2%}".format,
    "moment": _moment,
}


def compile_templates() -> None:
    """Compile every template now, so that the first visitor need not wait for that."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(page: str, /, **content: Any) -> str:
    return _templates.get_template(f"{page}.html").render(content, current=page)
