"""What every command does with the terminal. Results go to stdout, and all else to stderr."""

import json
import re
import shutil
import sys
import textwrap

from headsmith_shared.errors import HeadsmithError

BAD_INPUT = 2
FAILED = 1


def printable(text: str) -> str:
    """Put text on one line, without control characters that a terminal would act on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", text)


def hanging(mark: str, text: str) -> list[str]:
    """The text after its mark, such as "1. ". A terminal gets it wrapped, and a pipe one line."""
    if not sys.stdout.isatty():
        return [mark + text]
    return textwrap.wrap(
        text,
        shutil.get_terminal_size().columns,
        initial_indent=mark,
        subsequent_indent=" " * len(mark),
        break_long_words=False,
        break_on_hyphens=False,
    ) or [mark]


def print_json(content: object) -> None:
    print(json.dumps(content, ensure_ascii=False))


def report(message: str) -> None:
    print(f"headsmith: {printable(message)}", file=sys.stderr)


def exit_code(error: HeadsmithError) -> int:
    return BAD_INPUT if error.code in ("INVALID_ARGUMENT", "UNAUTHENTICATED") else FAILED
