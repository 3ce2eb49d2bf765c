import pytest

from headsmith_shared.readers.files import parse_and_clean, read_records
from headsmith_shared.readers.options import ReadOptions


@pytest.fixture
def read(tmp_path):
    """Reads this content as a file. Its name gives no hint of the format unless one is passed."""

    def read(content, name="file", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(
            map(parse_and_clean, read_records(str(tmp_path / name), ReadOptions(**options)))
        )

    return read


@pytest.fixture
def outline(read):
    """Each entry as its body, or as "line: cause"."""

    def outline(*arguments, **options):
        return [
            f"{entry.place.rpartition('/')[2].rpartition(':')[2]}: {entry.cause}"
            if hasattr(entry, "cause")
            else entry.article.body
            for entry in read(*arguments, **options)
        ]

    return outline
