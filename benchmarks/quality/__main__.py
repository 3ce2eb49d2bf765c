"""Scores runs of `headsmith suggest --json` on a labelled set, and gets new headlines labelled."""

import argparse
import json
from itertools import product
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.quality.labels import FOREIGN, SETS, read_lines, read_set, write_set
from benchmarks.quality.scores import rates
from benchmarks.quality.sheets import read_marks, write_sheets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("set", choices=SETS)
    parser.add_argument("runs", type=Path, nargs="*", help="With none, print the set's articles.")
    parser.add_argument("--sheets", type=Path, metavar="DIR", help="Write sheets for the runs.")
    parser.add_argument("--marks", type=Path, metavar="DIR", help="Store its marks-*.txt first.")
    parser.add_argument("--articles", type=int, help="Score only the first so many.")
    arguments = parser.parse_args()
    whole_set = read_set(arguments.set, arguments.data)
    articles = whole_set[: arguments.articles]
    runs = {p.stem: {each["article_id"]: each for each in read_lines(p)} for p in arguments.runs}

    if arguments.marks:
        is_foreign = arguments.set in FOREIGN
        read_marks(articles, arguments.marks, as_digests=is_foreign)
        for article, run in product(articles, runs.values()):
            response = run.get(article.id, {})
            if not (is_foreign or response.get("verifier_version")):
                texts = (each["text"] for each in response.get("suggestions", ()))
                article.unverified = sorted({*article.unverified, *texts})
        write_set(arguments.set, whole_set)
    if arguments.sheets:
        written: dict[str, list[str]] = {}
        for article_id, response in (each for run in runs.values() for each in run.items()):
            headlines = response["suggestions"] + response.get("drafts", [])
            written.setdefault(article_id, []).extend(each["text"] for each in headlines)
        print(f"{write_sheets(articles, written, arguments.sheets)} sheets in {arguments.sheets}")
    elif runs:
        columns = [rates(articles, run) for run in runs.values()]
        table = Table("%", *runs)
        for name in dict.fromkeys(name for each in columns for name in each):
            table.add_row(name, *(each.get(name, "") for each in columns))
        Console(width=160).print(table)
    elif not arguments.marks:
        for each in articles:
            print(json.dumps({"id": each.id, "body": each.body}))


if __name__ == "__main__":
    main()
