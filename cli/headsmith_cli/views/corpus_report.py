"""A corpus's report as tables."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from headsmith_cli.terminal import printable
from headsmith_shared.errors import shorten
from headsmith_shared.readers.files import CORPUS_REJECTS, CORPUS_REPORT

_MAX_BRANDS = 30
_COUNTS = ("train", "validation", "test", "dropped")


def show_report(report: dict[str, Any], out: Path) -> None:
    print(
        f"Kept {report['kept']:,} of {report['read']:,} records, "
        f"{report['with_headline']:,} of them with a headline to learn from."
    )
    console = Console(width=max(100, Console().width))
    console.print(_brands(report), _lengths(report["lengths"]))

    for reason, dropped in report["dropped"].items():
        _show_examples(f"Dropped as {reason.replace('_', ' ')}", dropped)
    if report["warnings"]["count"]:
        _show_examples("Warnings", report["warnings"])
    for split in ("validation", "test"):
        if not report["splits"][split] and report["options"][f"{split}_share"]:
            print(f"The {split} split is empty. Add articles, or raise --{split}-share.")
    files = f"{CORPUS_REPORT} has this report, and {CORPUS_REJECTS} every drop."
    print(printable(f"Wrote {out}. {files}"))


def _brands(report: dict[str, Any]) -> Table:
    table = _table("Brand", *map(str.capitalize, _COUNTS), "Validation from", "Test from")
    # A brand's row shows the cutoff of its largest group of articles.
    cutoffs = {c["brand"]: c for c in sorted(report["cutoffs"], key=lambda c: c["articles"])}
    brands = sorted(report["brands"].items(), key=lambda brand: -sum(brand[1].values()))
    for brand, counts in brands[:_MAX_BRANDS]:
        cutoff = cutoffs.get(brand, {})
        otherwise = "by hash" if cutoff.get("by") == "hash" else ""
        dates = ((cutoff.get(key) or otherwise)[:10] for key in ("validation_from", "test_from"))
        # Text keeps rich from reading a name such as "[red]" as a style.
        name = Text(printable(shorten(brand, 28)) or "(none)")
        table.add_row(name, *(f"{counts[key]:,}" for key in _COUNTS), *dates)
    if len(brands) > _MAX_BRANDS:
        table.add_row(f"and {len(brands) - _MAX_BRANDS:,} more")
    table.add_row("All", *(f"{sum(counts[key] for _, counts in brands):,}" for key in _COUNTS))
    return table


def _lengths(lengths: dict[str, Any]) -> Table:
    table = _table("Length", *lengths["text_words"])
    labels = {"text_words": "Text, in words", "title_characters": "Headline, in characters"}
    for key, label in labels.items():
        if lengths[key]:
            table.add_row(label, *(f"{value:,}" for value in lengths[key].values()))
    return table


def _table(first: str, *numeric: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD)
    for name in numeric:
        table.add_column(name, justify="right")
    return table


def _show_examples(heading: str, account: dict[str, Any]) -> None:
    print(f"{heading}: {account['count']:,}")
    for example in account["examples"]:
        title = f' "{shorten(example["title"], 60)}"' if example.get("title") else ""
        print(printable(f"  {example['place']}{title}: {example['cause']}"))
    print()
