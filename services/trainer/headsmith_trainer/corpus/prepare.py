"""Turns an archive's records into a corpus folder.

The texts are never all in memory. A first pass screens them and stages them on disk. Duplicates and
splits are then decided from a few numbers for each article, and a second pass writes the shards.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting
from headsmith_shared.readers.entries import Record
from headsmith_shared.readers.files import CORPUS_REJECTS, CORPUS_REPORT
from headsmith_shared.storage.atomic import atomic_folder
from headsmith_trainer.corpus.duplicates import Rows, find_originals
from headsmith_trainer.corpus.format import SCHEMA, SPLITS
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.rejects import Reject, RejectLog
from headsmith_trainer.corpus.report import Report, Warnings, build_report
from headsmith_trainer.corpus.screener import Screened
from headsmith_trainer.corpus.shards import ShardWriter
from headsmith_trainer.corpus.splits import DROPPED, Splitter, assign_splits
from headsmith_trainer.corpus.staging_area import Catalogue, StagingArea
from headsmith_trainer.corpus.workers import Batch, in_batches, screen_here


def prepare_corpus(
    records: Iterable[Record],
    out: Path,
    options: CorpusOptions,
    screen_all: Callable[[Iterator[Batch], CorpusOptions], Iterator[Screened]] = screen_here,
    *,
    overwrite: bool = False,
    progress: Callable[[str], object] = lambda _: None,
    split: Splitter = assign_splits,
) -> Report:
    with (
        atomic_folder(out, lambda path: _require_replaceable(path, overwrite)) as (folder, scratch),
        (folder / CORPUS_REJECTS).open("w", encoding="utf-8", errors="replace") as rejects_file,
    ):
        staging, rejects, warnings = StagingArea(scratch), RejectLog(rejects_file), Warnings()
        for screened in screen_all(in_batches(records), options):
            staging.add(screened)
            for reject in screened.rejects:
                rejects.add(reject)
            for warning in screened.warnings:
                warnings.add(*warning)
            progress(f"Read {staging.count + rejects.by_reason.total():,} records")
        if not staging.count:
            raise _nothing_kept(rejects)

        progress(f"Looking for duplicates among {staging.count:,} articles")
        catalogue = staging.close()
        originals = find_originals(catalogue, options.similarity)
        kept = np.flatnonzero(originals == np.arange(staging.count))
        splits, cutoffs = split(catalogue, kept, options)

        progress(f"Writing {len(kept):,} articles")
        _write_shards(staging, catalogue, splits, folder, options.shard_rows)
        for reject in _duplicates(staging, catalogue, originals, splits == DROPPED):
            rejects.add(reject)
        report = build_report(catalogue, splits, cutoffs, rejects, warnings, options)
        text = json.dumps(report, ensure_ascii=False, indent=2) + "\n"
        (folder / CORPUS_REPORT).write_text(text, encoding="utf-8", errors="replace")
    return report


def _require_replaceable(out: Path, overwrite: bool) -> None:
    if not (names := {path.name for path in out.iterdir()} if out.exists() else set()):
        return
    if CORPUS_REPORT not in names or names - {CORPUS_REPORT, CORPUS_REJECTS, ".DS_Store", *SPLITS}:
        raise invalid_setting(f"{out}: holds files that are not a corpus's. Choose another folder")
    if not overwrite:
        raise invalid_setting(f"{out}: already holds a corpus. Pass --overwrite to replace it")


def _write_shards(
    staging: StagingArea,
    catalogue: Catalogue,
    splits: NDArray[np.int8],
    folder: Path,
    shard_rows: int,
) -> None:
    writers = [ShardWriter(folder / name, shard_rows) for name in SPLITS]
    brands = pa.array(catalogue.brands)
    for rows, staged in staging.batches():
        columns = {name: staged[name] for name in SCHEMA.names}
        batch = pa.record_batch(columns | {"brand": brands.take(catalogue.brand[rows])}, SCHEMA)
        for split, writer in enumerate(writers):
            writer.write(batch.filter(splits[rows] == split))
    for writer in writers:
        writer.close()


def _duplicates(
    staging: StagingArea, catalogue: Catalogue, originals: Rows, is_copy: NDArray[np.bool_]
) -> Iterator[Reject]:
    """Yield a reject for each dropped copy, which names the article that was kept."""

    def described(wanted: NDArray[np.bool_]) -> Iterator[tuple[int, dict[str, str]]]:
        for rows, staged in staging.batches():
            about = staged.select(["place", "id", "brand", "title"]).filter(wanted[rows])
            numbers = rows.start + np.flatnonzero(wanted[rows])
            yield from zip(numbers, about.to_pylist(), strict=True)

    if not is_copy.any():
        return
    was_copied = np.bincount(originals[is_copy], minlength=len(originals)) > 0
    places = {row: about["place"] for row, about in described(was_copied)}
    for row, about in described(is_copy):
        original = originals[row]
        if (catalogue.text_hash[row] == catalogue.text_hash[original]).all():
            yield Reject(reason="duplicate", cause=f"the same as {places[original]}", **about)
        else:
            yield Reject(reason="near_duplicate", cause=f"much like {places[original]}", **about)


def _nothing_kept(rejects: RejectLog) -> HeadsmithError:
    causes = (
        f"{count:,} {reason}, such as {example.place}: {example.cause}"
        for reason, count in rejects.by_reason.most_common()
        for example in rejects.examples[reason][:1]
    )
    return HeadsmithError(Reason.UNREADABLE_FILE, f"no article was kept: {'; '.join(causes)}")
