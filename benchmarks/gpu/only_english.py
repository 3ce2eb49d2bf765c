"""Takes other languages' word lists out of the kit's wheels, which would be too large to send."""

import re
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

_OTHER_LANGUAGES = re.compile(
    r"wordfreq/data/(?!small_en\.).+|simplemma/strategies/dictionaries/data/(?!en\.).+"
)


def strip(wheel: Path) -> None:
    with ZipFile(wheel) as old:
        names = old.namelist()
        kept = {name: old.read(name) for name in names if not _OTHER_LANGUAGES.fullmatch(name)}
    if len(kept) < len(names):
        with ZipFile(wheel, "w", ZIP_DEFLATED) as new:
            for name, content in kept.items():
                new.writestr(name, content)


if __name__ == "__main__":
    for each in Path(sys.argv[1]).glob("*.whl"):
        strip(each)
