"""Warnings that point at a span of a headline."""

from headsmith.v1 import generator_pb2 as pb


def warning(
    kind: "pb.WarningKind.ValueType", headline: str, start: int, end: int, message: str
) -> pb.Warning:
    """A warning about `headline[start:end]`, for which {} in the message stands."""
    text = headline[start:end]
    return pb.Warning(
        kind=kind, text=text, start=start, end=end, message=message.replace("{}", text, 1)
    )
