"""Files and programs that tests need from outside themselves."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/article.txt"
ARTICLE = EXAMPLE.read_text(encoding="utf-8").strip()


def real_data(name):
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip("the real articles are not part of the repository")
    return path


def program(name):
    return shutil.which(name) or missing(name)


def missing(name):
    give_up = pytest.fail if os.environ.get("REQUIRE_TEST_PROGRAMS") else pytest.skip
    return give_up(f"{name} is not installed")
