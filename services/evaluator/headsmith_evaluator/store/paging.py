"""Keeping a page of results under the 4 MiB that a gRPC client accepts by default."""

from collections.abc import Iterable
from typing import TypeVar

from google.protobuf.message import Message

PAGE_BYTES = 3 * 1024 * 1024

Item = TypeVar("Item", bound=Message)


def first_page(items: Iterable[Item]) -> list[Item]:
    """As many of the first items as fit, and at least one."""
    page, size = list[Item](), 0
    for item in items:
        if (size := size + item.ByteSize()) > PAGE_BYTES and page:
            break
        page.append(item)
    return page
