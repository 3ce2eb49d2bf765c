"""The database keeps times as microseconds since 1970, and days in UTC."""

import time
from datetime import date, timedelta

from google.protobuf.timestamp_pb2 import Timestamp

DAY = 86_400_000_000
_EPOCH = date(1970, 1, 1)


def now() -> int:
    return time.time_ns() // 1000


def microseconds(moment: Timestamp) -> int:
    return moment.seconds * 1_000_000 + moment.nanos // 1000


def timestamp(moment: int) -> Timestamp:
    return Timestamp(seconds=moment // 1_000_000, nanos=moment % 1_000_000 * 1000)


def day_of(moment: Timestamp) -> date:
    return _EPOCH + timedelta(moment.seconds // 86_400)
