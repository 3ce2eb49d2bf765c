"""`corpus prepare` on an archive, and on ten times as many distinct articles made from it."""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from rich.console import Console
from rich.table import Table

HEADSMITH = [sys.executable, "-m", "headsmith_cli", "corpus"]
COPIES = 10


def multiply(archive: str, out: Path) -> None:
    """Write `COPIES` versions of each article.

    Shuffling an article's words keeps its size and script, and stops it being a near-duplicate.
    """
    rng = random.Random(0)
    command = [*HEADSMITH, "show", archive, "--json"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as show,
        gzip.open(out, "wt", compresslevel=1, encoding="utf-8") as file,
    ):
        for article in map(json.loads, show.stdout or ()):
            words = article["body"].split(" ")
            for _ in range(COPIES):
                print(
                    json.dumps(article | {"body": " ".join(words)}, ensure_ascii=False), file=file
                )
                rng.shuffle(words)


def measure(archive: str | Path, out: Path) -> dict[str, float]:
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [*HEADSMITH, "prepare", archive, "--out", out], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    seconds = time.perf_counter() - began
    if process.returncode:
        raise SystemExit(process.returncode)
    report = json.loads((out / "corpus.json").read_bytes())
    return {
        "read": report["read"],
        "kept": report["kept"],
        "seconds": seconds,
        "peak_mb": peak / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", help="a file or folder of articles")
    archive = parser.parse_args().archive
    with (
        tempfile.TemporaryDirectory() as scratch,
        Console(stderr=True).status("Timing", refresh_per_second=1),
    ):
        multiply(archive, tenfold := Path(scratch, "tenfold.jsonl.gz"))
        results = [measure(archive, Path(scratch, "once")), measure(tenfold, Path(scratch, "ten"))]

    table = Table("Records", "Kept", "Seconds", "Peak MB, all processes")
    for result in results:
        table.add_row(*(f"{value:,.0f}" for value in result.values()))
    Console().print(table)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
