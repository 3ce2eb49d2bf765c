"""The one error type that Headsmith reports, in a process and across the wire."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # headsmith-client has this module, but not pydantic.
    from pydantic import ValidationError


class Reason(StrEnum):
    """Why something failed. These are the `ErrorInfo` reasons of the API, so they never change."""

    EMPTY_ARTICLE = "EMPTY_ARTICLE"
    ARTICLE_TOO_LARGE = "ARTICLE_TOO_LARGE"
    NOT_TEXT = "NOT_TEXT"
    UNSUPPORTED_LANGUAGE = "UNSUPPORTED_LANGUAGE"
    INVALID_SETTING = "INVALID_SETTING"
    IMPOSSIBLE_RULES = "IMPOSSIBLE_RULES"
    MALFORMED_REQUEST = "MALFORMED_REQUEST"
    UNREADABLE_FILE = "UNREADABLE_FILE"
    UNKNOWN_MODEL = "UNKNOWN_MODEL"
    UNUSABLE_MODEL = "UNUSABLE_MODEL"
    PORT_UNAVAILABLE = "PORT_UNAVAILABLE"
    BAD_TOKEN = "BAD_TOKEN"
    FOREIGN_REQUEST = "FOREIGN_REQUEST"
    NOT_ALLOWED = "NOT_ALLOWED"
    UNKNOWN_ROUTE = "UNKNOWN_ROUTE"
    UNKNOWN_TEST = "UNKNOWN_TEST"
    AMBIGUOUS_ID = "AMBIGUOUS_ID"
    DATABASE_UNAVAILABLE = "DATABASE_UNAVAILABLE"
    OVERLOADED = "OVERLOADED"
    DEADLINE_EXCEEDED = "DEADLINE_EXCEEDED"
    NOT_SERVING = "NOT_SERVING"
    ENGINE_FAILED = "ENGINE_FAILED"
    WRITER_FAILED = "WRITER_FAILED"
    INTERNAL = "INTERNAL"


# Every other reason is the caller's mistake: INVALID_ARGUMENT.
_CODES: dict[str, str] = {
    Reason.BAD_TOKEN: "UNAUTHENTICATED",
    Reason.FOREIGN_REQUEST: "PERMISSION_DENIED",
    Reason.NOT_ALLOWED: "PERMISSION_DENIED",
    Reason.UNKNOWN_ROUTE: "NOT_FOUND",
    Reason.UNKNOWN_TEST: "NOT_FOUND",
    Reason.DATABASE_UNAVAILABLE: "UNAVAILABLE",
    Reason.OVERLOADED: "RESOURCE_EXHAUSTED",
    Reason.DEADLINE_EXCEEDED: "DEADLINE_EXCEEDED",
    Reason.NOT_SERVING: "UNAVAILABLE",
    Reason.ENGINE_FAILED: "UNAVAILABLE",
    Reason.WRITER_FAILED: "UNAVAILABLE",
    Reason.INTERNAL: "INTERNAL",
}


class HeadsmithError(Exception):
    """A failure with a message for people, a stable `reason` and a canonical gRPC `code` name."""

    def __init__(self, reason: str, message: str, code: str | None = None) -> None:
        super().__init__(reason, message, code)
        self.reason = reason
        self.message = message
        self.code = code or _CODES.get(reason, "INVALID_ARGUMENT")

    def __str__(self) -> str:
        return self.message


def invalid_setting(message: str) -> HeadsmithError:
    return HeadsmithError(Reason.INVALID_SETTING, message)


@contextmanager
def validating(prefix: str = "") -> Iterator[None]:
    """Turn pydantic's error into an invalid setting that names the first fault."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        raise invalid_setting(prefix + first_problem(error)) from None


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional library into advice on installing its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"In Headsmith's folder, run: pip install '.[{extra}]'"
        raise invalid_setting(f"{error.name} is not installed. {advice}") from None


def unreadable(place: object, cause: object) -> HeadsmithError:
    return HeadsmithError(Reason.UNREADABLE_FILE, f"{place}: {cause}")


def shorten(cause: object, limit: int = 200) -> str:
    """Someone else's message on one short line, since it may quote any amount of the input."""
    text = " ".join(str(cause).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def first_problem(error: "ValidationError") -> str:
    """The first fault that pydantic found, as "field: cause"."""
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    field = ".".join(map(str, problem["loc"]))
    return shorten(f"{field}: {cause}" if field else cause)
