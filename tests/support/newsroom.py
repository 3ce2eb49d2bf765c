"""Invented articles, and helpers that fill in a study's workbooks with synthetic ratings."""

import json
import random
import re
import subprocess

import openpyxl

from headsmith_shared.text.article import Article
from tests.support.places import ARTICLE, program

TOWNS = "Ashby Brent Corby Derby Esher Frome Goole Hove Ilkley Jarrow Kendal Leek".split()


def articles(count=6):
    return [
        Article(
            id=f"a-{number}",
            brand=("Harbour Post", "Valley Courier")[number % 2],
            title=f"{town} council closes old bridge",
            body=f"{town} council voted on Monday to close the old bridge. Its cables have rusted. "
            f"A ferry will run from {town} until the repairs are done.",
        )
        for number, town in enumerate(TOWNS[:count])
    ]


def write_articles(path, items):
    fields = ("id", "brand", "title", "body")
    path.write_text("".join(json.dumps({n: getattr(a, n) for n in fields}) + "\n" for a in items))
    return path


def fill_in(path, marks_for):
    """`marks_for(position, headline)` gives what is typed into a row, from Language on."""
    workbook = openpyxl.load_workbook(path)
    rows = [row for row in workbook["Ratings"].iter_rows(min_row=2) if row[2].value]
    for position, row in enumerate(rows):
        for cell, mark in zip(row[3:], marks_for(position, row[2].value), strict=False):
            cell.value = mark
    workbook.save(path)


def through_libreoffice(path, kind, folder):
    profile = f"-env:UserInstallation={(folder.parent / 'profile').as_uri()}"
    command = [program("soffice"), profile, "--headless", "--convert-to", kind, "--outdir", folder]
    subprocess.run([*command, path], check=True, capture_output=True, timeout=180)
    [converted] = folder.iterdir()
    return converted


HOUSE_HEADLINES = (
    "The bridge will close",
    "Council to close the bridge",
    "Rust closes old bridge",
    "Ferry for the bridge",
)


def bridge_story(number):
    """An article that supports all the `HOUSE_HEADLINES`. No two numbers give near-duplicates."""
    words = re.findall(r"\b[a-z]+\b", ARTICLE)
    filler = " ".join(random.Random(number).choices(words, k=36))
    return f"The council will close the old bridge for rust, and run a ferry. It is {filler}."
