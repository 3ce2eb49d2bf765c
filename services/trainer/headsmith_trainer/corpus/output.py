"""Which folders a corpus may take the place of."""

from pathlib import Path

from headsmith_shared.errors import HeadsmithError, invalid_setting
from headsmith_shared.readers.files import CORPUS_REJECTS, CORPUS_REPORT
from headsmith_trainer.corpus.format import SPLITS


def require_replaceable(out: Path, overwrite: bool) -> None:
    names = {path.name for path in out.iterdir()} if out.exists() else set()
    if not names:
        return
    if CORPUS_REPORT not in names or names - {CORPUS_REPORT, CORPUS_REJECTS, ".DS_Store", *SPLITS}:
        raise _refuse(out, "holds files that are not a corpus's. Choose another folder")
    if not overwrite:
        raise _refuse(out, "already holds a corpus. Pass --overwrite to replace it")


def _refuse(out: Path, cause: str) -> HeadsmithError:
    return invalid_setting(f"{out}: {cause}")
